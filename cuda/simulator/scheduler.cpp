// Runs the threads of a grid on one host thread. A thread runs until it ends or has to wait for others; only one that
// waits keeps a stack of its own, so a kernel without barriers runs as a plain loop.
#undef _FORTIFY_SOURCE  // Its longjmp refuses to go from one stack to another.
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "internal.h"

uint3 threadIdx, blockIdx, blockDim, gridDim;

namespace simulator {

unsigned current_thread;
Range stacks;

namespace {

// CUDA gives a thread at most 512 KB. The odd part keeps the stacks' tops in different sets of the cache.
constexpr size_t STACK_BYTES = (512 << 10) + 17 * 64;
constexpr unsigned ALL_LANES = ~0u;

enum class Collective { SYNC, SHUFFLE, MULTIPLY };

struct Thread {
  jmp_buf paused;
  uint3 index;
};

struct Warp {
  unsigned gone, waiting;
  struct Request {
    Collective collective;
    unsigned mask, detail;  // The lane that a shuffle reads, or the types of a product's operands.
    unsigned long long value, result;
  } requests[32];
  Fragments fragments[32];
  Sums sums[32];
};

const Launch* launch;
Thread threads[MAX_THREADS];
Warp warps[MAX_THREADS / 32];
unsigned ready[MAX_THREADS], ready_count;
unsigned thread_count, started, ended, at_barrier;
int barrier_line;

jmp_buf host, stack_bottoms[MAX_THREADS];
unsigned stacks_made, stacks_used;
pthread_t host_thread;
char report[512];

void enter(unsigned thread) {
  current_thread = thread;
  threadIdx = threads[thread].index;
}

void wake(unsigned thread) {
  if (thread != current_thread) ready[ready_count++] = thread;
}

// Completes the operation for which `lane` waits, if all the lanes that it names have come to it or ended.
bool complete(Warp& warp, unsigned lane) {
  const Warp::Request& request = warp.requests[lane];
  unsigned lanes = request.mask & ~warp.gone, first = current_thread & ~31u;
  if (lanes & ~warp.waiting) return false;
  for (unsigned i = 0; i < 32; ++i) {
    if (!(lanes >> i & 1)) continue;
    if (warp.requests[i].mask != request.mask || warp.requests[i].collective != request.collective) return false;
  }
  if (request.collective == Collective::SYNC) order_warp(first / 32, request.mask | warp.gone);
  if (request.collective == Collective::MULTIPLY) {
    if (lanes != ALL_LANES) fail("a matrix instruction needs all 32 lanes of its warp");
    multiply_warp(Operand(request.detail >> 8), Operand(request.detail & 255), warp.fragments, warp.sums);
  }
  for (unsigned i = 32; i--;) {
    if (!(lanes >> i & 1)) continue;
    Warp::Request& own = warp.requests[i];
    if (own.collective == Collective::SHUFFLE) {
      own.result = lanes >> own.detail & 1 ? warp.requests[own.detail].value : ~0ull;  // Undefined, so poisoned.
    }
    wake(first + i);
  }
  warp.waiting &= ~lanes;
  return true;
}

void end_thread() {
  if (at_barrier) fail("divergent barrier: this thread ends while others wait at line %d", barrier_line);
  ++ended;
  Warp& warp = warps[current_thread / 32];
  warp.gone |= 1u << lane();
  for (unsigned i = 0; warp.waiting && i < 32; ++i) {
    if (warp.waiting >> i & 1) complete(warp, i);
  }
}

[[noreturn]] void run_another();

void run_new_threads() {
  _setjmp(stack_bottoms[stacks_made++]);
  do {
    enter(started++);
    launch->kernel(launch->ranges);
    end_thread();
  } while (!ready_count && started < thread_count);
  if (ended == thread_count) _longjmp(host, 1);
  run_another();
}

void run_another() {
  if (ready_count) {
    enter(ready[--ready_count]);
    _longjmp(threads[current_thread].paused, 1);
  }
  if (started == thread_count) fail("divergent barrier: a warp waits for lanes that are waiting somewhere else");
  if (stacks_used++ < stacks_made) _longjmp(stack_bottoms[stacks_used - 1], 1);
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = reinterpret_cast<void*>(stacks.start + stacks_made * STACK_BYTES);
  context.uc_stack.ss_size = STACK_BYTES;
  makecontext(&context, run_new_threads, 0);
  setcontext(&context);
  __builtin_unreachable();
}

void pause_thread() {
  if (!_setjmp(threads[current_thread].paused)) run_another();
}

unsigned long long join(Collective collective, unsigned mask, unsigned detail, unsigned long long value) {
  Warp& warp = warps[current_thread / 32];
  unsigned own = lane();
  if (!(mask >> own & 1)) fail("lane %u is not in the mask 0x%08x of its own warp operation", own, mask);
  warp.requests[own] = {collective, mask, detail, value, 0};
  warp.waiting |= 1u << own;
  if (!complete(warp, own)) pause_thread();
  return warp.requests[own].result;
}

void run_block() {
  started = ended = at_barrier = ready_count = stacks_used = 0;
  for (unsigned first = 0; first < thread_count; first += 32) {
    warps[first / 32].gone = thread_count - first < 32 ? ALL_LANES << (thread_count - first) : 0;
    warps[first / 32].waiting = 0;
  }
  watch_block();
  if (!_setjmp(host)) run_another();
}

// Last to first, which no GPU does, so that a kernel that counts on the order shows it.
void run_grid() {
  for (blockIdx.z = gridDim.z; blockIdx.z--;)
    for (blockIdx.y = gridDim.y; blockIdx.y--;)
      for (blockIdx.x = gridDim.x; blockIdx.x--;) {
        run_block();
        if (report[0]) return;
      }
}

constexpr int TRAPS[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
struct sigaction usual_actions[NSIG];

void on_trap(int number) {
  if (pthread_equal(pthread_self(), host_thread)) fail(number == SIGFPE ? "undefined integer division" : "it crashed");
  sigaction(number, &usual_actions[number], nullptr);  // Another thread's fault, which recurs when this returns.
}

}  // namespace

void fail(const char* format, ...) {
  int length = snprintf(report, sizeof report, "block (%u, %u, %u), thread %u: ", blockIdx.x, blockIdx.y, blockIdx.z,
                        current_thread);
  va_list values;
  va_start(values, format);
  vsnprintf(report + length, sizeof report - length, format, values);
  va_end(values);
  _longjmp(host, 1);
}

unsigned lane() { return current_thread % 32; }

void sync_threads(int line) {
  if (ended) fail("divergent barrier: another thread ended without coming to line %d", line);
  if (at_barrier && line != barrier_line) {
    fail("divergent barrier: threads wait at lines %d and %d", barrier_line, line);
  }
  barrier_line = line;
  if (++at_barrier < thread_count) return pause_thread();
  at_barrier = 0;
  order_block();
  for (unsigned thread = thread_count; thread--;) wake(thread);
}

void sync_warp(unsigned mask) { join(Collective::SYNC, mask, 0, 0); }

unsigned long long shuffle(unsigned mask, unsigned long long value, unsigned source_lane) {
  return join(Collective::SHUFFLE, mask, source_lane, value);
}

Sums multiply(Operand a, Operand b, unsigned a0, unsigned a1, unsigned a2, unsigned a3, unsigned b0, unsigned b1) {
  Warp& warp = warps[current_thread / 32];
  warp.fragments[lane()] = {{a0, a1, a2, a3}, {b0, b1}};
  join(Collective::MULTIPLY, ALL_LANES, a << 8 | b, 0);
  return warp.sums[lane()];
}

// Gives what the kernel did wrong, or null. It is not reentrant.
extern "C" __attribute__((visibility("default"))) const char* simulate(const Launch* given) {
  if (!stacks.bytes) {
    size_t bytes = MAX_THREADS * STACK_BYTES;
    void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) return "there is no memory for the stacks of its threads";
    stacks = {reinterpret_cast<uintptr_t>(start), bytes, true};
  }
  launch = given, gridDim = given->grid, blockDim = given->block, host_thread = pthread_self(), report[0] = 0;
  thread_count = blockDim.x * blockDim.y * blockDim.z;
  for (unsigned i = 0; i < thread_count; ++i) {
    threads[i].index = {i % blockDim.x, i / blockDim.x % blockDim.y, i / blockDim.x / blockDim.y};
  }
  watch_launch(*given);

  static char trap_memory[1 << 16];  // A kernel that crashes may have lost its own stack.
  stack_t trap_stack = {trap_memory, 0, sizeof trap_memory}, usual_stack;
  struct sigaction action = {};
  action.sa_handler = on_trap;
  action.sa_flags = SA_NODEFER | SA_ONSTACK;
  sigaltstack(&trap_stack, &usual_stack);
  for (int number : TRAPS) sigaction(number, &action, &usual_actions[number]);
  run_grid();
  for (int number : TRAPS) sigaction(number, &usual_actions[number], nullptr);
  sigaltstack(&usual_stack, nullptr);
  return report[0] ? report : nullptr;
}

}  // namespace simulator
