// Names what the wrong elements have in common. Each hypothesis is tested on the numbers, the most specific first.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "cases/transform.h"
#include "harness/diagnosis/diagnosis.h"
#include "reports/text.h"

namespace losscheck {
namespace {

struct Pattern {
  std::string name;
  std::string evidence{};
};
using Guess = std::optional<Pattern>;

/// What the wrong elements of one output are like.
struct Wrong {
  Index count = 0;
  Index in_padding = 0;
  Index poisoned = 0;
  Index nan = 0;
  Shape lowest;  ///< Along each axis.
};

class Analysis {
 public:
  Analysis(const Evidence& evidence, const BadSequences& bad)
      : evidence_(evidence), problem_(evidence.subject.problem), sizes_(problem_.sizes()), bad_(bad) {
    for (const auto& entry : evidence.subject.expected()) {
      if (!evidence.outputs.contains(entry.first)) continue;
      const Wrong wrong = survey(entry.first);
      if (wrong.count > 0) wrong_[entry.first] = wrong;
    }
    for (const char* name : {"grad_lm", "grad_am", "grad"}) {
      if (wrong_.contains(name) && std::ranges::max(evidence.excess(name, bad.worst)) > 1) gradient_ = name;
    }
  }

  [[nodiscard]] Pattern pattern() const {
    if (!spec(problem_.op).is_loss())
      return {problem_.op == Op::prune_ranges ? "no choice of near-best starts gives these ranges"
                                              : "the gather is wrong"};
    for (const auto guess : {&Analysis::unwritten, &Analysis::only_padding, &Analysis::infeasible, &Analysis::marginal,
                             &Analysis::softmax_term, &Analysis::other_problem, &Analysis::past_boundary,
                             &Analysis::neighbours, &Analysis::edge_sequences, &Analysis::constant_factor,
                             &Analysis::not_finite, &Analysis::rounded, &Analysis::certain_sequences}) {
      if (const Guess found = (this->*guess)()) return *found;
    }
    if (!wrong_.contains("loss"))
      return {gradient_.empty() ? "only the occupancies are wrong" : "the loss is right, the gradient wrong"};
    return {gradient_.empty() ? "the loss is wrong, the gradient right" : "loss and gradient are wrong"};
  }

 private:
  [[nodiscard]] Wrong survey(const std::string& name) const {
    const Tensor& got = evidence_.outputs.at(name);
    std::vector<bool> is_padding(got.size());
    for_each_padding(problem_, *spec(problem_.op).find(name),
                     [&](Index first, Index count) { std::fill_n(is_padding.begin() + first, count, true); });
    const Index bytes = facts(got.dtype()).bytes;
    Wrong wrong{.lowest = got.shape()};
    for (const Index b : bad_.all) {
      const std::vector<double> excess = evidence_.excess(name, b);
      for (Index i = 0; i < std::ssize(excess); ++i) {
        if (excess[i] <= 1) continue;
        const Index flat = b * std::ssize(excess) + i;
        const std::byte* element = got.data() + flat * bytes;
        ++wrong.count;
        wrong.in_padding += is_padding[flat] ? 1 : 0;
        wrong.poisoned +=
            std::count(element, element + bytes, static_cast<std::byte>(evidence_.poison)) == bytes ? 1 : 0;
        wrong.nan += std::isnan(got.get(flat)) ? 1 : 0;
        std::ranges::transform(wrong.lowest, unravel(flat, got.shape()), wrong.lowest.begin(),
                               [](Index x, Index y) { return std::min(x, y); });
      }
    }
    return wrong;
  }

  [[nodiscard]] bool all_wrong_are(Index Wrong::*kind) const {
    return std::ranges::all_of(wrong_, [&](const auto& entry) { return entry.second.*kind == entry.second.count; });
  }
  [[nodiscard]] double expected_loss(Index b) const { return evidence_.subject.expected().at("loss").get(b); }
  [[nodiscard]] std::vector<double> allowed(const std::string& name, Index b) const {
    return slice_of(evidence_.subject.budget(evidence_.tolerance).allowed.at(name), b);
  }
  /// True if the worst sequence of `name` is `expected` to within `widening` budgets.
  [[nodiscard]] bool fits(const std::string& name, const std::vector<double>& expected, double widening) const {
    const std::vector<double> got = slice_of(evidence_.outputs.at(name), bad_.worst);
    const std::vector<double> limits = allowed(name, bad_.worst);
    const double largest = limits.empty() ? 0 : std::ranges::max(limits);
    const double rounding = 64 * facts(working_dtype(problem_.dtype())).unit_roundoff;
    for (std::size_t i = 0; i < got.size(); ++i) {
      // Padding has no budget, so a value that a hypothesis puts there takes the sequence's largest.
      const double limit = limits[i] == 0 && expected[i] != 0 ? largest : limits[i];
      if (error_over_budget(got[i], expected[i], widening * limit + rounding * std::abs(expected[i]), HUGE_VAL) > 1)
        return false;
    }
    return true;
  }

