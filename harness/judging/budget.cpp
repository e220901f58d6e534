#include "harness/judging/budget.h"

#include <fmt/format.h>
#include <tbb/parallel_for.h>

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "cases/errors.h"
#include "cases/files/document.h"
#include "cases/transform.h"
#include "reference/resolution.h"

namespace losscheck {
namespace {

constexpr double not_judged = std::numeric_limits<double>::quiet_NaN();
constexpr double reference_error = 1e-13;

// The strict budget. docs/budgets.md gives the formulas.
constexpr double strict_roundings_per_step = 8;
constexpr double strict_float32_share = 4e-6;  ///< Of a row's weight, up to `strict_plain_length` steps.
constexpr double strict_float64_share = 1e-12;
constexpr double strict_plain_length = 1000;
constexpr double strict_gather_roundings = 12;

/// Any gradient is within a budget that this drift gives, and a larger one could overflow it.
constexpr double largest_drift = 50;
/// k2 replaces an am_only_scale of 0 by 1e-20, which leaves up to this much in the padding of grad_lm.
constexpr double k2_padding_trace = 1e-15;
constexpr Index elements_per_task = 65536;

/// One sequence's budget for a gradient or an occupancy: relative * magnitude + absolute * the row's weight.
struct SequenceBudget {
  double loss = 0;
  double relative = 0;
  double absolute = 0;
};

/// What rounding to half precision adds to a value's error: relative * its size + absolute.
struct Storage {
  double relative = 0;
  double absolute = 0;
  double of_terms = 0;  ///< And this share of its magnitude, if a term is rounded before the other is subtracted.
};

class Derivation {
 public:
  Derivation(const Problem& problem, const reference::Answer& answer, const Conditioning& conditioning,
             const Tolerance& tolerance)
      : problem_(problem),
        answer_(answer),
        conditioning_(conditioning),
        tolerance_(tolerance),
        sizes_(problem.sizes()),
        stored_(facts(problem.dtype())),
        working_(conditioning.working()),
        unit_roundoff_(facts(working_).unit_roundoff),
        boost_(1 + problem.options.fastemit_lambda) {}

  Budget run() {
    budget_.drift.resize(sizes_.batch);
    for (Index b = 0; b < sizes_.batch; ++b)
      sequences_.push_back(spec(problem_.op).is_loss() ? loss_budget(b) : gather_budget());
    for (const auto& [name, expected] : answer_.outputs) {
      const ArraySpec& array = *spec(problem_.op).find(name);
      if (array.role == Role::integer) continue;
      Tensor& allowed = budget_.allowed[name] =
          Tensor(array.role == Role::loss ? Dtype::float64 : working_, expected.shape());
      if (array.role == Role::copy) continue;
      if (array.role == Role::loss)
        fill_loss(allowed, expected);
      else
        fill_rows(allowed, array, expected);
    }
    return budget_;
  }

 private:
  [[nodiscard]] bool is_strict() const { return tolerance_.kind == Tolerance::Kind::strict; }
  [[nodiscard]] bool is_fixed() const { return tolerance_.kind == Tolerance::Kind::fixed; }
  [[nodiscard]] double fixed_budget(double value) const { return tolerance_.atol + tolerance_.rtol * std::abs(value); }

  /// Plain sums, of at most T or R terms. In float64 the reference's own sum over T rounds as much.
  [[nodiscard]] SequenceBudget gather_budget() const {
    double roundings = is_strict() ? strict_gather_roundings : static_cast<double>(sizes_.frames + sizes_.width);
    if (working_ == Dtype::float64) roundings += static_cast<double>(sizes_.frames);
    return {.relative = roundings * unit_roundoff_};
  }

  ///     loss:      8 u (T + U + cost)
  ///     gradient:  weight * 4e-6 * max(1, sqrt((T + U) / 1000)), or weight * 1e-12 in float64
  [[nodiscard]] SequenceBudget strict_budget(Index b) const {
    const auto length = static_cast<double>(problem_.frames(b) + problem_.symbols(b));
    const double growth = std::max(1.0, std::sqrt(length / strict_plain_length));
    return {.loss = strict_roundings_per_step * unit_roundoff_ * (length + conditioning_.cost(b)),
            .absolute = working_ == Dtype::float32 ? strict_float32_share * growth : strict_float64_share};
  }

