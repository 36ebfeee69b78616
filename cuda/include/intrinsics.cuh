// All the inline PTX that kernels use. It needs sm_75 and no header of the toolkit.
// simulator/intrinsics.h is its twin for the host, and takes its place by defining the same guard.
#ifndef RELAY_INTRINSICS
#define RELAY_INTRINSICS

// Storage only: arithmetic is done in float. Narrowing rounds to nearest, ties to even.
struct float16 { unsigned short bits; };
struct bfloat16 { unsigned short bits; };

__device__ __forceinline__ float to_float(float16 x) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
  return wide;
}

__device__ __forceinline__ float to_float(bfloat16 x) { return __uint_as_float((unsigned)x.bits << 16); }

__device__ __forceinline__ float16 to_float16(float x) {
  float16 narrow;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(x));
  return narrow;
}

// Rounds once, which going through float would not.
__device__ __forceinline__ float16 to_float16(double x) {
  float16 narrow;
  asm("cvt.rn.f16.f64 %0, %1;" : "=h"(narrow.bits) : "d"(x));
  return narrow;
}

__device__ __forceinline__ bfloat16 to_bfloat16(float x) {
  bfloat16 narrow;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(x));
#else
  const unsigned bits = __float_as_uint(x);
  narrow.bits = x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
  return narrow;
}

// An operand of mma_tf32: ten bits of mantissa, ties away from zero. From sm_80.
__device__ __forceinline__ unsigned to_tf32(float x) {
  unsigned narrow;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(narrow) : "f"(x));
  return narrow;
}

// Warp matrix products: C[16][8] += A[16][K] * transpose(B[8][K]). All 32 lanes must make the same call together.
//
//   mma_f16, mma_bf16                          K = 16, float sums; mma_bf16 from sm_80
//   mma_tf32                                   K = 8,  float sums; from sm_80
//   mma_s8s8, mma_s8u8, mma_u8s8, mma_u8u8     K = 32, int sums that wrap; A's type is named first
//
// A row of A or of B is always eight 32-bit words. A word holds K / 8 consecutive elements, the first in its lowest
// bits, as they lie in memory. With g = lane / 4 and t = lane % 4, a lane holds:
//
//   a[0] = word t     of A[g]      a[1] = word t     of A[g + 8]      b[0] = word t     of B[g]
//   a[2] = word t + 4 of A[g]      a[3] = word t + 4 of A[g + 8]      b[1] = word t + 4 of B[g]
//
//   c[0] = C[g][2t]      c[1] = C[g][2t + 1]      c[2] = C[g + 8][2t]      c[3] = C[g + 8][2t + 1]
#if __CUDA_ARCH__ >= 800
#define RELAY_MMA(name, Sum, constraint, variant)                                                         \
  __device__ __forceinline__ void name(Sum (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {     \
    asm volatile("mma.sync.aligned." variant " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
                 : constraint(c[0]), constraint(c[1]), constraint(c[2]), constraint(c[3])                 \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));                     \
  }

RELAY_MMA(mma_f16, float, "+f", "m16n8k16.row.col.f32.f16.f16.f32")
RELAY_MMA(mma_bf16, float, "+f", "m16n8k16.row.col.f32.bf16.bf16.f32")
RELAY_MMA(mma_tf32, float, "+f", "m16n8k8.row.col.f32.tf32.tf32.f32")
RELAY_MMA(mma_s8s8, int, "+r", "m16n8k32.row.col.s32.s8.s8.s32")
RELAY_MMA(mma_s8u8, int, "+r", "m16n8k32.row.col.s32.s8.u8.s32")
RELAY_MMA(mma_u8s8, int, "+r", "m16n8k32.row.col.s32.u8.s8.s32")
RELAY_MMA(mma_u8u8, int, "+r", "m16n8k32.row.col.s32.u8.u8.s32")
#undef RELAY_MMA
#else
// Turing's instructions take half as much along k, and those for bytes also half the rows.
__device__ __forceinline__ void mma_f16(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
#pragma unroll
  for (int k = 0; k < 2; ++k)
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                 : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
                 : "r"(a[2 * k]), "r"(a[2 * k + 1]), "r"(b[k]));
}

#define RELAY_MMA(name, variant)                                                                      \
  __device__ __forceinline__ void name(int (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) { \
    _Pragma("unroll") for (int i = 0; i < 4; ++i)                                                     \
      asm volatile("mma.sync.aligned." variant " {%0, %1}, {%2}, {%3}, {%0, %1};"                     \
                   : "+r"(c[i % 2 * 2]), "+r"(c[i % 2 * 2 + 1])                                       \
                   : "r"(a[i]), "r"(b[i / 2]));                                                       \
  }

RELAY_MMA(mma_s8s8, "m8n8k16.row.col.s32.s8.s8.s32")
RELAY_MMA(mma_s8u8, "m8n8k16.row.col.s32.s8.u8.s32")
RELAY_MMA(mma_u8s8, "m8n8k16.row.col.s32.u8.s8.s32")
RELAY_MMA(mma_u8u8, "m8n8k16.row.col.s32.u8.u8.s32")
#undef RELAY_MMA
#endif

// Loads four matrices of eight rows of 16 bytes from shared memory. All 32 lanes must make the call together.
// Lane 8i + r gives the address of row r of matrix i, and a lane gets word t of row g of matrix i in words[i].
__device__ __forceinline__ void load_matrices(unsigned (&words)[4], const uint4* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"((unsigned)__cvta_generic_to_shared(row))
               : "memory");
}

// Starts to copy 16 bytes into shared memory, or to write zeros there unless they `exist`. From sm_80.
// Nothing may touch `to` until this thread has waited for the copy, and other threads need a barrier after that.
__device__ __forceinline__ void start_copy(uint4* to, const uint4* from, bool exist) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :
               : "r"((unsigned)__cvta_generic_to_shared(to)), "l"(__cvta_generic_to_global(from)), "r"(exist ? 16 : 0)
               : "memory");
}

// Makes a group of the copies that this thread has started since its last group. There may be none.
__device__ __forceinline__ void group_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for all of this thread's groups but the last `Pending`.
template <int Pending> __device__ __forceinline__ void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

#endif
