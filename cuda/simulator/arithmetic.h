// CUDA's mathematical functions, on the host's C library. Results may differ from a GPU's in the last bits.
#pragma once

#define RELAY_UNARY(name)                          \
  extern "C" float name##f(float) noexcept;        \
  extern "C" double name(double) noexcept;         \
  inline float name(float x) { return name##f(x); }
#define RELAY_BINARY(name)                         \
  extern "C" float name##f(float, float) noexcept; \
  extern "C" double name(double, double) noexcept; \
  inline float name(float x, float y) { return name##f(x, y); }

RELAY_UNARY(acos) RELAY_UNARY(acosh) RELAY_UNARY(asin) RELAY_UNARY(asinh) RELAY_UNARY(atan) RELAY_UNARY(atanh)
RELAY_UNARY(cos) RELAY_UNARY(cosh) RELAY_UNARY(sin) RELAY_UNARY(sinh) RELAY_UNARY(tan) RELAY_UNARY(tanh)
RELAY_UNARY(exp) RELAY_UNARY(exp2) RELAY_UNARY(exp10) RELAY_UNARY(expm1) RELAY_UNARY(erf) RELAY_UNARY(erfc)
RELAY_UNARY(log) RELAY_UNARY(log2) RELAY_UNARY(log10) RELAY_UNARY(log1p) RELAY_UNARY(sqrt) RELAY_UNARY(cbrt)
RELAY_UNARY(ceil) RELAY_UNARY(floor) RELAY_UNARY(trunc) RELAY_UNARY(round) RELAY_UNARY(rint) RELAY_UNARY(nearbyint)
RELAY_UNARY(fabs) RELAY_UNARY(lgamma)
RELAY_BINARY(atan2) RELAY_BINARY(copysign) RELAY_BINARY(fmax) RELAY_BINARY(fmin) RELAY_BINARY(fmod) RELAY_BINARY(pow)
RELAY_BINARY(hypot) RELAY_BINARY(nextafter) RELAY_BINARY(remainder)

extern "C" float fmaf(float, float, float) noexcept;
extern "C" double fma(double, double, double) noexcept;
extern "C" float ldexpf(float, int) noexcept;
extern "C" double ldexp(double, int) noexcept;
inline float fma(float x, float y, float z) { return fmaf(x, y, z); }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline float __expf(float x) noexcept { return expf(x); }
inline float __logf(float x) noexcept { return logf(x); }
inline float __fdividef(float x, float y) { return x / y; }

// The host's compiler is told never to fuse a product with a sum, so each of these rounds as it says.
#define RELAY_FLOATS(T, prefix)                                    \
  inline T prefix##add_rn(T x, T y) { return x + y; }              \
  inline T prefix##sub_rn(T x, T y) { return x - y; }              \
  inline T prefix##mul_rn(T x, T y) { return x * y; }              \
  inline T prefix##div_rn(T x, T y) { return x / y; }              \
  inline T prefix##rcp_rn(T x) { return 1 / x; }                   \
  inline T prefix##sqrt_rn(T x) { return sqrt(x); }                \
  inline T rsqrt(T x) { return 1 / sqrt(x); }                      \
  inline T abs(T x) { return fabs(x); }                            \
  inline T min(T x, T y) { return fmin(x, y); }                    \
  inline T max(T x, T y) { return fmax(x, y); }                    \
  inline bool isnan(T x) { return __builtin_isnan(x); }            \
  inline bool isinf(T x) { return __builtin_isinf(x); }            \
  inline bool isfinite(T x) { return __builtin_isfinite(x); }      \
  inline bool signbit(T x) { return __builtin_signbit(x); }
RELAY_FLOATS(float, __f)
RELAY_FLOATS(double, __d)
inline float __fmaf_rn(float x, float y, float z) { return fmaf(x, y, z); }
inline double __fma_rn(double x, double y, double z) { return fma(x, y, z); }

#define RELAY_INTEGERS(T)                                                    \
  inline T abs(T x) { return x < 0 ? -x : x; }                               \
  inline T min(T x, T y) { return x < y ? x : y; }                           \
  inline T max(T x, T y) { return x > y ? x : y; }                           \
  inline unsigned T min(unsigned T x, unsigned T y) { return x < y ? x : y; } \
  inline unsigned T max(unsigned T x, unsigned T y) { return x > y ? x : y; }
RELAY_INTEGERS(int)
RELAY_INTEGERS(long long)
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline unsigned __umulhi(unsigned x, unsigned y) { return (unsigned long long)x * y >> 32; }
inline long long __mul64hi(long long x, long long y) { return (__int128)x * y >> 64; }

#define RELAY_DOT(T, Byte)                                                           \
  inline T __dp4a(T x, T y, T sum) {                                                 \
    for (int bit = 0; bit < 32; bit += 8) sum += (Byte)(x >> bit) * (Byte)(y >> bit); \
    return sum;                                                                      \
  }
RELAY_DOT(int, signed char)
RELAY_DOT(unsigned, unsigned char)

#define RELAY_BITS(name, From, To) \
  __forceinline__ To name(From x) { return __builtin_bit_cast(To, x); }
RELAY_BITS(__float_as_int, float, int)
RELAY_BITS(__float_as_uint, float, unsigned)
RELAY_BITS(__int_as_float, int, float)
RELAY_BITS(__uint_as_float, unsigned, float)
RELAY_BITS(__double_as_longlong, double, long long)
RELAY_BITS(__longlong_as_double, long long, double)
