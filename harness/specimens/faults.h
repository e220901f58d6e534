#pragma once

#include <functional>

#include "harness/specimens/textbook.h"

// A fault must not know how it is being tested. So nothing here leads to a call's conditions, and only specimen.h and
// specimen.cpp include harness/candidates.
namespace losscheck {

/// An array as a kernel gets it.
struct RawArray {
  std::byte* data;  ///< Null if the array is empty.
  Dtype dtype;
  Shape shape;
  Shape strides;  ///< In elements.
};
using RawArrays = std::map<std::string, RawArray>;

/// One call of the textbook, open to tampering.
struct Tampering {
  const RawArrays& arrays;  ///< The inputs, the outputs, and a "workspace" of one double.
  const Problem& given;     ///< As it was read from `arrays`.
  Problem problem;          ///< As it is computed. Its tensors are its own.
  Arrays outputs;
  bool writes_padding = true;
};

/// A way in which real kernels have gone wrong, seeded in the textbook implementation.
struct Fault {
  std::string name;
  std::string check;  ///< The check that is meant to catch it.
  std::string description;
  std::function<void(Tampering&)> before{};  ///< Runs before the inputs are validated.
  std::function<void(Tampering&)> after{};   ///< Runs before the outputs are written.
  Quirk quirk = Quirk::none;
  bool crashes = false;  ///< It takes its process down, so it needs a worker.
};

[[nodiscard]] const std::vector<Fault>& all_faults();

/// The parts of the table.
[[nodiscard]] std::vector<Fault> arithmetic_faults();
[[nodiscard]] std::vector<Fault> system_faults();
[[nodiscard]] std::vector<Fault> kernel_faults();

/// Calls `visit(b)` for each sequence of a loss.
void for_each_loss(const Tampering& run, const std::function<void(Index)>& visit);
/// Applies `change` to each element of sequence b's gradients.
void change_gradient(Tampering& run, Index b, const std::function<double(double)>& change);
void change_loss(Tampering& run, Index b, const std::function<double(double)>& change);

}  // namespace losscheck
