// Element types, memory accesses, and each scalar operator with exactly the interpreter's meaning.
#pragma once
#include "intrinsics.cuh"

using int8 = signed char;
using int16 = short;
using int64 = long long;
using uint8 = unsigned char;
using uint16 = unsigned short;
using uint32 = unsigned;
using uint64 = unsigned long long;

// A float of eight bits. One with four bits of exponent has no infinity, and one NaN of each sign.
template <int ExponentBits> struct Float8 {
  uint8 bits;
  static constexpr int mantissa = 7 - ExponentBits, bias = (1 << (ExponentBits - 1)) - 1;
  static constexpr uint32 too_large = ExponentBits == 4 ? 0x7f : 0x7c, nan = ExponentBits == 4 ? 0x7f : 0x7e;
};
using float8_e4m3 = Float8<4>;
using float8_e5m2 = Float8<5>;

template <class A, class B> constexpr bool is_same = false;
template <class A> constexpr bool is_same<A, A> = true;
template <class T> constexpr bool is_float = is_same<T, float> || is_same<T, double>;
template <class T> constexpr bool is_float8 = is_same<T, float8_e4m3> || is_same<T, float8_e5m2>;
template <class T> constexpr bool is_narrow = is_same<T, float16> || is_same<T, bfloat16> || is_float8<T>;
template <class T> constexpr bool is_signed = T(-1) < T(0);

// The type in which so many bytes move at once.
template <int Bytes> struct Word;
template <> struct Word<1> { using Type = uint8; };
template <> struct Word<2> { using Type = uint16; };
template <> struct Word<4> { using Type = uint32; };
template <> struct Word<8> { using Type = uint2; };
template <> struct Word<16> { using Type = uint4; };

template <class To, class From> __device__ __forceinline__ To bit_cast(const From& from) {
  return __builtin_bit_cast(To, from);
}

template <class T, int N> struct Pack {
  T lanes[N];
  __device__ __forceinline__ T operator[](int lane) const { return lanes[lane]; }
};

// `offset` is a multiple of N, and buffers are aligned. Memory is not touched unless `guard` holds.
template <int N, class T> __device__ __forceinline__ Pack<T, N> load(const T* buffer, int64 offset, bool guard = true) {
  using Bits = typename Word<sizeof(T) * N>::Type;
  Bits bits{};
  if (guard) bits = __ldg(reinterpret_cast<const Bits*>(buffer + offset));
  return bit_cast<Pack<T, N>>(bits);
}

template <int N, class T> __device__ __forceinline__ void store(T* buffer, int64 offset, const Pack<T, N>& pack) {
  using Bits = typename Word<sizeof(T) * N>::Type;
  *reinterpret_cast<Bits*>(buffer + offset) = bit_cast<Bits>(pack);
}

template <class T> __device__ __forceinline__ T checked(int* fault, bool faulty, T value) {
  if (faulty) *fault = 1;
  return value;
}

template <int ExponentBits> __device__ __forceinline__ float to_float(Float8<ExponentBits> x) {
  using F = Float8<ExponentBits>;
  const uint32 magnitude = x.bits & 0x7f, sign = uint32(x.bits & 0x80) << 24;
  if (magnitude >= F::too_large) return __uint_as_float(sign | (magnitude == 0x7c ? 0x7f800000 : 0x7fc00000));
  // Scaling corrects the bias of the exponent, for subnormal numbers too.
  return __uint_as_float(sign | magnitude << (23 - F::mantissa)) * __uint_as_float(uint32(254 - F::bias) << 23);
}

template <class F> __device__ __forceinline__ F to_float8(float x) {
  constexpr int dropped = 23 - F::mantissa;
  const uint32 bits = __float_as_uint(x) & 0x7fffffff, sign = __float_as_uint(x) >> 31 << 7;
  uint32 magnitude;
  if (bits < uint32(128 - F::bias) << 23) {
    magnitude = uint32(rintf(fabsf(x) * float(1 << (F::bias - 1 + F::mantissa))));
  } else {
    const uint32 nearest_even = bits + (1u << (dropped - 1)) - 1 + (bits >> dropped & 1);
    magnitude = (nearest_even >> dropped) - ((127 - F::bias) << F::mantissa);
  }
  return {uint8(sign | (x != x ? F::nan : magnitude < F::too_large ? magnitude : F::too_large))};
}

