#include "harness/judging/budget.h"

#include <fmt/format.h>
#include <tbb/parallel_for.h>

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "cases/errors.h"
#include "cases/transform.h"

namespace losscheck {
namespace {

constexpr double not_judged = std::numeric_limits<double>::quiet_NaN();
constexpr double reference_error = 1e-13;
constexpr double widest_conclusive_drift = 0.1;

/// One sequence's budget for a gradient or an occupancy: relative * magnitude + absolute * the row's weight.
struct SequenceBudget {
  double loss = 0;
  double relative = 0;
  double absolute = 0;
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
        working_(working_dtype(problem.dtype())),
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
  /// Plain sums, of at most T or R terms.
  [[nodiscard]] SequenceBudget gather_budget() const {
    const double terms =
        tolerance_.kind == Tolerance::Kind::strict ? 12 : static_cast<double>(sizes_.frames + sizes_.width);
    return {0, (terms + (working_ == Dtype::float64 ? static_cast<double>(sizes_.frames) : 0)) * unit_roundoff_, 0};
  }

  SequenceBudget loss_budget(Index b) {
    const double loss = answer_.outputs.at("loss").get(b);
    if (std::isnan(loss)) return {0, not_judged, not_judged};
    const double cost = conditioning_.cost(b);
    const auto length = static_cast<double>(problem_.frames(b) + problem_.symbols(b));
    // No paths, so nothing is rounded: the gradient is exactly 0.
    if (std::isinf(loss)) return {};

    const bool is_float = working_ == Dtype::float32;
    const double length_factor = std::max(1.0, std::sqrt(length / 1000));
    const double score_rounding = 0x1p-61 * cost;  // The reference forms scores in 64 bits.
    SequenceBudget budget;
    if (tolerance_.kind == Tolerance::Kind::strict) {
      budget = {8 * unit_roundoff_ * (length + cost), 0, (is_float ? 4e-6 * length_factor : 1e-12) + score_rounding};
      budget_.drift[b] = budget.loss;
      // Past this, the kernels' exponents are no longer whole numbers that a float holds exactly.
      if (cost / M_LN2 > 1 / unit_roundoff_) budget.absolute = HUGE_VAL;
    } else {
      const double drift = budget_.drift[b] = conditioning_.drift(b, -loss / boost_);
      const double inherited = problem_.op == Op::ctc ? 0 : conditioning_.inherited(b, -loss / boost_);
      budget = {drift + reference_error * std::max(1.0, std::abs(loss)), std::expm1(std::min(drift, 50.0)),
                2 * unit_roundoff_ + inherited + reference_error + score_rounding};
    }
    budget.loss *= boost_;
    if (tolerance_.kind != Tolerance::Kind::fixed &&
        std::max(std::log1p(budget.relative), budget.absolute) > widest_conclusive_drift) {
      budget_.inconclusive = fmt::format("{} rounding could hide a wrong gradient", facts(working_).name);
    }
    return budget;
  }

  /// What half precision adds to a value of this size. Ours rounds the gradient once. Other libraries round every
  /// output, and the gradient three times: before grad_loss, grad_loss itself, and their product.
  [[nodiscard]] double storing(Role role, double size) const {
    if (stored_.bytes != 2) return 0;
    const bool is_strict = tolerance_.kind == Tolerance::Kind::strict;
    const double roundings = role == Role::gradient ? (is_strict ? 1 : 3) : (is_strict ? 0 : 1);
    return roundings * (stored_.unit_roundoff * size + stored_.smallest);
  }

  void fill_loss(Tensor& allowed, const Tensor& expected) const {
    for (Index b = 0; b < sizes_.batch; ++b) {
      const double size = std::abs(expected.get(b));
      const bool overflows_to_zero = problem_.options.zero_infinity && size > facts(working_).largest;
      const double derived =
          overflows_to_zero ? not_judged : sequences_[b].loss + (std::isfinite(size) ? storing(Role::loss, size) : 0);
      allowed.set(b, tolerance_.kind == Tolerance::Kind::fixed && std::isfinite(size)
                         ? tolerance_.atol + tolerance_.rtol * size
                         : derived);
    }
  }

