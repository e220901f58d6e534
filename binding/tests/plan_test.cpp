#include "binding/plan.h"

#include <algorithm>

#include "cases/errors.h"
#include "catch.h"

namespace losscheck::binding {
namespace {

constexpr Sizes sizes{.batch = 2, .frames = 5, .symbols = 3, .classes = 7, .width = 2, .durations = 2};

Description describe(const OpSpec& op) {
  Description description{.op = op.op, .sizes = sizes, .options = {.blank = sizes.classes - 1}};
  if (op.input_with(Axis::durations) == nullptr) description.sizes.durations = 0;
  return description;
}

bool kernels_accept(const Description& description) {
  try {
    return Plan(kernels::on_emulator::api(), description).workspace_bytes() > 0;
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace

// The kernels stand alone, so they have rules of their own. An option that the plan dropped would be accepted here too.
TEST_CASE("The kernels take exactly the options that a loss's descriptor lists", "[binding]") {
  for (const OpSpec& op : all_ops()) {
    if (!op.is_loss()) continue;
    for (const OptionSpec& option : all_options()) {
      // The C API has no range_width: its caller chooses R.
      if (option.fuzz_values.empty() || option.name == "range_width") continue;
      Description description = describe(op);
      set_option(description.options, option.name, option.fuzz_values.front());
      INFO(op.name << " with " << option.name);
      CHECK(kernels_accept(description) == (std::ranges::count(op.options, option.name) > 0));
    }
  }
}

TEST_CASE("The workspace follows from the description alone", "[binding]") {
  const auto bytes = [](const Description& description) {
    return Plan(kernels::on_emulator::api(), description).workspace_bytes();
  };
  Description description = describe(spec(Op::rnnt));
  description.sizes.frames = 500;
  const std::size_t in_float32 = bytes(description);
  description.dtype = Dtype::float64;
  CHECK(bytes(description) > in_float32);
  CHECK(bytes(describe(spec(Op::prune_gather))) == 0);
}

TEST_CASE("A missing array is refused by name", "[binding]") {
  const Plan plan(kernels::on_emulator::api(), describe(spec(Op::prune_gather)));
  CHECK_THROWS_WITH(plan.forward({}, {}), "ranges must be int32 or int64");
}

}  // namespace losscheck::binding
