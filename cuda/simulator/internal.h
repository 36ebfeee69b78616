// What the parts of the simulator's library share with one another, and with Python.
#pragma once
#include <stddef.h>
#include <stdint.h>

#include "runtime.h"

#pragma GCC visibility push(hidden)
namespace simulator {

constexpr unsigned MAX_THREADS = 1024;
constexpr unsigned char POISON = 0xff;  // Any float made of it is a NaN.

struct Launch {
  void (*kernel)(const Range*);
  uint3 grid, block;
  const Range* ranges;  // The arguments, then the library's constant tables.
  size_t argument_count, range_count;
  uintptr_t shared_start;  // Shared array i begins i slots after it.
  const size_t* shared_bytes;
  size_t shared_count;
};

// scheduler.cpp
extern unsigned current_thread;
extern Range stacks;
[[noreturn]] void fail(const char* format, ...) __attribute__((format(printf, 1, 2)));

// memory.cpp
void watch_launch(const Launch& launch);
void watch_block();
void order_block();
void order_warp(unsigned warp, unsigned lanes);

// products.cpp
struct Fragments { unsigned a[4], b[2]; };
void multiply_warp(Operand a, Operand b, const Fragments* lanes, Sums* sums);

}  // namespace simulator
#pragma GCC visibility pop