  [[nodiscard]] Guess unwritten() const {
    if (evidence_.poison == 0) return {};
    const bool untouched =
        all_wrong_are(&Wrong::poisoned) && (evidence_.poison != nan_poison || all_wrong_are(&Wrong::in_padding));
    if (!untouched) return Pattern{"depends on what the memory held before"};
    return Pattern{"never written", all_wrong_are(&Wrong::in_padding) ? "the padding still holds the poison"
                                                                      : "the wrong elements still hold the poison"};
  }

  [[nodiscard]] Guess only_padding() const {
    return all_wrong_are(&Wrong::in_padding) ? Pattern{"only in padding"} : Guess();
  }

  [[nodiscard]] Guess infeasible() const {
    const auto has_no_path = [&](Index b) {
      const auto is_zero = [&](const char* name) {
        return std::ranges::all_of(slice_of(evidence_.subject.expected().at(name), b), [](double x) { return x == 0; });
      };
      const bool zeroed = problem_.options.zero_infinity && problem_.frames(b) + problem_.symbols(b) > 0 &&
                          is_zero("blank_occupancy") && is_zero("symbol_occupancy");
      return expected_loss(b) == HUGE_VAL || zeroed;
    };
    if (!std::ranges::all_of(bad_.all, has_no_path)) return {};
    return Pattern{"only sequences with no path",
                   fmt::format("sequence {} is infeasible: {}", bad_.worst, why_infeasible(problem_, bad_.worst))};
  }

  /// So close to right that any hypothesis would fit.
  [[nodiscard]] Guess marginal() const {
    constexpr double few = 10;
    const auto is_close = [&](const auto& entry) {
      return std::ranges::max(evidence_.excess(entry.first, bad_.worst)) < few;
    };
    return std::ranges::all_of(wrong_, is_close)
               ? Pattern{"a few times the budget: coarser rounding, or an approximation"}
               : Guess();
  }

  /// Tries whether the outputs are the right answer to a nearby problem.
  [[nodiscard]] Guess other_problem() const {
    constexpr double largest_cost = 5e6;
    if (evidence_.subject.cost() > largest_cost) return {};
    std::vector<std::pair<std::string, Problem>> nearby;
    for (const auto& option : changed_options(problem_.options)) {
      if (option.first != "normalize")
        nearby.emplace_back("as if " + option.first + " were off", problem_).second.options =
            without_option(problem_.options, option.first);
    }
    if (problem_.inputs.contains("grad_loss"))
      nearby.emplace_back("as if grad_loss were 1", problem_).second.inputs.erase("grad_loss");
    if (std::ranges::count(spec(problem_.op).options, "normalize") > 0 && !problem_.options.hat) {
      const char* name = problem_.options.normalize ? "as if the logits were log-probabilities: no softmax is applied"
                                                    : "as if a softmax were applied to the log-scores";
      nearby.emplace_back(name, problem_).second.options.normalize = !problem_.options.normalize;
    }
    Problem& full = nearby
                        .emplace_back("as if the padded frames were real",
                                      with_padded_sizes(problem_, sizes_.frames, sizes_.symbols))
                        .second;
    full.inputs["input_lengths"] =
        Tensor::of(Dtype::int32, {sizes_.batch}, std::vector(sizes_.batch, static_cast<double>(sizes_.frames)));

    for (const auto& [name, problem] : nearby) {
      const Arrays answer = reference::evaluate(problem, {.occupancies = true}).outputs;
      if (std::isnan(answer.at("loss").get(bad_.worst))) continue;
      const auto explained = [&](const auto& entry) {
        return fits(entry.first, slice_of(answer.at(entry.first), bad_.worst), 4);
      };
      if (std::ranges::all_of(wrong_, explained)) return Pattern{name};
    }
    return {};
  }