  ///     loss:      drift
  ///     gradient:  magnitude * expm1(drift) + weight * (2 u + what a complement inherits)
  /// Each also allows for the reference's own error.
  [[nodiscard]] SequenceBudget standard_budget(Index b, double loss, double drift) const {
    const bool takes_complements = spec(problem_.op).lattice.has_row_per_node;
    const double inherited = takes_complements ? conditioning_.complement_rounding(b, -loss / boost_) : 0;
    return {.loss = drift + reference_error * std::max(1.0, std::abs(loss)),
            .relative = std::expm1(std::min(drift, largest_drift)),
            .absolute = 2 * unit_roundoff_ + inherited + reference_error};
  }

  /// What our own log-softmax adds, where the candidate takes log-probabilities: each score is rounded, and so are
  /// the terms of the chain rule. The standard budget has room for that already, unless they are in half precision.
  [[nodiscard]] double conversion_error(Index b) const {
    constexpr double chain_rule_roundings = 2;
    if (!tolerance_.rounds_scores || (!is_strict() && stored_.bytes != 2)) return 0;
    return stored_.unit_roundoff * (conditioning_.cost(b) + chain_rule_roundings);
  }

  SequenceBudget loss_budget(Index b) {
    const double loss = answer_.outputs.at(names::loss).get(b);
    if (std::isnan(loss)) return {.relative = not_judged, .absolute = not_judged};
    // No paths, so nothing is rounded: the gradient is exactly 0.
    if (std::isinf(loss)) return {};

    const double drift = is_strict() ? strict_budget(b).loss : conditioning_.drift(b, -loss / boost_);
    SequenceBudget budget = is_strict() ? strict_budget(b) : standard_budget(b, loss, drift);
    const double conversion = conversion_error(b);
    budget_.drift[b] = drift + conversion;
    budget.loss += conversion;
    budget.relative += std::expm1(std::min(conversion, largest_drift));
    budget.loss *= boost_;
    if (!reference::may_be_unresolved(answer_, b, conditioning_.cost(b))) return budget;
    budget_.unresolved.push_back(b);
    return {.loss = budget.loss, .relative = not_judged, .absolute = not_judged};
  }

  /// Ours rounds the gradient to half precision once. Other libraries round every output, and the gradient three
  /// times: before grad_loss, grad_loss itself, and their product.
  [[nodiscard]] int half_precision_roundings(Role role) const {
    if (stored_.bytes != 2) return 0;
    if (is_strict()) return role == Role::gradient ? 1 : 0;
    return role == Role::gradient ? 3 : 1;
  }

  [[nodiscard]] Storage storage_of(const ArraySpec& array) const {
    if (const auto saved = tolerance_.saved_in_half.find(array.name); saved != tolerance_.saved_in_half.end())
      return {.relative = facts(saved->second).unit_roundoff, .absolute = facts(saved->second).smallest};
    const int roundings = half_precision_roundings(array.role);
    // torchaudio's CUDA kernel stores the softmax term in the gradient, and then subtracts the occupancy from that.
    const bool rounds_a_term = roundings > 0 && !is_strict() && array.role == Role::gradient;
    return {.relative = roundings * stored_.unit_roundoff,
            .absolute = roundings * stored_.smallest,
            .of_terms = rounds_a_term ? stored_.unit_roundoff : 0};
  }

  [[nodiscard]] static double storage_error(const Storage& storage, double size) {
    return std::isfinite(size) ? storage.relative * size + storage.absolute : 0;
  }

  [[nodiscard]] double allowed_loss_error(Index b, double size) const {
    if (is_fixed() && std::isfinite(size)) return fixed_budget(size);
    const bool overflows_to_zero = problem_.options.zero_infinity && size > facts(working_).largest;
    if (overflows_to_zero) return not_judged;
    return sequences_[b].loss + storage_error(storage_of(*spec(problem_.op).find(names::loss)), size);
  }

  void fill_loss(Tensor& allowed, const Tensor& expected) const {
    for (Index b = 0; b < sizes_.batch; ++b) {
      allowed.set(b, allowed_loss_error(b, std::abs(expected.get(b))));
    }
  }

  /// Through the unigram, every sequence's rounding reaches every row of `lm`, and so may its NaN.
  [[nodiscard]] SequenceBudget widest() const {
    SequenceBudget all;
    for (const SequenceBudget& one : sequences_) {
      if (std::isnan(one.relative)) return one;
      all.relative = std::fmax(all.relative, one.relative);
      all.absolute = std::fmax(all.absolute, one.absolute);
    }
    return all;
  }