template <class To, class From> __device__ __forceinline__ To cast(From x) {
  if constexpr (is_same<To, From>) return x;
  else if constexpr (is_narrow<From>) return cast<To>(to_float(x));
  else if constexpr (is_same<To, float16> && is_same<From, double>) return to_float16(x);
  else if constexpr (is_same<To, float16>) return to_float16(float(x));
  else if constexpr (is_same<To, bfloat16>) return to_bfloat16(float(x));
  else if constexpr (is_float8<To>) return to_float8<To>(float(x));
  else if constexpr (is_float<From> && !is_float<To> && !is_same<To, bool>) {
    // Through int64, from which it wraps. Past that range a GPU would saturate, where x86 gives the least.
    if (is_same<To, uint64> && x >= 0 && x < From(0x1p64)) return To(uint64(x));
    return To(x > From(-0x1p63) && x < From(0x1p63) ? uint64(int64(x)) : 1ull << 63);
  } else return To(x);
}

namespace op {

// Integers wrap, which in C++ only unsigned ones do.
template <class T> __device__ __forceinline__ auto bits_of(T x) {
  if constexpr (sizeof(T) == 8) return uint64(x);
  else return uint32(x);
}

template <class T> __device__ __forceinline__ T add(T a, T b) {
  if constexpr (is_float<T>) return a + b;
  else return T(bits_of(a) + bits_of(b));
}

template <class T> __device__ __forceinline__ T subtract(T a, T b) {
  if constexpr (is_float<T>) return a - b;
  else return T(bits_of(a) - bits_of(b));
}

// The compiler may not merge this with an addition, which would round once where the interpreter rounds twice.
template <class T> __device__ __forceinline__ T multiply(T a, T b) {
  if constexpr (is_same<T, float>) return __fmul_rn(a, b);
  else if constexpr (is_same<T, double>) return __dmul_rn(a, b);
  else return T(bits_of(a) * bits_of(b));
}

template <class T> __device__ __forceinline__ T multiply_add(T a, T b, T c) {
  if constexpr (is_same<T, float>) return fmaf(a, b, c);
  else if constexpr (is_same<T, double>) return fma(a, b, c);
  else return add(multiply(a, b), c);
}

template <class T> __device__ __forceinline__ T negative(T x) {
  if constexpr (is_float<T>) return -x;
  else return subtract(T(0), x);
}

template <class T> __device__ __forceinline__ T square(T x) { return multiply(x, x); }
template <class T> __device__ __forceinline__ T cube(T x) { return multiply(square(x), x); }
template <class T> __device__ __forceinline__ T maximum(T a, T b) { return a > b || a != a ? a : b; }
template <class T> __device__ __forceinline__ T minimum(T a, T b) { return a < b || a != a ? a : b; }
template <class T> __device__ __forceinline__ T sign(T x) { return x != x ? x : T((x > T(0)) - (x < T(0))); }
template <class T> __device__ __forceinline__ T bitwise_and(T a, T b) { return a & b; }
template <class T> __device__ __forceinline__ T bitwise_or(T a, T b) { return a | b; }
template <class T> __device__ __forceinline__ T bitwise_xor(T a, T b) { return a ^ b; }
template <class T> __device__ __forceinline__ T bitwise_not(T x) { return x ^ T(-1); }

template <class T> __device__ __forceinline__ T left_shift(T a, T b) {
  return bits_of(b) < 8 * sizeof(T) ? T(bits_of(a) << b) : T(0);
}

template <class T> __device__ __forceinline__ T right_shift(T a, T b) {
  return bits_of(b) < 8 * sizeof(T) ? T(a >> b) : a < T(0) ? T(-1) : T(0);
}

// `x * multiplier * 2 ** (shift - 31)`, by each rounding of qnn.rescale.
template <bool HalvesAway> __device__ __forceinline__ int round_once(int x, int multiplier, int shift) {
  const int dropped = 31 - minimum(shift, 0);
  const int64 product = multiply(int64(x), left_shift(int64(multiplier), int64(maximum(shift, 0))));
  return int(add(product, (1ll << (dropped - 1)) - (HalvesAway && product < 0)) >> dropped);
}
__device__ __forceinline__ int requantize_upward(int x, int multiplier, int shift) {
  return round_once<false>(x, multiplier, shift);
}
__device__ __forceinline__ int requantize_tonearest(int x, int multiplier, int shift) {
  return round_once<true>(x, multiplier, shift);
}
__device__ __forceinline__ int requantize_tflite(int x, int multiplier, int shift) {
  const int rest = maximum(-shift, 0), scaled = left_shift(x, maximum(shift, 0));
  const int64 half = (1ll << rest >> 1) - (rest && scaled < 0);
  return int((((int64(scaled) * multiplier + (1 << 30)) >> 31) + half) >> rest);
}

// An integer is its own floor, ceiling and so on.
template <class T> __device__ __forceinline__ T abs(T x) { return x < T(0) ? negative(x) : x; }
template <class T> __device__ __forceinline__ T ceil(T x) { return x; }
template <class T> __device__ __forceinline__ T floor(T x) { return x; }
template <class T> __device__ __forceinline__ T round(T x) { return x; }
template <class T> __device__ __forceinline__ T trunc(T x) { return x; }

#define RELAY_REAL(name, function)                                           \
  __device__ __forceinline__ float name(float x) { return ::function##f(x); } \
  __device__ __forceinline__ double name(double x) { return ::function(x); }
RELAY_REAL(abs, fabs) RELAY_REAL(ceil, ceil) RELAY_REAL(floor, floor) RELAY_REAL(round, round) RELAY_REAL(trunc, trunc)
RELAY_REAL(acos, acos) RELAY_REAL(asin, asin) RELAY_REAL(atan, atan) RELAY_REAL(cos, cos) RELAY_REAL(sin, sin)
RELAY_REAL(acosh, acosh) RELAY_REAL(asinh, asinh) RELAY_REAL(atanh, atanh) RELAY_REAL(cosh, cosh) RELAY_REAL(sinh, sinh)
RELAY_REAL(tan, tan) RELAY_REAL(tanh, tanh) RELAY_REAL(exp, exp) RELAY_REAL(erf, erf) RELAY_REAL(sqrt, sqrt)
RELAY_REAL(log, log) RELAY_REAL(log2, log2) RELAY_REAL(log10, log10) RELAY_REAL(log1p, log1p)
#undef RELAY_REAL

template <class T> __device__ __forceinline__ T rsqrt(T x) { return T(1) / sqrt(x); }
template <class T> __device__ __forceinline__ T sigmoid(T x) { return T(1) / (T(1) + exp(-x)); }

// The caller reports an integer divisor of zero. Neither that nor the least integer over -1 may reach `/` or `%`.
template <class T> __device__ __forceinline__ T divide(T a, T b) {
  if constexpr (is_float<T>) return a / b;
  else return b == T(0) ? T(0) : is_signed<T> && b == T(-1) ? negative(a) : T(a / b);
}

template <class T> __device__ __forceinline__ T mod(T a, T b) {
  if constexpr (is_same<T, float>) return fmodf(a, b);
  else if constexpr (is_same<T, double>) return fmod(a, b);
  else return b == T(0) || (is_signed<T> && b == T(-1)) ? T(0) : T(a % b);
}

template <class T> __device__ __forceinline__ T trunc_divide(T a, T b) { return divide(a, b); }

template <class T> __device__ __forceinline__ T floor_divide(T a, T b) {
  return subtract(divide(a, b), T(mod(a, b) != T(0) && (a < T(0)) != (b < T(0))));
}

template <class T> __device__ __forceinline__ T floor_mod(T a, T b) {
  const T rest = mod(a, b);
  if (rest == T(0)) return b < T(0) ? negative(T(0)) : T(0);
  return (rest < T(0)) != (b < T(0)) ? add(rest, b) : rest;
}

template <class T> __device__ __forceinline__ T power(T base, T exponent) {
  if constexpr (is_same<T, float>) return powf(base, exponent);
  else if constexpr (is_same<T, double>) return pow(base, exponent);
  else {
    if (exponent < T(0)) return abs(base) != T(1) ? T(0) : exponent & 1 ? base : T(1);
    T result = 1;
    for (auto rest = bits_of(exponent); rest; rest >>= 1, base = square(base))
      if (rest & 1) result = multiply(result, base);
    return result;
  }
}

}  // namespace op
