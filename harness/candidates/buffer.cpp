#include "harness/candidates/buffer.h"

#include <algorithm>
#include <cstring>

namespace losscheck {
namespace {

constexpr Index guard_bytes = 4096;

Shape strides_for(Layout layout, Dtype dtype, Shape shape) {
  if (layout == Layout::time_major && shape.size() >= 3 && !is_integer(dtype)) {
    std::swap(shape[0], shape[1]);
    Shape strides = dense_strides(shape);
    std::swap(strides[0], strides[1]);
    return strides;
  }
  if (layout != Layout::strided) return dense_strides(shape);
  for (Index& size : shape) ++size;
  Shape strides = dense_strides(shape);
  for (Index& stride : strides) stride *= 2;
  return strides;
}

}  // namespace

Placing placing_for(Dtype dtype, const Shape& shape, const Conditions& conditions) {
  const Index element_bytes = facts(dtype).bytes;
  const Index guard = conditions.poison != 0 ? guard_bytes : 0;
  Placing placing{
      .strides = strides_for(conditions.layout, dtype, shape), .start = guard, .bytes = 0, .poison = conditions.poison};
  if (conditions.layout == Layout::unaligned) placing.start += element_bytes;
  // The gaps of a strided array must never look like data.
  if (conditions.layout == Layout::strided && placing.poison == 0) placing.poison = huge_poison;

  Index span = 1;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) span += (shape[axis] - 1) * placing.strides[axis];
  if (element_count(shape) == 0) span = 0;
  placing.bytes = placing.start + span * element_bytes + guard;
  return placing;
}

Buffer::Buffer(const kernels::Device* device, Dtype element, const Shape& sizes, const Conditions& conditions,
               void* stream)
    : Buffer(device, element, sizes, placing_for(element, sizes, conditions), stream) {}

Buffer::Buffer(const kernels::Device* device, Dtype element, Shape sizes, const Placing& placing, void* stream)
    : dtype(element),
      shape(std::move(sizes)),
      strides(placing.strides),
      device_(device),
      stream_(stream),
      poison_(placing.poison),
      start_(placing.start),
      bytes_(placing.bytes),
      is_plain_(strides == dense_strides(shape)) {
  if (device_ == nullptr) {
    const auto host = std::make_shared<std::vector<std::byte>>(bytes_, static_cast<std::byte>(poison_));
    memory_ = {host, host->data()};
  } else if (bytes_ > 0) {
    memory_ = device_->allocate(bytes_);
    device_->fill(memory_.get(), poison_, bytes_, stream_);
  }
}

void Buffer::copy(void* to, const void* from, std::size_t bytes) const {
  if (bytes == 0) return;
  if (device_ == nullptr) {
    std::memcpy(to, from, bytes);
    return;
  }
  device_->copy(to, from, bytes, stream_);
  device_->synchronize(stream_);
}

std::vector<std::byte> Buffer::image_of(const Tensor& values) const {
  std::vector<std::byte> image(bytes_, static_cast<std::byte>(poison_));
  copy_strided(shape, facts(dtype).bytes, values.data(), dense_strides(shape), image.data() + start_, strides);
  return image;
}

std::vector<std::byte> Buffer::read_image() const {
  std::vector<std::byte> image(bytes_);
  copy(image.data(), memory_.get(), bytes_);
  return image;
}

void Buffer::upload(const Tensor& values) {
  if (is_plain_) return copy(data(), values.as(dtype).data(), values.size() * facts(dtype).bytes);
  copy(memory_.get(), image_of(values.as(dtype)).data(), bytes_);
}

void Buffer::hold_back() {
  if (device_ == nullptr || bytes_ == 0 || is_integer(dtype)) return;
  held_back_ = device_->allocate(bytes_);
  device_->copy(held_back_.get(), memory_.get(), bytes_, stream_);
  device_->fill(memory_.get(), nan_poison, bytes_, stream_);
  device_->synchronize(stream_);
}

void Buffer::arrive() {
  if (held_back_) device_->copy(memory_.get(), held_back_.get(), bytes_, stream_);
}

Tensor Buffer::download() const {
  Tensor values(dtype, shape);
  if (is_plain_)
    copy(values.data(), data(), values.byte_count());
  else
    copy_strided(shape, facts(dtype).bytes, read_image().data() + start_, strides, values.data(), dense_strides(shape));
  return values;
}

bool Buffer::is_intact_around(const Tensor& values) const {
  if (!is_plain_) return read_image() == image_of(values);
  const Index end = start_ + values.byte_count();
  std::vector<std::byte> guards(start_ + bytes_ - end);
  copy(guards.data(), memory_.get(), start_);
  copy(guards.data() + start_, memory_.get() + end, bytes_ - end);
  return std::ranges::count(guards, static_cast<std::byte>(poison_)) == std::ssize(guards);
}

}  // namespace losscheck
