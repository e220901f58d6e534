#include "cases/files/packing.h"

#include <algorithm>

#include "cases/errors.h"

namespace losscheck {
namespace {

std::vector<Index> lengths_for_packing(const Problem& problem, const char* name, Index batch, Index limit) {
  if (!problem.inputs.contains(name)) refuse(name, " is missing; packed logits need it");
  const Tensor& given = problem[name];
  if (given.shape() != Shape{batch})
    refuse(name, " has shape ", to_string(given.shape()), "; expected [", batch, "], one for each row of targets");
  if (!is_integer(given.dtype())) refuse(name, " is ", facts(given.dtype()).name, "; expected integers");
  std::vector<Index> lengths(batch);
  for (Index b = 0; b < batch; ++b) {
    lengths[b] = given.integer(b);
    if (lengths[b] < 0 || lengths[b] > limit) refuse(name, "[", b, "] is ", lengths[b], "; expected 0 to ", limit);
  }
  return lengths;
}

}  // namespace

bool has_packed_logits(const Problem& problem) {
  const ArraySpec& first = spec(problem.op).inputs.front();
  const bool has_nodes = first.name == names::logits && first.has(Axis::frames) && first.has(Axis::positions);
  return has_nodes && problem.inputs.contains(names::logits) && problem[names::logits].shape().size() == 2;
}

Packing::Packing(const Problem& problem) : packed_shape_(problem[names::logits].shape()) {
  if (!problem.inputs.contains(names::targets)) refuse("targets is missing; packed logits need it");
  const Shape& targets = problem[names::targets].shape();
  if (targets.size() != 2) refuse("targets has shape ", to_string(targets), "; expected [B, U]");
  const Index batch = targets[0];
  frames_ = lengths_for_packing(problem, names::input_lengths, batch, longest_axis);
  symbols_ = lengths_for_packing(problem, names::target_lengths, batch, targets[1]);

  double nodes = 0;  // Wrong lengths could overflow an integer.
  Index longest = 0;
  for (Index b = 0; b < batch; ++b) {
    nodes += static_cast<double>(frames_[b]) * static_cast<double>(symbols_[b] + 1);
    longest = std::max(longest, frames_[b]);
  }
  if (nodes != static_cast<double>(packed_shape_[0])) {
    refuse("logits has shape ", to_string(packed_shape_), "; expected ",
           to_string(spec(problem.op).inputs.front().axes), ", or if packed ", nodes,
           " rows, the sum of input_lengths * (target_lengths + 1)");
  }
  if (packed_shape_[1] == 0) refuse("logits has shape ", to_string(packed_shape_), "; that leaves no class");
  padded_shape_ = {batch, longest, targets[1] + 1, packed_shape_[1]};
}

template <typename Copy>
void Packing::for_each_frame(Dtype dtype, const Copy& copy) const {
  const Index row_bytes = packed_shape_[1] * facts(dtype).bytes;
  const Index padded_frame_bytes = padded_shape_[2] * row_bytes;
  Index packed_offset = 0;
  for (Index b = 0; b < std::ssize(frames_); ++b) {
    const Index frame_bytes = (symbols_[b] + 1) * row_bytes;
    for (Index t = 0; t < frames_[b]; ++t) {
      copy(packed_offset, (b * padded_shape_[1] + t) * padded_frame_bytes, frame_bytes);
      packed_offset += frame_bytes;
    }
  }
}

Tensor Packing::unpack(const Tensor& packed) const {
  Tensor padded(packed.dtype(), padded_shape_);
  for_each_frame(packed.dtype(), [&](Index packed_offset, Index padded_offset, Index count) {
    std::copy_n(packed.data() + packed_offset, count, padded.data() + padded_offset);
  });
  return padded;
}

Tensor Packing::pack(const Tensor& padded) const {
  Tensor packed(padded.dtype(), packed_shape_);
  for_each_frame(padded.dtype(), [&](Index packed_offset, Index padded_offset, Index count) {
    std::copy_n(padded.data() + padded_offset, count, packed.data() + packed_offset);
  });
  return packed;
}

}  // namespace losscheck
