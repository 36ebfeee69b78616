// The mathematical functions that kernels use, on the host's C library. A GPU's may differ in the last bits.
#pragma once

#define RELAY_UNARY(name)                   \
  extern "C" float name##f(float) noexcept; \
  extern "C" double name(double) noexcept;
RELAY_UNARY(acos) RELAY_UNARY(acosh) RELAY_UNARY(asin) RELAY_UNARY(asinh) RELAY_UNARY(atan) RELAY_UNARY(atanh)
RELAY_UNARY(cos) RELAY_UNARY(cosh) RELAY_UNARY(sin) RELAY_UNARY(sinh) RELAY_UNARY(tan) RELAY_UNARY(tanh)
RELAY_UNARY(exp) RELAY_UNARY(erf) RELAY_UNARY(log) RELAY_UNARY(log2) RELAY_UNARY(log10) RELAY_UNARY(log1p)
RELAY_UNARY(ceil) RELAY_UNARY(floor) RELAY_UNARY(trunc) RELAY_UNARY(round) RELAY_UNARY(rint)
RELAY_UNARY(fabs) RELAY_UNARY(sqrt)

extern "C" float fmodf(float, float) noexcept;
extern "C" double fmod(double, double) noexcept;
extern "C" float powf(float, float) noexcept;
extern "C" double pow(double, double) noexcept;
extern "C" float fmaf(float, float, float) noexcept;
extern "C" double fma(double, double, double) noexcept;

// The host's compiler is told never to fuse a product with a sum, so these round as they say.
inline float __fmul_rn(float x, float y) { return x * y; }
inline double __dmul_rn(double x, double y) { return x * y; }

__forceinline__ unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
__forceinline__ float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
