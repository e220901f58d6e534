#include "reference/reference.h"

#include <catch.h>

#include <cmath>
#include <random>

#include "cases/transform.h"
#include "reference/resolution.h"
#include "reference/tests/oracle.h"

namespace losscheck::reference {
namespace {

const int loss_count = static_cast<int>(std::ranges::count_if(all_ops(), &OpSpec::is_loss));

/// Seeded problems. Sequence 0 fills the arrays, and the others have any lengths from 0 on.
class Maker {
 public:
  explicit Maker(unsigned seed) : random_(seed) {}

  Index between(Index low, Index high) { return std::uniform_int_distribution<Index>(low, high)(random_); }

  /// Big blanks come on top of `sizes.classes`, and move the blank up.
  Problem problem(Op op, Options options, Sizes sizes, double scale, double masked) {
    sizes.width = std::min(sizes.width, sizes.symbols + 1);
    sizes.durations = op == Op::tdt ? 3 : 0;
    const Index big_blanks = op == Op::rnnt_multi_blank ? between(1, 3) : 0;
    sizes.durations += big_blanks;
    sizes.classes += big_blanks;
    options.blank += big_blanks;
    Problem made{op, options, {}};
    const auto fill = [&](Tensor& tensor, const auto& value) {
      for (Index i = 0; i < tensor.size(); ++i) tensor.set(i, static_cast<double>(value(i)));
    };
    for (const ArraySpec& array : spec(op).inputs) {
      Tensor& tensor = made.inputs[array.name] = Tensor(array.dtype(Dtype::float64), array.shape(sizes));
      const Index longest = array.name == "input_lengths" ? sizes.frames : sizes.symbols;
      if (array.role == Role::data)
        fill(tensor, [&](Index) { return uniform() < masked ? -HUGE_VAL : scale * normal(); });
      if (array.role == Role::weights) fill(tensor, [&](Index b) { return b == 0 ? 1 : 2 * uniform() - 1; });
      if (array.name.ends_with("lengths"))
        fill(tensor, [&](Index b) { return b == 0 ? longest : between(0, longest); });
      if (array.name == "targets")
        fill(tensor,
             [&](Index) { return (options.blank + between(1, sizes.classes - big_blanks - 1)) % sizes.classes; });
      if (array.name == "big_blank_durations") fill(tensor, [&](Index) { return between(1, 6); });
      if (array.name == "durations") fill(tensor, [first = between(0, 1)](Index i) { return first + i * (i + 1) / 2; });
    }
    if (op == Op::rnnt_pruned) made.inputs["ranges"] = climbing_windows(made, sizes);
    if (op != Op::prune_gather) validate(made);
    return made;
  }

  /// Any loss with any options, small enough to list its paths.
  Problem tiny(double masked) {
    const auto op = static_cast<Op>(between(0, loss_count - 1));
    const Sizes sizes{between(0, 3), between(0, 5), between(0, 3), between(2, 4), between(1, 4), 0};
    Options options{.blank = between(0, sizes.classes - 1)};
    const Attributes values{{"zero_infinity", Index{1}},
                            {"normalize", Index{0}},
                            {"delay_penalty", 0.3},
                            {"fastemit_lambda", 0.25},
                            {"clamp", 0.2},
                            {"hat", Index{1}},
                            {"lm_only_scale", 0.25},
                            {"am_only_scale", 0.1},
                            {"sigma", 0.05},
                            {"rnnt_type", between(0, 1) == 0 ? "modified" : "constrained"}};
    for (const std::string& name : spec(op).options) {
      if (values.contains(name) && uniform() < 0.35) set_option(options, name, values.at(name));
    }
    options.hat = options.hat && options.normalize;
    return problem(op, options, sizes, between(0, 3) == 0 ? 200 : 2, masked);
  }

 private:
  double uniform() { return std::uniform_real_distribution<>()(random_); }
  double normal() { return std::normal_distribution<>()(random_); }

