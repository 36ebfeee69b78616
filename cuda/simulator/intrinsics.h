// The twin of include/intrinsics.cuh, which describes these functions.
#pragma once
#define RELAY_INTRINSICS

struct float16 { unsigned short bits; };
struct bfloat16 { unsigned short bits; };

inline float to_float(float16 x) { return simulator::widen_float16(x.bits); }
inline float to_float(bfloat16 x) { return __uint_as_float((unsigned)x.bits << 16); }
inline float16 to_float16(double x) { return {simulator::narrow_float16(x)}; }
inline float16 to_float16(float x) { return {simulator::narrow_float16(x)}; }

inline bfloat16 to_bfloat16(float x) {
  unsigned bits = __float_as_uint(x);
  return {(unsigned short)(x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
}

inline unsigned to_tf32(float x) { return (x != x ? 0x7fffffff : __float_as_uint(x) + 0x1000) & ~0x1fffu; }

#define RELAY_MMA(name, Sum, A, B)                                                                        \
  __forceinline__ void name(Sum (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {                \
    simulator::Sums sums = simulator::multiply(simulator::A, simulator::B, a[0], a[1], a[2], a[3], b[0], b[1]); \
    for (int i = 0; i < 4; ++i) c[i] += __builtin_bit_cast(Sum, sums.bits[i]);                            \
  }
RELAY_MMA(mma_f16, float, F16, F16)
RELAY_MMA(mma_bf16, float, BF16, BF16)
RELAY_MMA(mma_tf32, float, TF32, TF32)
RELAY_MMA(mma_s8s8, int, S8, S8)
RELAY_MMA(mma_s8u8, int, S8, U8)
RELAY_MMA(mma_u8s8, int, U8, S8)
RELAY_MMA(mma_u8u8, int, U8, U8)

inline void load_matrices(unsigned (&words)[4], const uint4* row) {
  const unsigned lane = simulator::lane();
  for (int i = 0; i < 4; ++i) {
    const auto source = (const uint4*)__shfl_sync(~0u, (unsigned long long)row, 8 * i + lane / 4);
    const uint4 whole = *source;  // So that its alignment is checked.
    words[i] = lane % 4 == 0 ? whole.x : lane % 4 == 1 ? whole.y : lane % 4 == 2 ? whole.z : whole.w;
  }
}

inline void start_copy(uint4* to, const uint4* from, bool exist) { simulator::start_copy(to, exist ? from : nullptr); }
inline void group_copies() { simulator::group_copies(); }
template <int Pending>
void wait_for_copies() { simulator::wait_for_copies(Pending); }
