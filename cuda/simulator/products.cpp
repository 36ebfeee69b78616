// float16, and the matrix product of a warp. include/intrinsics.cuh gives the layout of its fragments.
#include <math.h>

#include "internal.h"

namespace simulator {
namespace {

float as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }

// Element `i` of a word. A float is exact for bytes too: a sum of 32 of their products is below 2^24.
float element(Operand type, unsigned word, int i) {
  switch (type) {
    case F16: return widen_float16(word >> 16 * i);
    case BF16: return as_float(word >> 16 * i << 16);
    case TF32: return as_float(word & ~0x1fffu);
    case S8: return int8_t(word >> 8 * i);
    default: return uint8_t(word >> 8 * i);
  }
}

}  // namespace

float widen_float16(unsigned short bits) {
  unsigned sign = (bits & 0x8000u) << 16, magnitude = (bits & 0x7fffu) << 13;
  if (magnitude >> 23 == 31) return as_float(sign | 0x7f800000 | magnitude);
  if (magnitude >> 23 == 0) return (sign ? -0x1p-24f : 0x1p-24f) * (bits & 0x3ff);
  return as_float(sign | (magnitude + (112 << 23)));
}

unsigned short narrow_float16(double value) {
  if (isnan(value)) return 0x7fff;
  unsigned sign = signbit(value) ? 0x8000 : 0;
  double magnitude = fabs(value);
  if (magnitude >= 65520) return sign | 0x7c00;
  int exponent = magnitude < 0x1p-14 ? -14 : ilogb(magnitude);
  // The leading one, and any carry from rounding, add to the exponent's field.
  return sign | (((exponent + 14) << 10) + int(rint(ldexp(magnitude, 10 - exponent))));
}

void multiply_warp(Operand a_type, Operand b_type, const Fragments* lanes, Sums* sums) {
  bool is_integer = a_type == S8 || a_type == U8;
  int per_word = is_integer ? 4 : a_type == TF32 ? 1 : 2;
  float a[16][32], b[32][8], c[16][8] = {};
  for (int lane = 0; lane < 32; ++lane) {
    for (int i = 0, g = lane / 4; i < per_word; ++i) {
      auto k = [&](int half) { return (lane % 4 + 4 * half) * per_word + i; };
      for (int r = 0; r < 4; ++r) a[g + r % 2 * 8][k(r / 2)] = element(a_type, lanes[lane].a[r], i);
      for (int r = 0; r < 2; ++r) b[k(r)][g] = element(b_type, lanes[lane].b[r], i);
    }
  }
  for (int k = 0; k < 8 * per_word; ++k)
    for (int m = 0; m < 16; ++m)
      for (int n = 0; n < 8; ++n) c[m][n] += a[m][k] * b[k][n];
  for (int lane = 0; lane < 32; ++lane) {
    for (int r = 0; r < 4; ++r) {
      float sum = c[lane / 4 + r / 2 * 8][lane % 4 * 2 + r % 2];
      sums[lane].bits[r] = is_integer ? int(sum) : __builtin_bit_cast(unsigned, sum);
    }
  }
}

}  // namespace simulator