  void fill_rows(Tensor& allowed, const ArraySpec& array, const Tensor& expected) const {
    if (expected.size() == 0) return;
    const bool is_gradient = array.role == Role::gradient;
    const bool coupled = problem_.is_shared(array);
    const SequenceBudget shared = coupled ? widest() : SequenceBudget();
    const Tensor& magnitudes = is_gradient ? answer_.magnitudes.at(array.name) : expected;
    const Storage storage = storage_of(array);
    const Index columns = expected.shape().back();
    const Index rows = expected.size() / columns;
    const double underflow = working_ == Dtype::float64 ? DBL_MIN : FLT_MIN;  // It may be flushed to zero.

    tbb::parallel_for(tbb::blocked_range<Index>(0, rows, 1 + elements_per_task / columns), [&](const auto& range) {
      std::vector<double> values(columns);
      std::vector<double> limits(columns);
      for (Index row = range.begin(); row < range.end(); ++row) {
        const Index b = row / (rows / sizes_.batch);
        const SequenceBudget& budget = coupled && !std::isnan(sequences_[b].relative) ? shared : sequences_[b];
        const double weight = is_gradient ? row_weight(problem_, answer_, array.name, row) : 1;
        const double floor = budget.absolute * weight;
        const bool takes_fixed = is_fixed() && !std::isnan(budget.relative);
        expected.read(row * columns, values);
        magnitudes.read(row * columns, limits);
        for (Index i = 0; i < columns; ++i) {
          const double derived = (budget.relative + storage.of_terms) * limits[i] + floor;
          const double limit = derived + underflow + storage_error(storage, std::abs(values[i]) + derived);
          limits[i] = takes_fixed ? fixed_budget(values[i]) : limit;
        }
        allowed.write(row * columns, limits);
      }
    });
    if (coupled) return;
    const bool has_trace = array.name == names::grad_lm && problem_.options.lm_only_scale != 0 && !is_strict();
    const Index per_sequence = expected.size() / sizes_.batch;
    for_each_padding(problem_, array, [&](Index first, Index count) {
      if (!std::isnan(sequences_[first / per_sequence].relative))
        allowed.fill(first, count, has_trace ? k2_padding_trace : 0);
    });
  }

  const Problem& problem_;
  const reference::Answer& answer_;
  const Conditioning& conditioning_;
  Tolerance tolerance_;
  Sizes sizes_;
  DtypeFacts stored_;
  Dtype working_;
  double unit_roundoff_;
  double boost_;
  std::vector<SequenceBudget> sequences_;
  Budget budget_;
};

}  // namespace

std::string to_string(const Tolerance& tolerance) {
  if (tolerance.kind == Tolerance::Kind::fixed) return fmt::format("atol={},rtol={}", tolerance.atol, tolerance.rtol);
  return tolerance.kind == Tolerance::Kind::strict ? "strict" : "standard";
}

Tolerance parse_tolerance(const std::string& text) {
  if (text == "standard" || text == "strict")
    return {text == "strict" ? Tolerance::Kind::strict : Tolerance::Kind::standard};
  const auto number_after = [&](const std::string& label) {
    const std::size_t start = text.find(label);
    if (start == std::string::npos) refuse_unknown("budget", text, {"standard", "strict"});
    const std::string rest = text.substr(start + label.size());
    return Document{
        .attributes = {{"budget", parse_scalar(rest.substr(0, rest.find(',')))}}, .arrays = {}, .groups = {}}
        .number("budget");
  };
  return fixed_tolerance(number_after("atol="), number_after("rtol="));
}

Tolerance fixed_tolerance(double atol, double rtol) {
  Tolerance fixed{.kind = Tolerance::Kind::fixed, .atol = atol, .rtol = rtol};
  if (!(atol >= 0 && rtol >= 0 && std::isfinite(atol + rtol)))
    refuse(to_string(fixed), ": tolerances must be finite and not negative");
  return fixed;
}

double row_weight(const Problem& problem, const reference::Answer& answer, const std::string& gradient, Index row) {
  const Tensor& summed = answer.row_weights.at(gradient);
  const Index sequence = row / (summed.size() / summed.shape()[0]);
  return std::max(std::abs(problem.grad_loss(sequence)) * (1 + problem.options.fastemit_lambda), summed.get(row));
}

Budget derive_budget(const Problem& problem, const reference::Answer& answer, const Conditioning& conditioning,
                     const Tolerance& tolerance) {
  return Derivation(problem, answer, conditioning, tolerance).run();
}

}  // namespace losscheck
