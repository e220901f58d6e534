// The kernels depend on nothing, so they keep their own table of which op takes which option. It must agree with the
// descriptors in cases/ops/.
#include <catch.h>

#include <algorithm>

#include "cases/ops.h"
#include "kernels/runtime/device.h"

namespace losscheck::kernels {
namespace {

/// An option's field in the C API.
struct Field {
  std::string argument;
  void (*set)(losscheck_problem& problem, int sign);
  bool is_real = false;
};

template <double losscheck_problem::*Member>
Field real_field(const char* argument) {
  return {argument, [](losscheck_problem& problem, int sign) { problem.*Member = 0.25 * sign; }, true};
}

template <int losscheck_problem::*Member>
Field flag_field(const char* argument) {
  return {argument, [](losscheck_problem& problem, int /*sign*/) { problem.*Member = 1; }};
}

const std::map<std::string, Field>& fields() {
  static const std::map<std::string, Field> by_option{
      {"am_only_scale", real_field<&losscheck_problem::am_only_scale>("am_only_scale")},
      {"clamp", real_field<&losscheck_problem::clamp>("clamp")},
      {"delay_penalty", real_field<&losscheck_problem::delay_penalty>("delay_penalty")},
      {"fastemit_lambda", real_field<&losscheck_problem::fastemit_lambda>("fastemit_lambda")},
      {"hat", flag_field<&losscheck_problem::hat>("hat")},
      {"lm_only_scale", real_field<&losscheck_problem::lm_only_scale>("lm_only_scale")},
      {"normalize", flag_field<&losscheck_problem::log_scores>("log_scores")},
      {"rnnt_type",
       {"topology", [](losscheck_problem& problem, int /*sign*/) { problem.topology = LOSSCHECK_MODIFIED; }}},
      {"sigma", real_field<&losscheck_problem::sigma>("sigma")},
      {"zero_infinity", flag_field<&losscheck_problem::zero_infinity>("zero_infinity")},
  };
  return by_option;
}

losscheck_problem plain_problem(const OpSpec& op) {
  losscheck_problem problem{};
  problem.op = static_cast<losscheck_op>(op.op);
  problem.batch = 1;
  problem.frames = 2;
  problem.classes = 4;
  problem.width = 1;
  problem.duration_count = 2;
  problem.blank = 3;
  return problem;
}

/// The argument that the kernels refuse, or "".
std::string refused(const losscheck_problem& problem) {
  std::size_t bytes = 0;
  return open_emulator()->api().workspace_size(&problem, &bytes).argument;
}

void check_option(const OpSpec& op, const std::string& option) {
  CAPTURE(op.name, option);
  REQUIRE(fields().contains(option));
  const Field& field = fields().at(option);
  const bool applies = std::ranges::count(op.options, option) > 0;
  losscheck_problem problem = plain_problem(op);
  field.set(problem, 1);
  CHECK(refused(problem) == (applies ? "" : field.argument));
  if (!field.is_real) return;

  // A negative clamp means none.
  field.set(problem, -1);
  CHECK(refused(problem) == (option == "clamp" ? "" : field.argument));
}

}  // namespace

TEST_CASE("the kernels take exactly the options that each op's descriptor lists") {
  for (const OpSpec& op : all_ops()) {
    if (!op.is_loss()) continue;
    for (const OptionSpec& option : all_options()) {
      // Every loss has a blank, and the range width is a size in the C API.
      if (option.name != "blank" && option.name != "range_width") check_option(op, option.name);
    }
  }
}

TEST_CASE("the kernels ask for the durations and the blanks that each op's descriptor has") {
  for (const OpSpec& op : all_ops()) {
    if (!op.is_loss()) continue;
    CAPTURE(op.name);
    losscheck_problem problem = plain_problem(op);
    const Index lowest_blank = op.lattice.blank_count({.durations = problem.duration_count}) - 1;
    problem.blank = lowest_blank;
    CHECK(refused(problem).empty());
    problem.blank = lowest_blank - 1;
    CHECK(refused(problem) == "blank");

    problem = plain_problem(op);
    problem.duration_count = 0;
    CHECK(refused(problem) == (op.input_with(Axis::durations) != nullptr ? "duration_count" : ""));
  }
}

TEST_CASE("the kernels have no op beyond the descriptors' losses") {
  losscheck_problem problem = plain_problem(spec(Op::ctc));
  problem.op = static_cast<losscheck_op>(std::ranges::count_if(all_ops(), &OpSpec::is_loss));
  CHECK(refused(problem) == "op");
}

}  // namespace losscheck::kernels