  /// Through the unigram, every sequence's rounding reaches every row of `lm`.
  [[nodiscard]] SequenceBudget widest() const {
    SequenceBudget all;
    for (const SequenceBudget& one : sequences_)
      all = {0, std::fmax(all.relative, one.relative), std::fmax(all.absolute, one.absolute)};
    return all;
  }

  void fill_rows(Tensor& allowed, const ArraySpec& array, const Tensor& expected) const {
    if (expected.size() == 0) return;
    const bool is_gradient = array.role == Role::gradient;
    const bool coupled = array.name == "grad_lm" && problem_.options.am_only_scale != 0;
    const SequenceBudget shared = coupled ? widest() : SequenceBudget();
    const Tensor& magnitudes = is_gradient ? answer_.magnitudes.at(array.name) : expected;
    const Index columns = expected.shape().back();
    const Index rows = expected.size() / columns;
    const double underflow = working_ == Dtype::float64 ? DBL_MIN : FLT_MIN;  // It may be flushed to zero.

    tbb::parallel_for(tbb::blocked_range<Index>(0, rows, 1 + 65536 / columns), [&](const auto& range) {
      std::vector<double> values(columns);
      std::vector<double> limits(columns);
      for (Index row = range.begin(); row < range.end(); ++row) {
        const Index b = row / (rows / sizes_.batch);
        const SequenceBudget& budget = coupled && !std::isnan(sequences_[b].relative) ? shared : sequences_[b];
        const double weight = is_gradient ? std::max(std::abs(problem_.grad_loss(b)) * boost_,
                                                     answer_.row_weights.at(array.name).get(row))
                                          : 1;
        const double floor = weight == 0 && std::isinf(budget.absolute) ? 0 : budget.absolute * weight;
        expected.read(row * columns, values);
        magnitudes.read(row * columns, limits);
        for (Index i = 0; i < columns; ++i) {
          const double derived = budget.relative * limits[i] + floor;
          const double limit =
              derived + underflow + (std::isinf(derived) ? 0 : storing(array.role, std::abs(values[i]) + derived));
          const bool fixed = tolerance_.kind == Tolerance::Kind::fixed && !std::isnan(budget.relative);
          limits[i] = fixed ? tolerance_.atol + tolerance_.rtol * std::abs(values[i]) : limit;
        }
        allowed.write(row * columns, limits);
      }
    });
    // k2 replaces an am_only_scale of 0 by 1e-20, which leaves a trace in the padding.
    const bool has_trace =
        array.name == "grad_lm" && problem_.options.lm_only_scale != 0 && tolerance_.kind != Tolerance::Kind::strict;
    if (coupled) return;
    const Index per_sequence = expected.size() / sizes_.batch;
    for_each_padding(problem_, array, [&](Index first, Index count) {
      if (!std::isnan(sequences_[first / per_sequence].relative)) allowed.fill(first, count, has_trace ? 1e-15 : 0);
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
  Tolerance fixed{Tolerance::Kind::fixed};
  if (std::sscanf(text.c_str(), "atol=%lf,rtol=%lf", &fixed.atol, &fixed.rtol) != 2)
    refuse_unknown("budget", text, {"standard", "strict"});
  if (!(fixed.atol >= 0 && fixed.rtol >= 0 && std::isfinite(fixed.atol + fixed.rtol)))
    refuse(text, ": tolerances must be finite and not negative");
  return fixed;
}

Budget derive_budget(const Problem& problem, const reference::Answer& answer, const Conditioning& conditioning,
                     const Tolerance& tolerance) {
  return Derivation(problem, answer, conditioning, tolerance).run();
}

}  // namespace losscheck
