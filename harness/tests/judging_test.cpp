#include <catch.h>

#include <cmath>

#include "cases/transform.h"
#include "harness/tests/scripted.h"

namespace losscheck {
namespace {

constexpr double inf = HUGE_VAL;
const double nan = std::nan("");
const Tolerance strict{Tolerance::Kind::strict};

Tensor row(const std::vector<double>& values) { return Tensor::of(Dtype::float64, {std::ssize(values)}, values); }

/// Three frames, width 2, regular. Frame 1's best start is 0 or 1, by `lead` in favour of 0.
Problem near_tie(double lead) {
  return {Op::prune_ranges,
          {.range_width = 2},
          {{"blank_occupancy", Tensor::of(Dtype::float32, {1, 3, 3}, {1, 0, 0, 0.5 + lead, 0, 0.5, 0, 0, 1})},
           {"symbol_occupancy", Tensor(Dtype::float32, {1, 3, 2})},
           {"input_lengths", Tensor::of(Dtype::int32, {1}, {3})},
           {"target_lengths", Tensor::of(Dtype::int32, {1}, {2})}}};
}

}  // namespace

TEST_CASE("non-finite values match only themselves") {
  CHECK(error_over_budget(inf, inf, 0, 1e38) == 0);
  CHECK(error_over_budget(nan, nan, 0, 1e38) == 0);
  for (const auto& [got, expected] :
       {std::pair(nan, 1.0), {1.0, nan}, {inf, 1.0}, {1e30, inf}, {-inf, inf}, {nan, inf}}) {
    CHECK(error_over_budget(got, expected, inf, 1e38) == inf);
  }
  CHECK(error_over_budget(inf, 2e38, 1, 1e38) == 0);
  CHECK(error_over_budget(1e-300, 0, 0, 1e38) == inf);
}

TEST_CASE("relative error leaves out the elements that are within their budget of zero") {
  const OutputErrors errors = compare(row({1e-3, 2.5, 4, 7}), row({1e-9, 2, 4, 0}), row({0.01, 0.25, 0, nan}), inf);
  CHECK(errors.compared == 3);
  CHECK(errors.count_over == 1);
  CHECK(std::tuple(errors.max_abs, errors.max_rel, errors.over_budget, errors.worst_at) ==
        std::tuple(0.5, 0.25, 2.0, 1));
}

TEST_CASE("a fault in the last of many elements is found") {
  const Tensor zeros(Dtype::float32, {300001});
  Tensor got = zeros.clone();
  got.set(300000, nan);
  const OutputErrors errors = compare(got, zeros, zeros, inf);
  CHECK(std::tuple(errors.count_over, errors.worst_at, errors.max_rel) == std::tuple(1, 300000, inf));
}

TEST_CASE("the strict budget follows its formula") {
  Subject subject(case_problem("uniform/ctc"), false);
  const Arrays& allowed = subject.budget(strict).allowed;
  CHECK_THAT(allowed.at("loss").get(0), Catch::Matchers::WithinRel(4 * 0x1p-23 * (2 + 1 + 2 * std::log(3.0)), 1e-9));
  CHECK_THAT(allowed.at("grad").get(0), Catch::Matchers::WithinRel(4e-6, 1e-6));
}

TEST_CASE("the standard budget follows its formula") {
  // Two frames of three equal classes. Four of the six (frame, state) pairs carry 1/3, 2/3, 2/3 and 1/3.
  Subject subject(case_problem("uniform/ctc"), true);
  const double ln3 = std::log(3.0);
  const double entropy = 2 * (ln3 / 3 + 2 * std::log(1.5) / 3);
  const double magnitude = 1 + ln3 + entropy / 2;
  const double rounding = 0x1p-24 * (1.25 * magnitude * (std::sqrt(2.0) + 2 + 2.0 / 32) + 2 * 2 * (3 + ln3));
  const double expected = rounding + 2 * (3.59e-7 + 0x1p-23);
  CHECK_THAT(subject.budget({}).allowed.at("loss").get(0), Catch::Matchers::WithinRel(expected, 1e-6));
}

TEST_CASE("padding and infeasible sequences get no budget") {
  Subject subject(case_problem("infeasible/ctc"), true);
  const Tensor& allowed = subject.budget({}).allowed.at("grad");
  CHECK(allowed.get(0) < 1e-37);
  CHECK(allowed.get(11) == 0);
}

TEST_CASE("a NaN loss may reach all of the gradient that its batch shares") {
  Problem problem = case_problem("options/rnnt_simple/am_only_scale=0.2");
  problem.inputs.at("am").set(0, nan);
  Subject subject(problem, true);
  const Arrays& allowed = subject.budget({}).allowed;
  CHECK(std::isnan(allowed.at("grad_lm").values().back()));
  CHECK(std::isfinite(allowed.at("grad_am").values().back()));
}

TEST_CASE("ranges may follow the loser of a near tie, and nothing else") {
  const auto is_accepted = [](double lead, const std::vector<Index>& starts) {
    Subject subject(near_tie(lead), false);
    return !diverges(compare(subject, {{"ranges", ranges_from_starts(starts, 1, 3, 2)}}, strict));
  };
  CHECK(is_accepted(1e-7, {0, 0, 1}));
  CHECK(is_accepted(1e-7, {0, 1, 1}));
  CHECK_FALSE(is_accepted(1e-4, {0, 1, 1}));
  CHECK_FALSE(is_accepted(1e-7, {1, 1, 1}));
  CHECK_FALSE(is_accepted(1e-7, {0, 0, 0}));
}

TEST_CASE("the spread of two runs is counted in ulps") {
  const Tensor one = Tensor::of(Dtype::float32, {3}, {1, nan, 0.0});
  const Spread spread =
      bit_spread({{"grad", one}}, {{"grad", Tensor::of(Dtype::float32, {3}, {1 + 0x3p-23, -nan, -0.0})}});
  CHECK(std::pair(spread.count, spread.ulps) == std::pair(Index{1}, 3.0));
}

}  // namespace losscheck
