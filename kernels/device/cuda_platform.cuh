#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <climits>
#include <cstdint>
#include <cstring>

#include "kernels/device/failure.h"

#define LOSSCHECK_BUILD on_cuda
#define LOSSCHECK_UNROLL _Pragma("unroll")
#define LOSSCHECK_NO_UNROLL _Pragma("unroll 1")

namespace losscheck::kernels::on_cuda {

using Half = __half;
using Bfloat = __nv_bfloat16;

template <typename To, typename From>
__device__ inline To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

/// These two ignore a NaN operand.
__device__ inline float max_of(float a, float b) { return fmaxf(a, b); }
__device__ inline double max_of(double a, double b) { return fmax(a, b); }
__device__ inline float min_of(float a, float b) { return fminf(a, b); }
__device__ inline double min_of(double a, double b) { return fmin(a, b); }

/// The `value` of lane `source` modulo 32. All lanes must call it.
template <typename Value>
__device__ inline Value shuffle(Value value, int source) {
  static_assert(sizeof(Value) % sizeof(unsigned) == 0);
  unsigned words[sizeof(Value) / sizeof(unsigned)];
  memcpy(words, &value, sizeof value);
  LOSSCHECK_UNROLL
  for (unsigned& word : words) word = __shfl_sync(0xffffffffU, word, source);
  memcpy(&value, words, sizeof value);
  return value;
}

/// The block's shared memory, with unknown contents. A kernel uses one type.
template <typename Storage>
__device__ inline Storage& shared_storage() {
  __shared__ Storage storage;
  return storage;
}

inline bool device_can_reach(const void* pointer) {
  cudaPointerAttributes attributes{};
  int device = 0;
  cudaError_t error = cudaGetDevice(&device);
  if (error == cudaSuccess) error = cudaPointerGetAttributes(&attributes, pointer);
  if (error != cudaSuccess) throw DeviceError{cudaGetErrorString(error)};
  if (attributes.type == cudaMemoryTypeDevice) return attributes.device == device;
  return attributes.type != cudaMemoryTypeUnregistered && attributes.devicePointer == pointer;
}

template <typename... Parameters, typename... Arguments>
void launch(void (*kernel)(Parameters...), std::int64_t blocks, int threads, void* stream,
            const Arguments&... arguments) {
  if (blocks > INT_MAX) throw DeviceError{"a launch needs more than 2^31 - 1 blocks"};
  cudaLaunchConfig_t config{};
  config.gridDim = static_cast<unsigned>(blocks);
  config.blockDim = static_cast<unsigned>(threads);
  config.stream = static_cast<cudaStream_t>(stream);
  const cudaError_t error = cudaLaunchKernelEx(&config, kernel, arguments...);
  if (error != cudaSuccess) throw DeviceError{cudaGetErrorString(error)};
}

}  // namespace losscheck::kernels::on_cuda
