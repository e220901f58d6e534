#include "kernels/api/arguments.h"

#include <algorithm>
#include <cmath>

#include "kernels/api/op_table.h"

namespace losscheck::kernels::LOSSCHECK_BUILD {
namespace {

/// Twice this fits an int, so that frames and symbols can be added.
constexpr int64_t largest_axis = 1'000'000'000;

void require(bool holds, const char* argument, const char* reason) {
  if (!holds) throw BadArgument{argument, reason};
}

std::size_t element_size(losscheck_dtype dtype) {
  if (dtype == LOSSCHECK_FLOAT64 || dtype == LOSSCHECK_INT64) return 8;
  if (dtype == LOSSCHECK_FLOAT16 || dtype == LOSSCHECK_BFLOAT16) return 2;
  return 4;
}

/// `taken` is the option's bit, if the op has it.
void check_option(const char* name, double value, unsigned taken) {
  require(value >= 0 && std::isfinite(value), name, "must be finite and not negative");
  require(value == 0 || taken != 0, name, "has no meaning for this op");
}

}  // namespace

Argument::Argument(const char* argument, const losscheck_array& given, std::initializer_list<int64_t> sizes)
    : name(argument), array(given), rank(static_cast<int>(sizes.size())) {
  std::ranges::copy(sizes, shape.begin());
  int64_t dense = 1;
  for (int axis = rank - 1; axis >= 0; --axis) {
    strides[axis] = given.strides != nullptr ? given.strides[axis] : dense;
    require(shape[axis] == 0 || dense <= INT64_MAX / 8 / shape[axis], name, "has more elements than memory can hold");
    dense *= shape[axis];
  }
}

void Argument::check(losscheck_dtype dtype) const {
  if (empty()) return;
  require(array.dtype == dtype, name, "has the wrong dtype");
  check_pointer(name, array.data, element_size(dtype));
}

Indices Argument::indices() const {
  const bool wide = array.dtype == LOSSCHECK_INT64;
  require(empty() || wide || array.dtype == LOSSCHECK_INT32, name, "must be int32 or int64");
  check(array.dtype);
  return {.data = array.data, .strides = {strides[0], strides[1], strides[2]}, .wide = wide};
}

void check_pointer(const char* name, const void* pointer, std::size_t alignment) {
  require(pointer != nullptr, name, "is null, but has elements");
  require(reinterpret_cast<std::uintptr_t>(pointer) % alignment == 0, name, "is not aligned to its element size");
  require(device_can_reach(pointer), name, "is not in the current device's memory");
}

void check_sizes(const losscheck_problem& problem) {
  const auto check_axis = [](const char* name, int64_t size) {
    require(size >= 0 && size <= largest_axis, name, "must be 0 to 1,000,000,000");
  };
  check_axis("batch", problem.batch);
  check_axis("frames", problem.frames);
  check_axis("symbols", problem.symbols);
  check_axis("classes", problem.classes);
  check_axis("width", problem.width);
  check_axis("duration_count", problem.duration_count);
  require(static_cast<unsigned>(problem.topology) <= LOSSCHECK_CONSTRAINED, "topology", "is no losscheck_topology");
}

void check_loss(const losscheck_problem& problem) {
  check_sizes(problem);
  require(static_cast<unsigned>(problem.op) < op_table.size(), "op", "is no losscheck_op");
  require(problem.blank >= 0 && problem.blank < problem.classes, "blank", "must be 0 to classes - 1");
  require(problem.op != LOSSCHECK_RNNT_PRUNED || problem.width > 0, "width", "must be at least 1");
  require(!has_durations(problem) || problem.duration_count > 0, "duration_count", "must be at least 1");
  require(problem.blank >= extra_blanks(problem), "blank", "must be at least duration_count, to leave room below it");

  const unsigned options = op_row(problem).options;
  check_option("topology", problem.topology, options & takes::topology);
  check_option("log_scores", problem.log_scores != 0 ? 1 : 0, options & takes::log_scores);
  check_option("hat", problem.hat != 0 ? 1 : 0, options & takes::hat);
  check_option("delay_penalty", problem.delay_penalty, options & takes::delay_penalty);
  check_option("fastemit_lambda", problem.fastemit_lambda, options & takes::fastemit_lambda);
  check_option("clamp", problem.clamp < 0 ? 0 : problem.clamp, options & takes::clamp);
  check_option("lm_only_scale", problem.lm_only_scale, options & takes::smoothing);
  check_option("am_only_scale", problem.am_only_scale, options & takes::smoothing);
  check_option("sigma", problem.sigma, options & takes::sigma);
  require(problem.hat == 0 || problem.log_scores == 0, "hat", "has no meaning with log_scores");
  require(problem.lm_only_scale + problem.am_only_scale <= 1, "am_only_scale", "plus lm_only_scale must be at most 1");
}

void* Arena::take_bytes(std::size_t element_bytes, std::initializer_list<int64_t> sizes) {
  std::size_t bytes = element_bytes;
  for (const int64_t size : sizes) {
    require(size == 0 || bytes <= (SIZE_MAX >> 8U) / size, "problem", "needs more workspace than memory can hold");
    bytes *= size;
  }
  void* piece = start_ == nullptr ? nullptr : start_ + used_;
  used_ += divide_up(bytes, alignment) * alignment;
  return piece;
}

}  // namespace losscheck::kernels::LOSSCHECK_BUILD
