// CUDA C++ for the host's compiler, which reads this before each kernel. It includes no standard header, to be quick.
#pragma once
#include "runtime.h"

#define __global__
#define __device__
#define __host__
#define __constant__ static const
#define __forceinline__ inline __attribute__((always_inline))
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
// Blocks run one at a time. Each array gets a slot of its own, so that an overrun cannot land in a neighbour.
#define __shared__ static __attribute__((aligned(SHARED_SLOT)))

// Constant for any one thread: the scheduler puts them back before it resumes it.
extern const uint3 threadIdx, blockIdx, blockDim, gridDim;
constexpr int warpSize = 32;

#define RELAY_PAIR(name, T)                          \
  struct __align__(2 * sizeof(T)) name { T x, y; }; \
  inline name make_##name(T x, T y) { return {x, y}; }
#define RELAY_VECTORS(name, T)                                \
  RELAY_PAIR(name##2, T)                                      \
  struct __align__(4 * sizeof(T)) name##4 { T x, y, z, w; }; \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
RELAY_VECTORS(float, float)
RELAY_VECTORS(int, int)
RELAY_VECTORS(uint, unsigned)
RELAY_PAIR(double2, double)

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
inline void __threadfence() { asm volatile("" ::: "memory"); }
inline unsigned __ballot_sync(unsigned mask, int vote) { return simulator::ballot(mask, vote); }
inline int __any_sync(unsigned mask, int vote) { return simulator::ballot(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return simulator::ballot(mask, !vote) == 0; }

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
extern "C" void check_atomic(void* address, size_t bytes);
#define RELAY_ATOMIC(name, T, combined)                                       \
  __attribute__((no_sanitize("thread"), noinline)) inline T name(T* at, T value) { \
    check_atomic(at, sizeof(T));                                              \
    T old = *at;                                                              \
    *at = combined;                                                           \
    return old;                                                               \
  }
#define RELAY_INTEGER_ATOMICS(T)                          \
  RELAY_ATOMIC(atomicAdd, T, old + value)                 \
  RELAY_ATOMIC(atomicExch, T, value)                      \
  RELAY_ATOMIC(atomicMin, T, value < old ? value : old)   \
  RELAY_ATOMIC(atomicMax, T, value > old ? value : old)
RELAY_INTEGER_ATOMICS(int)
RELAY_INTEGER_ATOMICS(unsigned)
RELAY_INTEGER_ATOMICS(unsigned long long)
RELAY_ATOMIC(atomicAdd, float, old + value)
RELAY_ATOMIC(atomicAdd, double, old + value)
RELAY_ATOMIC(atomicInc, unsigned, old >= value ? 0 : old + 1)

template <class T>
__forceinline__ T __ldg(const T* at) { return *at; }
template <class T>
__forceinline__ T __ldcg(const T* at) { return *at; }

#include "arithmetic.h"
#include "intrinsics.h"
