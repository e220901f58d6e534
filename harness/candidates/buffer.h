#pragma once

#include "harness/candidates/candidate.h"
#include "kernels/runtime/device.h"

namespace losscheck {

/// Where an array lies in a block of memory, all the rest of which is poison.
struct Placing {
  Shape strides;  ///< In elements.
  Index start;    ///< This and the next are in bytes.
  Index bytes;
  int poison;
};
/// As `conditions` ask: with their layout, and with guard bands if they have a poison.
[[nodiscard]] Placing placing_for(Dtype dtype, const Shape& shape, const Conditions& conditions);

/// One array in a device's memory, laid out as the conditions ask, with poison in its guard bands and gaps.
class Buffer {
 public:
  /// `device` null keeps it in ordinary host memory.
  Buffer(const kernels::Device* device, Dtype element, const Shape& sizes, const Conditions& conditions, void* stream);

  /// Null if the array is empty.
  [[nodiscard]] std::byte* data() const { return element_count(shape) == 0 ? nullptr : memory_.get() + start_; }

  void upload(const Tensor& values);
  /// Puts poison in the array's place until `arrive`, which is queued on the stream, brings the values back.
  void hold_back();
  void arrive();
  [[nodiscard]] Tensor download() const;
  /// True if everything around the array still holds its poison, given that the array holds `values`.
  [[nodiscard]] bool is_intact_around(const Tensor& values) const;

  const Dtype dtype;
  const Shape shape;
  const Shape strides;

 private:
  Buffer(const kernels::Device* device, Dtype element, Shape sizes, const Placing& placing, void* stream);
  [[nodiscard]] std::vector<std::byte> image_of(const Tensor& values) const;
  [[nodiscard]] std::vector<std::byte> read_image() const;
  void copy(void* to, const void* from, std::size_t bytes) const;

  const kernels::Device* device_;
  void* stream_;
  int poison_;
  Index start_;
  Index bytes_;
  bool is_plain_;
  kernels::DeviceMemory memory_;
  kernels::DeviceMemory held_back_;
};

}  // namespace losscheck