  /// The gradient for log-probabilities is -c, and that for logits is softmax * sum(c) - c.
  [[nodiscard]] Guess softmax_term() const {
    if (gradient_ != "grad" || wrong_.contains("loss") || problem_.op == Op::tdt) return {};
    const bool normalize = problem_.options.normalize;
    const std::vector<double> logits = slice_of(problem_["logits"], bad_.worst);
    const std::vector<double> got = slice_of(evidence_.outputs.at("grad"), bad_.worst);
    const std::vector<double> expected = slice_of(evidence_.subject.expected().at("grad"), bad_.worst);
    const std::vector<double>& plain = normalize ? got : expected;
    const std::vector<double> limits = allowed("grad", bad_.worst);
    for (std::size_t i = 0; i < plain.size(); ++i) {
      if (!(plain[i] * std::copysign(1, problem_.grad_loss(bad_.worst)) <= limits[i]))
        return {};  // c cannot be negative.
    }
    std::vector<double> predicted = expected;
    for (Index first = 0; first < std::ssize(logits); first += sizes_.classes) {
      const auto row = std::span(logits).subspan(first, sizes_.classes);
      const double used = -std::accumulate(&plain[first], &plain[first] + sizes_.classes, 0.0);
      const double largest = normalize ? std::ranges::max(row) : 0;
      const double sum = normalize
                             ? std::accumulate(row.begin(), row.end(), 0.0,
                                               [&](double total, double x) { return total + std::exp(x - largest); })
                             : 1;
      for (Index v = 0; used != 0 && v < sizes_.classes; ++v)
        predicted[first + v] += (normalize ? -used : used) * std::exp(row[v] - largest) / sum;
    }
    if (!fits("grad", predicted, 8)) return {};
    return Pattern{normalize ? "off by exactly the softmax: this is the gradient for log-probabilities, not logits"
                             : "off by exactly the softmax: this is the gradient for logits, not log-probabilities"};
  }

  [[nodiscard]] Guess past_boundary() const {
    static const std::map<char, const char*> axis_names{{'B', "sequences"}, {'T', "frames"},  {'P', "positions"},
                                                        {'U', "positions"}, {'V', "classes"}, {'W', "classes"}};
    for (const char* name : {"symbol_occupancy", "blank_occupancy", "grad", "grad_am", "loss"}) {
      const std::string& axes = spec(problem_.op).find(name) == nullptr ? "" : spec(problem_.op).find(name)->axes;
      for (std::size_t axis = axes.size(); wrong_.contains(name) && axis-- > 0;) {
        const Index lowest = wrong_.at(name).lowest[axis];
        const bool is_round = lowest >= 32 && std::has_single_bit(static_cast<std::uint64_t>(lowest));
        const bool is_tail = (axes[axis] == 'V' || axes[axis] == 'W') && lowest >= 32 &&
                             lowest == (sizes_.classes + sizes_.durations) / 4 * 4;
        if (is_tail) return Pattern{"only the classes after the last multiple of 4"};
        if (is_round && axis_names.contains(axes[axis]))
          return Pattern{fmt::format("only {} from {} on", axis_names.at(axes[axis]), fmt::group_digits(lowest))};
      }
    }
    return {};
  }

  [[nodiscard]] Guess neighbours() const {
    if (!evidence_.passes_alone || !evidence_.passes_alone(bad_.worst)) return {};
    if (Guess factor = constant_factor(); factor && factor->name.find("batch size") != std::string::npos) return factor;
    return Pattern{"depends on the rest of the batch", fmt::format("sequence {} is right when alone", bad_.worst)};
  }

  /// A feature counts only against a contrast: a good sequence without it, or a control problem that passes.
  [[nodiscard]] Guess only_where(const std::string& feature, const std::function<bool(Index)>& has) const {
    if (!std::ranges::all_of(bad_.all, has)) return {};
    bool contrast = false;
    for (Index b = 0; b < sizes_.batch; ++b)
      contrast |= !has(b) && problem_.frames(b) > 0 && problem_.symbols(b) > 0 && std::isfinite(expected_loss(b));
    if (evidence_.passes_control) contrast = evidence_.passes_control();
    if (!contrast) return {};
    return Pattern{"only sequences " + feature,
                   fmt::format("{} of {} wrong", bad_.all.size(), counted(sizes_.batch, "sequence"))};
  }

  [[nodiscard]] Guess edge_sequences() const {
    if (Guess found = only_where("with no frames", [&](Index b) { return problem_.frames(b) == 0; })) return found;
    if (Guess found =
            only_where("with one frame", [&](Index b) { return problem_.frames(b) == 1 && !wrong_.contains("loss"); }))
      return found;
    if (Guess found = only_where("with no symbols", [&](Index b) { return problem_.symbols(b) == 0; })) return found;
    if (Guess found = only_where("with more symbols than frames",
                                 [&](Index b) { return problem_.symbols(b) > problem_.frames(b); }))
      return found;
    return only_where("with a masked class", [&](Index b) {
      return std::ranges::count(slice_of(problem_[spec(problem_.op).inputs[0].name], b), -HUGE_VAL) > 0;
    });
  }

