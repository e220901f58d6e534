#pragma once

#include <map>
#include <stdexcept>
#include <string>

#include "cases/ops.h"
#include "kernels/runtime/device.h"

/// From arrays that are named as in an op's descriptor to the kernels' C API, on a GPU or on the emulator.
namespace losscheck::binding {

/// An array in the device's memory. Its shape is the one that the op's descriptor gives its name.
struct View {
  void* data = nullptr;
  Dtype dtype = Dtype::float32;
  const Index* strides = nullptr;  ///< On the host, in elements, one for each axis. Null means row-major.
};
/// Inputs and outputs. Names that a step has no use for are ignored.
using Views = std::map<std::string, View>;

/// What a step needs beside the op's own arrays.
struct Launch {
  losscheck_workspace workspace{};  ///< The same memory for every step of one call.
  std::int32_t* status = nullptr;   ///< [B], or null. `forward` writes what is wrong with each sequence.
  void* stream = nullptr;
};

/// All that is known of a call before there is any array.
struct Description {
  Op op = Op::ctc;
  Dtype dtype = Dtype::float32;  ///< That of the op's first input.
  Sizes sizes{};
  Options options{};
  bool loss_only = false;          ///< Only `forward` will run, and can do less.
  bool log_probabilities = false;  ///< Without `normalize`, a loss that is negative by rounding alone becomes 0.
};

/// A kernel could not be launched.
struct DeviceFailure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The steps of one op at one size. It keeps no pointer to any array, so the arrays may move between its steps.
/// Each step only queues work. It throws InputError if the kernels refuse an argument, or else DeviceFailure.
class Plan {
 public:
  Plan(const kernels::Api& api, const Description& description) : api_(&api), description_(description) {}

  /// 0 for an op that is no loss.
  [[nodiscard]] std::size_t workspace_bytes() const;

  /// Reads the inputs, and writes `loss` [B], `ranges` [B, T, R], or whichever gathered arrays [B, T, R, V] are there.
  void forward(const Views& arrays, const Launch& launch) const;
  /// Writes the gradient of each real input. A loss reads those inputs and `grad_loss` [B], if that is there, and finds
  /// its integers in the workspace. The gather reads `ranges` and the upstream gradients.
  void backward(const Views& arrays, const Launch& launch) const;
  /// After `forward`, fills whichever of a loss's occupancies and stages are there. They must be row-major.
  void read_stages(const Views& arrays, const Launch& launch) const;

 private:
  [[nodiscard]] losscheck_problem problem_with(const Views& arrays) const;
  /// An array that is not there has no data, which the kernels take for "left out".
  [[nodiscard]] losscheck_array find(const Views& arrays, const std::string& name) const;

  const kernels::Api* api_;
  Description description_;
};

}  // namespace losscheck::binding
