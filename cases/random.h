#pragma once

#include <Random123/philox.h>

#include <cstdint>
#include <vector>

#include "cases/tensor.h"

namespace losscheck {

/// Counter-based random numbers from exact arithmetic: a seed and a stream give the same bits on any machine.
class Random {
 public:
  explicit Random(std::uint64_t seed, std::uint32_t stream = 0, std::uint64_t substream = 0)
      : counter_{{0, stream, static_cast<std::uint32_t>(substream), static_cast<std::uint32_t>(substream >> 32U)}},
        key_{{static_cast<std::uint32_t>(seed), static_cast<std::uint32_t>(seed >> 32U)}} {}

  /// In [0, 1).
  double uniform() { return next()[0] * 0x1p-32; }
  /// Close to a standard normal: the sum of four uniforms.
  double normal() {
    const auto words = next();
    const double sum = static_cast<double>(words[0]) + words[1] + words[2] + words[3];
    return (sum * 0x1p-32 - 2) * 1.7320508075688772;
  }
  /// In [low, high].
  Index between(Index low, Index high) {
    return low + static_cast<Index>(uniform() * static_cast<double>(high - low + 1));
  }
  bool chance(double probability) { return uniform() < probability; }
  template <typename Value>
  Value pick(const std::vector<Value>& values) {
    return values[between(0, std::ssize(values) - 1)];
  }

 private:
  r123::Philox4x32::ctr_type next() {
    ++counter_[0];
    return r123::Philox4x32()(counter_, key_);
  }

  r123::Philox4x32::ctr_type counter_;
  r123::Philox4x32::key_type key_;
};

}  // namespace losscheck
