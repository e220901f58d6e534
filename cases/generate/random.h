#pragma once

#include <xxhash.h>

#include <array>
#include <bit>
#include <cstdint>
#include <vector>

#include "cases/tensor.h"

namespace losscheck {

/// Counter-based random numbers from exact arithmetic: a seed and a stream give the same bits on any machine.
class Random {
 public:
  explicit Random(std::uint64_t seed, std::uint32_t stream = 0, std::uint64_t substream = 0)
      : counter_{std::uint64_t{stream} << 40U, substream}, seed_(seed) {}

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
  /// XXH3's output is fixed by its specification.
  std::array<std::uint32_t, 4> next() {
    ++counter_[0];
    return std::bit_cast<std::array<std::uint32_t, 4>>(XXH3_128bits_withSeed(counter_.data(), sizeof counter_, seed_));
  }

  std::array<std::uint64_t, 2> counter_;
  std::uint64_t seed_;
};

}  // namespace losscheck