  static Tensor climbing_windows(const Problem& problem, const Sizes& sizes) {
    std::vector<Index> starts;
    for (Index frame = 0; frame < sizes.batch * sizes.frames; ++frame) {
      const Index last = std::max<Index>(problem.symbols(frame / sizes.frames) + 1 - sizes.width, 0);
      starts.push_back(
          std::min(last, frame % sizes.frames * last / std::max<Index>(problem.frames(frame / sizes.frames) - 1, 1)));
    }
    return ranges_from_starts(starts, sizes.batch, sizes.frames, sizes.width);
  }

  std::mt19937 random_;
};

/// The loss relative to max(1, loss); the rest absolute, per unit of the occupancy that is summed into a row.
void require_close(const Problem& problem, const Arrays& truth) {
  const Answer answer = evaluate(problem, {.occupancies = true, .magnitudes = true});
  for (const auto& entry : truth) {
    const std::string& name = entry.first;
    const std::vector<double> expected = entry.second.values();
    const std::vector<double> got = answer.outputs.at(name).values();
    double worst = 0;
    for (Index i = 0; i < std::ssize(got); ++i) {
      const double weight = name == "loss" ? std::abs(expected[i])
                            : name.starts_with("grad")
                                ? answer.row_weights.at(name).get(i / entry.second.shape().back())
                                : 1;
      const double error = got[i] == expected[i] ? 0 : std::abs(got[i] - expected[i]) / std::max(1.0, weight);
      worst = std::isnan(error) ? HUGE_VAL : std::max(worst, error);
    }
    CAPTURE(spec(problem.op).name, name);
    REQUIRE(worst <= 1e-13);
  }
}

/// Puts `mask` wherever the inputs hold -inf.
Problem with_finite_masks(Problem problem, double mask) {
  for (auto& [name, input] : problem.inputs) {
    for (Index i = 0; i < input.size(); ++i) {
      if (input.get(i) == -HUGE_VAL) input.set(i, mask);
    }
  }
  return problem;
}

/// Puts `mask` on class `v` in every row of the first input.
void mask_class(Problem& problem, Index v, double mask) {
  Tensor& input = problem.inputs.at(spec(problem.op).inputs.front().name);
  for (Index i = v; i < input.size(); i += input.shape().back()) input.set(i, mask);
}

double weighted_loss(const Problem& problem) {
  const Tensor losses = evaluate(problem, {.gradient = false}).outputs.at("loss");
  double sum = 0;
  for (Index b = 0; b < losses.size(); ++b) sum += std::isinf(losses.get(b)) ? 0 : problem.grad_loss(b) * losses.get(b);
  return sum;
}

}  // namespace

TEST_CASE("every loss and option matches the sum over its listed paths") {
  for (unsigned seed = 0; seed < 1500; ++seed) {
    CAPTURE(seed);
    const Problem problem = Maker(seed).tiny(seed % 3 == 0 ? 0.2 : 0);
    require_close(problem, oracle(problem, true));
  }
}

TEST_CASE("the CTC loss is the probability of the strings that collapse to the target") {
  for (unsigned seed = 0; seed < 50; ++seed) {
    const Problem problem =
        Maker(seed).problem(Op::ctc, {.blank = 1, .normalize = false}, {1, 5, seed % 4, 3, 0, 0}, 1, 0);
    double total = 0;
    for (Index string = 0; string < 243; ++string) {
      const Shape classes = unravel(string, Shape(5, 3));
      std::vector<Index> collapsed;
      double score = 0;
      for (Index t = 0; t < 5; ++t) {
        score += problem["logits"].get(3 * t + classes[t]);
        if (classes[t] != 1 && (t == 0 || classes[t] != classes[t - 1])) collapsed.push_back(classes[t]);
      }
      total += collapsed == problem.labels(0) ? std::exp(score) : 0;
    }
    CHECK_THAT(evaluate(problem).outputs.at("loss").get(0), Catch::Matchers::WithinAbs(-std::log(total), 1e-13));
  }
}

TEST_CASE("the reference stays within 1e-13 of the oracle at 4,000 frames") {
  const auto [op, options] =
      GENERATE(table<Op, Options>({{Op::ctc, {}},
                                   {Op::rnnt, {}},
                                   {Op::rnnt_pruned, {.rnnt_type = Topology::constrained, .delay_penalty = 0.01}},
                                   {Op::rnnt_simple, {.lm_only_scale = 0.25, .am_only_scale = 0.1}},
                                   {Op::tdt, {.sigma = 0.05}},
                                   {Op::rnnt_multi_blank, {.sigma = 0.05}}}));
  const double scale = GENERATE(0.0, 3.0);
  const Index symbols = op == Op::rnnt_pruned ? 100 : op == Op::ctc || op == Op::rnnt ? 12 : 3;
  const Problem problem = Maker(1).problem(op, options, {1, 4000, symbols, 3, 4, 0}, scale, 0);
  require_close(problem, oracle(problem));
}

TEST_CASE("every loss and option matches the oracle under finite masks that paths need") {
  const double mask = GENERATE(-1e7, -1e9, -1e12, -1e15);
  for (unsigned seed = 0; seed < 400; ++seed) {
    CAPTURE(mask, seed);
    const Problem problem = with_finite_masks(Maker(seed).tiny(0.4), mask);
    require_close(problem, oracle(problem));
  }
}

TEST_CASE("the reference matches the oracle with the blank at -1e12 in 2,000 frames") {
  const auto op = static_cast<Op>(GENERATE(range(0, loss_count)));
  const Options options = op == Op::rnnt_simple ? Options{.lm_only_scale = 0.25, .am_only_scale = 0.1} : Options{};
  Problem problem = Maker(1).problem(op, options, {1, 2000, 3, 3, 3, 0}, 1, 0);
  for (Index v = 0; v <= problem.options.blank + 1; ++v) mask_class(problem, v, -1e12);
  require_close(problem, oracle(problem));
}

TEST_CASE("past the deepest resolved score, the loss is right and the gradient is NaN") {
  const auto op = static_cast<Op>(GENERATE(range(0, loss_count)));
  const double mask = GENERATE(-1e20, -1e30, -3.4e38);
  Problem problem = Maker(1).problem(op, {}, {1, 5, 2, 4, 2, 0}, 1, 0);
  mask_class(problem, problem.labels(0)[0], mask);
  const Answer answer = evaluate(problem, {.occupancies = true});
  CHECK_THAT(answer.outputs.at("loss").get(0), Catch::Matchers::WithinRel(oracle(problem).at("loss").get(0), 1e-15));
  CHECK(may_be_unresolved(answer, 0, 0));
  for (const auto& [name, output] : answer.outputs) {
    if (name == "loss") continue;
    CHECK(std::ranges::all_of(output.values(), [](double value) { return std::isnan(value); }));
  }
}

TEST_CASE("the gradient matches finite differences") {
  constexpr double step = 1e-5;
  for (unsigned seed = 0; seed < 150; ++seed) {
    Problem problem = Maker(seed).tiny(0);
    problem.options.fastemit_lambda = problem.options.clamp = 0;  // By design, their gradient is no derivative.
    const Arrays outputs = evaluate(problem).outputs;
    for (auto& [name, input] : problem.inputs) {
      const std::string gradient = name == "logits" ? "grad" : "grad_" + name;
      for (Index i = 0; outputs.contains(gradient) && i < input.size(); ++i) {
        const double value = input.get(i);
        input.set(i, value + step);
        const double above = weighted_loss(problem);
        input.set(i, value - step);
        const double below = weighted_loss(problem);
        input.set(i, value);
        REQUIRE_THAT(outputs.at(gradient).get(i), Catch::Matchers::WithinAbs((above - below) / (2 * step), 1e-6));
      }
    }
  }
}

TEST_CASE("a big blank may end a path, and may not pass the last frame") {
  // Three frames and no symbols. Classes 2, 1 and 0 take 1, 2 and 4 frames, so the paths are 1+1+1, 1+2 and 2+1.
  const std::array probabilities{0.2, 0.3, 0.5};
  Tensor logits(Dtype::float64, {1, 3, 1, 3});
  for (Index i = 0; i < logits.size(); ++i) logits.set(i, std::log(probabilities[i % 3]));
  const Problem problem{Op::rnnt_multi_blank,
                        {.blank = 2, .sigma = 0.1},
                        {{"logits", logits},
                         {"big_blank_durations", Tensor::of(Dtype::int32, {2}, {2, 4})},
                         {"targets", Tensor(Dtype::int32, {1, 0})},
                         {"input_lengths", Tensor::of(Dtype::int32, {1}, {3})},
                         {"target_lengths", Tensor::of(Dtype::int32, {1}, {0})}}};
  const double total = 0.5 * 0.5 * 0.5 * std::exp(-0.3) + 2 * 0.5 * 0.3 * std::exp(-0.2);
  CHECK_THAT(evaluate(problem).outputs.at("loss").get(0), Catch::Matchers::WithinAbs(-std::log(total), 1e-14));
}

TEST_CASE("am and lm that peak on different classes, 800 nats apart, give log 2") {
  Problem problem = Maker(0).problem(Op::rnnt_simple, {}, {1, 1, 0, 2, 0, 0}, 0, 0);
  problem.inputs.at("am").set(1, -800);
  problem.inputs.at("lm").set(0, -800);
  CHECK_THAT(evaluate(problem).outputs.at("loss").get(0), Catch::Matchers::WithinAbs(std::log(2.0), 1e-15));
}

TEST_CASE("NaN or +inf spoils only its own sequence, and in padding nothing") {
  const auto op = static_cast<Op>(GENERATE(range(0, loss_count)));
  const double poison = GENERATE(HUGE_VAL, std::nan(""));
  const Problem clean = Maker(3).problem(op, {}, {3, 6, 2, 4, 2, 0}, 1, 0);
  Problem spoiled = with_padding_values(clean, poison, -1);
  spoiled.inputs.at(spec(op).inputs.front().name).set(3, poison);
  const std::vector<double> expected = evaluate(clean).outputs.at("loss").values();
  const std::vector<double> got = evaluate(spoiled).outputs.at("loss").values();
  CHECK(std::isnan(got[0]));
  CHECK(std::pair(got[1], got[2]) == std::pair(expected[1], expected[2]));
}

TEST_CASE("the band never falls, never jumps, starts at 0 and ends at the last window") {
  // The best starts are 3, 2, 0, 0, 4, and the last frame's is 4. A regular band of width 3 rises by 2 at most.
  Tensor blanks(Dtype::float64, {1, 6, 7});
  const std::array best{3, 2, 0, 0, 4};
  for (Index t = 0; t < 5; ++t) blanks.set(7 * t + best[t] + 2, 1);
  const Problem problem{Op::prune_ranges,
                        {.range_width = 3},
                        {{"blank_occupancy", blanks},
                         {"symbol_occupancy", Tensor(Dtype::float64, {1, 6, 6})},
                         {"input_lengths", Tensor::of(Dtype::int32, {1}, {6})},
                         {"target_lengths", Tensor::of(Dtype::int32, {1}, {6})}}};
  CHECK(evaluate(problem).outputs.at("ranges").values() == ranges_from_starts({0, 0, 0, 2, 4, 4}, 1, 6, 3).values());
}

TEST_CASE("the gather's gradient is its transpose") {
  Maker maker(2);
  Problem problem = maker.problem(Op::prune_gather, {}, {2, 5, 4, 3, 2, 0}, 1, 0.0);
  problem.inputs["ranges"] = ranges_from_starts({0, 3, 1, 1, 2, 3, 3, 0, 2, 2}, 2, 5, 2);
  const Arrays outputs = evaluate(problem).outputs;
  const auto dot = [](const Tensor& one, const Tensor& other) {
    const std::vector<double> values = one.values();
    return std::inner_product(values.begin(), values.end(), other.values().begin(), 0.0);
  };
  CHECK(outputs.at("lm_pruned").get(6) == problem["lm"].get(9));
  for (const std::string side : {"am", "lm"}) {
    CHECK_THAT(dot(outputs.at(side + "_pruned"), problem["grad_" + side + "_pruned"]),
               Catch::Matchers::WithinAbs(dot(problem[side], outputs.at("grad_" + side)), 1e-13));
  }
}

}  // namespace losscheck::reference