  [[nodiscard]] Guess certain_sequences() const {
    const auto repeats = [&](Index b) {
      std::vector<Index> labels = problem_.labels(b);
      std::ranges::sort(labels);
      return problem_.op == Op::ctc && std::ranges::adjacent_find(labels) != labels.end();
    };
    const Index longest = std::max({sizes_.classes, sizes_.symbols, sizes_.frames, sizes_.batch});
    if (longest >= 256 && evidence_.passes_control && evidence_.passes_control()) {
      return Pattern{"only large problems", fmt::format("B {}, T {}, U {}, V {}; a small one passes", sizes_.batch,
                                                        sizes_.frames, sizes_.symbols, sizes_.classes)};
    }
    if (Guess found = only_where("with a repeated label", repeats)) return found;
    return only_where("that are shorter than their arrays", [&](Index b) {
      return problem_.frames(b) < sizes_.frames || problem_.symbols(b) < sizes_.symbols;
    });
  }

  [[nodiscard]] Guess constant_factor() const {
    const std::string name = gradient_.empty() ? "loss" : gradient_;
    if (!wrong_.contains(name)) return {};
    std::vector<double> expected = slice_of(evidence_.subject.expected().at(name), bad_.worst);
    const std::vector<double> got = slice_of(evidence_.outputs.at(name), bad_.worst);
    const double factor = std::inner_product(got.begin(), got.end(), expected.begin(), 0.0) /
                          std::inner_product(expected.begin(), expected.end(), expected.begin(), 0.0);
    for (double& value : expected) value *= factor;
    if (!std::isfinite(factor) || !fits(name, expected, 2 * std::max(1.0, std::abs(factor)))) return {};
    if (factor == 0) return Pattern{name == "loss" ? "the loss is 0" : "the gradient is 0"};

    const std::vector<std::pair<std::string, double>> suspects{{"grad_loss", problem_.grad_loss(bad_.worst)},
                                                               {"the target length", problem_.symbols(bad_.worst)},
                                                               {"the batch size", sizes_.batch},
                                                               {"the number of frames", problem_.frames(bad_.worst)}};
    const std::string evidence =
        fmt::format("{} of sequence {} is {:.6g} times the reference", name, bad_.worst, factor);
    const auto is_near = [&](double value) { return std::abs(factor - value) < 1e-4 * std::abs(value) && value != 1; };
    std::vector<std::string> equal;
    for (const auto& [suspect, value] : suspects) {
      if (is_near(value))
        equal.push_back(suspect);
      else if (value != 0 && is_near(1 / value))
        equal.push_back("1 / " + suspect);
    }
    if (!equal.empty())
      return Pattern{fmt::format("off by a constant factor, equal to {}", fmt::join(equal, " or ")), evidence};
    return name == "loss" ? Guess() : Pattern{"off by a constant factor", evidence};
  }

  [[nodiscard]] Guess not_finite() const {
    const auto got_loss = [&](Index b) { return evidence_.outputs.at("loss").get(b); };
    if (wrong_.contains("loss") && std::isnan(expected_loss(bad_.worst)))
      return Pattern{"a NaN or +inf input does not make the loss NaN"};
    if (wrong_.contains("loss") && got_loss(bad_.worst) == HUGE_VAL)
      return Pattern{"an infinite loss where a path exists"};
    const bool has_nan = std::ranges::any_of(wrong_, [](const auto& entry) { return entry.second.nan > 0; });
    if (!has_nan) return {};
    return Pattern{"NaN where the answer is a number"};
  }

  [[nodiscard]] Guess rounded() const {
    const std::vector<double> got = slice_of(evidence_.outputs.at(wrong_.begin()->first), bad_.worst);
    const Dtype narrower = problem_.dtype() == Dtype::float64 ? Dtype::float32 : problem_.dtype();
    if (problem_.dtype() == Dtype::float32 || (narrower != Dtype::float32 && !gradient_.empty())) return {};
    if (Tensor::of(narrower, {std::ssize(got)}, got).values() != got) return {};
    return Pattern{fmt::format("only as precise as {}", facts(narrower).name)};
  }

  const Evidence& evidence_;
  const Problem& problem_;
  Sizes sizes_;
  const BadSequences& bad_;
  std::map<std::string, Wrong> wrong_;
  std::string gradient_;  ///< The name of a gradient that is wrong in the worst sequence, if one is.
};

}  // namespace

void describe_pattern(const Evidence& evidence, const BadSequences& bad, Diagnosis& diagnosis) {
  const Pattern pattern = Analysis(evidence, bad).pattern();
  diagnosis.pattern = pattern.name;
  diagnosis.evidence = pattern.evidence;
}

}  // namespace losscheck
