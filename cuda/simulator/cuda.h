// CUDA C++ for the host's compiler, which reads this before each kernel. It includes no standard header, to be quick.
// It has little more than the generated kernels use.
#pragma once
#include "runtime.h"

#define __global__
#define __device__
#define __forceinline__ inline __attribute__((always_inline))
#define __launch_bounds__(...)
// Blocks run one at a time. Each array gets a slot of its own, so that an overrun cannot land in a neighbour.
#define __shared__ static __attribute__((aligned(SHARED_SLOT)))

// Constant for any one thread: the scheduler puts them back before it resumes it.
extern const uint3 threadIdx, blockIdx, blockDim, gridDim;

struct alignas(8) uint2 { unsigned x, y; };
struct alignas(16) uint4 { unsigned x, y, z, w; };
struct alignas(16) float4 { float x, y, z, w; };

namespace simulator {

template <class To, class From>
__forceinline__ To reinterpret(From value) {
  union { unsigned long long all; From from; To to; } both = {0};
  both.from = value;
  return both.to;
}

template <class T>
T shuffled(unsigned mask, T value, unsigned source_lane) {
  return reinterpret<T>(shuffle(mask, reinterpret<unsigned long long>(value), source_lane));
}

// Stands for a pointer of any type, in the call of a kernel.
struct Argument {
  size_t address;
  template <class T>
  __forceinline__ operator T*() const { return reinterpret_cast<T*>(address); }
};
#define RELAY_ENTRY extern "C" __attribute__((visibility("default"), no_sanitize("thread"))) void

}  // namespace simulator

#define __syncthreads() simulator::sync_threads(__LINE__)
inline void __syncwarp(unsigned mask = ~0u) { simulator::sync_warp(mask); }

// A warp is cut into groups of `width` lanes. Only the types that CUDA can shuffle have overloads.
#define RELAY_SHUFFLES(T)                                                                   \
  inline T __shfl_sync(unsigned mask, T value, int source, int width = 32) {               \
    return simulator::shuffled(mask, value, (simulator::lane() & -width) | (source & (width - 1))); \
  }                                                                                         \
  inline T __shfl_xor_sync(unsigned mask, T value, int flip, int width = 32) {             \
    unsigned lane = simulator::lane(), source = lane ^ (flip & 31);                         \
    return simulator::shuffled(mask, value, source > (lane | (width - 1)) ? lane : source); \
  }                                                                                         \
  inline T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32) {      \
    unsigned lane = simulator::lane(), source = lane + (delta & 31);                        \
    return simulator::shuffled(mask, value, source > (lane | (width - 1)) ? lane : source); \
  }                                                                                         \
  inline T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32) {        \
    unsigned lane = simulator::lane();                                                      \
    return simulator::shuffled(mask, value, (lane & (width - 1)) < delta ? lane : lane - delta); \
  }
RELAY_SHUFFLES(int)
RELAY_SHUFFLES(unsigned)
RELAY_SHUFFLES(long long)
RELAY_SHUFFLES(unsigned long long)
RELAY_SHUFFLES(float)
RELAY_SHUFFLES(double)

// No thread is interrupted between barriers. Atomics race with nothing, so they have only their bounds checked.
extern "C" void check_atomic(float* at);
__attribute__((no_sanitize("thread"), noinline)) inline float atomicAdd(float* at, float value) {
  check_atomic(at);
  const float old = *at;
  *at = old + value;
  return old;
}

template <class T>
__forceinline__ T __ldg(const T* at) { return *at; }

#include "arithmetic.h"
#include "intrinsics.h"
