// Combining one value from each thread of a team.
#pragma once
#include "scalars.cuh"

// Gives every thread the total of its team: `Size` threads that are `Stride` apart, which is 1 or a whole warp.
// All threads of the block must call it together. `exchange` has a place for each, and serves for one call only.
template <int Size, int Stride, class T, class Combine>
__device__ __forceinline__ T all_reduce(T value, Combine combine, T* exchange) {
  static_assert(Stride == 1 || Stride == 32);
  if constexpr (Stride == 1) {
#pragma unroll
    for (int distance = (Size < 32 ? Size : 32) / 2; distance > 0; distance /= 2)
      value = combine(value, T(__shfl_xor_sync(0xffffffffu, +value, distance)));
  }
  constexpr int warps = Size * Stride / 32;
  if constexpr (warps > 1) {
    exchange[threadIdx.x] = value;
    __syncthreads();
    const T* column = exchange + threadIdx.x / (32 * warps) * (32 * warps) + threadIdx.x % 32;
    value = column[0];
#pragma unroll
    for (int warp = 1; warp < warps; ++warp) value = combine(value, column[32 * warp]);
  }
  return value;
}
