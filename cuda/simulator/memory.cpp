// Checks each access that a kernel makes. Kernels are compiled with -fsanitize=thread, which puts a call before every
// load and store, and are linked with these definitions of those calls instead of ThreadSanitizer's.
#include <stdlib.h>
#include <string.h>

#include "internal.h"

namespace simulator {
namespace {

constexpr size_t SHARED_LIMIT = 48 << 10;

enum Access { READ, WRITE, ATOMIC };
const char* const VERBS[] = {"read", "write", "atomic update"};

// Who has touched a byte of shared memory since the block's last barrier.
using Owner = uint16_t;
constexpr Owner NOBODY = 0, THREAD = 0x1000, LANES_OF_WARP = 0x2000, SYNCED_WARP = 0x4000, SEVERAL_WARPS = 0x8000;

struct SharedArray {
  uint64_t block, phase;  // When it was last touched.
  Owner *writers, *readers;
};

// An asynchronous copy is a write from when it starts until its thread has waited for it, whatever barriers pass.
constexpr size_t COPY_BYTES = 16, MAX_COPIES = 256;
struct Copies {
  unsigned started, arrived, groups;
  struct { void* to; unsigned group; } ring[MAX_COPIES];
};

Launch launch;
SharedArray* shared_arrays;
Owner all_writers[SHARED_LIMIT], all_readers[SHARED_LIMIT];
size_t shared_in_use;
Copies copies[MAX_THREADS];
bool in_flight[SHARED_LIMIT], block_has_copied;  // For each byte, as in all_writers.
uint64_t block, phase;  // A phase ends with a barrier or a block.
const Range* recent[2];

Owner warp_of(Owner owner) { return owner & THREAD ? (owner ^ THREAD) / 32 : owner % 32; }

bool in_warp(Owner owner, unsigned warp) { return owner != NOBODY && owner != SEVERAL_WARPS && warp_of(owner) == warp; }

// Whether what `owner` did is sure to have happened before what the current thread does now.
bool is_ordered(Owner owner) {
  return owner == NOBODY || owner == (THREAD | current_thread) || owner == (SYNCED_WARP | current_thread / 32);
}

Owner with_current_thread(Owner readers) {
  if (is_ordered(readers)) return THREAD | current_thread;
  return in_warp(readers, current_thread / 32) ? LANES_OF_WARP | current_thread / 32 : SEVERAL_WARPS;
}

// Memory is poisoned and its history cleared when it is first touched, so a kernel pays only for its own arrays.
void begin_phase(SharedArray& array, void* start, size_t bytes) {
  if (array.block != block) {
    if (shared_in_use + bytes > SHARED_LIMIT) fail("a block has at most %zu bytes of shared memory", SHARED_LIMIT);
    array = {block, 0, all_writers + shared_in_use, all_readers + shared_in_use};
    shared_in_use += bytes;
    memset(start, POISON, bytes);
  }
  array.phase = phase;
  memset(array.writers, 0, bytes * sizeof(Owner));
  memset(array.readers, 0, bytes * sizeof(Owner));
}

template <size_t N>
bool all_are(const Owner* owners, Owner owner) {
  uint64_t differences = 0, four = owner * 0x0001000100010001ull;
  for (size_t i = 0; i + 4 <= N; i += 4) {
    uint64_t found;
    memcpy(&found, owners + i, sizeof found);
    differences |= found ^ four;
  }
  for (size_t i = N / 4 * 4; i < N; ++i) differences |= owners[i] ^ owner;
  return !differences;
}

// Records an access of N bytes that have one history, which is the usual case, or else of each half.
template <size_t N>
void record(Owner* writers, Owner* readers, Access access) {
  if constexpr (N > 1) {
    if (!all_are<N>(writers, *writers) || !all_are<N>(readers, *readers)) {
      record<N / 2>(writers, readers, access);
      return record<N / 2>(writers + N / 2, readers + N / 2, access);
    }
  }
  if (!is_ordered(*writers)) fail("missing barrier: a %s of shared memory that another thread wrote", VERBS[access]);
  if (access == WRITE && !is_ordered(*readers)) {
    fail("missing barrier: a write of shared memory that another thread read");
  }
  Owner owner = access == WRITE ? THREAD | current_thread : with_current_thread(*readers);
  for (size_t i = 0; i < N; ++i) (access == WRITE ? writers : readers)[i] = owner;
}

template <size_t N>
__attribute__((noinline)) void check_shared(size_t slot, size_t offset, Access access) {
  void* start = reinterpret_cast<void*>(launch.shared_start + slot * SHARED_SLOT);
  SharedArray& array = shared_arrays[slot];
  if (array.phase != phase) begin_phase(array, start, launch.shared_bytes[slot]);
  if (in_flight[array.writers - all_writers + offset]) {
    fail("missing wait: a %s of shared memory that an asynchronous copy may still be writing", VERBS[access]);
  }
  record<N>(array.writers + offset, array.readers + offset, access);
}

void set_in_flight(void* to, bool is_in_flight) {
  size_t distance = reinterpret_cast<uintptr_t>(to) - launch.shared_start, slot = distance / SHARED_SLOT;
  if (slot >= launch.shared_count) fail("an asynchronous copy to memory that is not shared");
  memset(in_flight + (shared_arrays[slot].writers - all_writers) + distance % SHARED_SLOT, is_in_flight, COPY_BYTES);
}

inline bool holds(const Range& range, uintptr_t address, size_t bytes) {
  return address >= range.start && address - range.start + bytes <= range.bytes;
}

__attribute__((noinline)) void check_global(uintptr_t address, size_t bytes, Access access) {
  for (const Range* range = launch.ranges; range < launch.ranges + launch.range_count; ++range) {
    if (holds(*range, address, bytes) && (access == READ || range->writable)) {
      recent[1] = recent[0], recent[0] = range;
      return;
    }
  }
  // The slot before the first catches a negative index.
  if (launch.shared_count && address - launch.shared_start + SHARED_SLOT < (launch.shared_count + 1) * SHARED_SLOT) {
    fail("out of bounds: a %s outside the shared arrays", VERBS[access]);
  }
  auto distance = [&](const Range* range) {
    if (address < range->start) return range->start - address;
    return holds(*range, address, 0) ? 0 : address - range->start - range->bytes;
  };
  const Range* nearest = nullptr;
  for (const Range* range = launch.ranges; range < launch.ranges + launch.argument_count; ++range) {
    if (!nearest || distance(range) < distance(nearest)) nearest = range;
  }
  if (!nearest) fail("out of bounds: a %s by a kernel that has no arguments", VERBS[access]);
  if (holds(*nearest, address, bytes)) fail("a write of argument %td, which it may only read", nearest - launch.ranges);
  fail("out of bounds: a %s of %zu bytes at offset %td of argument %td, which has %zu bytes", VERBS[access], bytes,
       ptrdiff_t(address - nearest->start), nearest - launch.ranges, nearest->bytes);
}

template <size_t N, Access access>
inline void check(void* pointer) {
  uintptr_t address = reinterpret_cast<uintptr_t>(pointer);
  if (address - stacks.start < stacks.bytes) return;
  if (address % N) fail("misaligned: a %s of %zu bytes, %zu past a multiple of %zu", VERBS[access], N, address % N, N);
  size_t slot = (address - launch.shared_start) / SHARED_SLOT, offset = (address - launch.shared_start) % SHARED_SLOT;
  if (slot < launch.shared_count && offset + N <= launch.shared_bytes[slot]) {
    // Most accesses of a matrix product read a tile that is complete, and that other warps have read already.
    const SharedArray& array = shared_arrays[slot];
    if (access == READ && array.phase == phase && all_are<N>(array.writers + offset, NOBODY) &&
        all_are<N>(array.readers + offset, SEVERAL_WARPS)) {
      return;
    }
    return check_shared<N>(slot, offset, access);
  }
  for (const Range* range : recent) {
    if (holds(*range, address, N) && (access == READ || range->writable)) return;
  }
  check_global(address, N, access);
}

template <Access access>
void check_bytes(void* pointer, size_t bytes) {
  if (holds(stacks, reinterpret_cast<uintptr_t>(pointer), bytes)) return;
  for (size_t i = 0; i < bytes; ++i) check<1, access>(static_cast<char*>(pointer) + i);
}

}  // namespace

void watch_launch(const Launch& given) {
  launch = given;
  recent[0] = recent[1] = &stacks;
  free(shared_arrays);
  shared_arrays = static_cast<SharedArray*>(calloc(launch.shared_count, sizeof(SharedArray)));
}

void watch_block() {
  if (block_has_copied) {
    memset(in_flight, 0, shared_in_use);
    for (Copies& own : copies) own.started = own.arrived = own.groups = 0;
  }
  ++block, ++phase, shared_in_use = 0, block_has_copied = false;
}

void order_block() { ++phase; }

// A barrier of only some lanes orders nothing here, which can raise a false alarm but hides no fault.
void order_warp(unsigned warp, unsigned lanes) {
  if (lanes != ~0u) return;
  for (size_t i = 0; i < shared_in_use; ++i) {
    if (in_warp(all_writers[i], warp)) all_writers[i] = SYNCED_WARP | warp;
    if (in_warp(all_readers[i], warp)) all_readers[i] = SYNCED_WARP | warp;
  }
}

void start_copy(void* to, const void* from) {
  Copies& own = copies[current_thread];
  if (own.started - own.arrived == MAX_COPIES) fail("missing wait: %zu asynchronous copies are under way", MAX_COPIES);
  if (from) check<COPY_BYTES, READ>(const_cast<void*>(from));
  check<COPY_BYTES, WRITE>(to);
  set_in_flight(to, block_has_copied = true);
  own.ring[own.started++ % MAX_COPIES] = {to, own.groups};
  from ? memcpy(to, from, COPY_BYTES) : memset(to, 0, COPY_BYTES);
}

void group_copies() { ++copies[current_thread].groups; }

void wait_for_copies(unsigned pending_groups) {
  for (Copies& own = copies[current_thread]; own.arrived < own.started; ++own.arrived) {
    const auto& copy = own.ring[own.arrived % MAX_COPIES];
    if (copy.group + pending_groups >= own.groups) break;
    set_in_flight(copy.to, false);
    check<COPY_BYTES, WRITE>(copy.to);  // So that other threads need a barrier from here.
  }
}

extern "C" {

#define HOOKS(N)                                                          \
  void __tsan_read##N(void* at) { check<N, READ>(at); }                   \
  void __tsan_write##N(void* at) { check<N, WRITE>(at); }                 \
  void __tsan_unaligned_read##N(void* at) { check_bytes<READ>(at, N); }   \
  void __tsan_unaligned_write##N(void* at) { check_bytes<WRITE>(at, N); }
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)

void __tsan_read_range(void* at, size_t bytes) { check_bytes<READ>(at, bytes); }
void __tsan_write_range(void* at, size_t bytes) { check_bytes<WRITE>(at, bytes); }
void __tsan_init() {}
void __tsan_func_entry(void*) {}
void __tsan_func_exit() {}
void check_atomic(float* at) { check<sizeof(float), ATOMIC>(at); }

}  // extern "C"
}  // namespace simulator
