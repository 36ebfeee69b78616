// What simulated kernels call. scheduler.cpp, memory.cpp and products.cpp define it.
#pragma once

typedef __SIZE_TYPE__ size_t;
struct uint3 { unsigned x, y, z; };

namespace simulator {

struct Range { size_t start, bytes; bool writable; };
enum Operand { F16, BF16, TF32, S8, U8 };
struct Sums { unsigned bits[4]; };  // A lane's part of a matrix product: four floats, or four ints.

unsigned lane();
void sync_threads(int line);
void sync_warp(unsigned mask);
unsigned long long shuffle(unsigned mask, unsigned long long value, unsigned source_lane);
Sums multiply(Operand a, Operand b, unsigned a0, unsigned a1, unsigned a2, unsigned a3, unsigned b0, unsigned b1);

void start_copy(void* to, const void* from);  // Of 16 bytes, which are zeros if `from` is null.
void group_copies();
void wait_for_copies(unsigned pending_groups);

float widen_float16(unsigned short bits);
unsigned short narrow_float16(double value);

}  // namespace simulator
