#pragma once

#include <mpreal.h>

#include <array>
#include <deque>
#include <vector>

namespace losscheck::reference {

/// Reverse-mode differentiation of 200-bit numbers. A variable is its place on the tape.
class Tape {
 public:
  using Real = mpfr::mpreal;
  using Variable = std::size_t;
  static constexpr Variable log_zero = 0;

  Tape() {
    Real::set_default_prec(200);
    constant(-HUGE_VAL);
  }

  Variable constant(const Real& value) { return record(value, log_zero, 0, log_zero, 0); }

  /// a + weight * b. `slope` scales what flows back through it, which is how FastEmit is defined.
  Variable add(Variable a, Variable b, const Real& weight = 1, double slope = 1) {
    return a == log_zero || b == log_zero ? log_zero
                                          : record(value(a) + weight * value(b), a, slope, b, weight * slope);
  }

  Variable log_add(Variable a, Variable b) {
    if (value(a) < value(b)) std::swap(a, b);
    if (b == log_zero) return a;
    const Real ratio = mpfr::exp(value(b) - value(a));
    return record(value(a) + mpfr::log(1 + ratio), a, 1 / (1 + ratio), b, ratio / (1 + ratio));
  }

  std::vector<Variable> log_softmax(std::vector<Variable> row) {
    Variable total = log_zero;
    for (const Variable input : row) total = log_add(total, input);
    for (Variable& input : row) input = add(input, total, -1);
    return row;
  }

  [[nodiscard]] const Real& value(Variable variable) const { return entries_[variable].value; }

  /// The derivative of the weighted sum of `roots` with respect to every variable.
  [[nodiscard]] std::vector<Real> derivatives(const std::vector<std::pair<Variable, double>>& roots) const {
    std::vector<Real> result(entries_.size());
    for (const auto& [root, weight] : roots) result[root] += weight;
    for (Variable variable = entries_.size(); --variable > log_zero;) {
      for (const auto& [parent, slope] : entries_[variable].parents) result[parent] += slope * result[variable];
    }
    result[log_zero] = 0;
    return result;
  }

 private:
  struct Entry {
    Real value;
    std::array<std::pair<Variable, Real>, 2> parents;
  };

  Variable record(const Real& result, Variable a, const Real& slope_a, Variable b, const Real& slope_b) {
    if (!entries_.empty() && mpfr::isinf(result)) return log_zero;
    entries_.push_back({result, {{{a, slope_a}, {b, slope_b}}}});
    return entries_.size() - 1;
  }

  std::deque<Entry> entries_;
};

}  // namespace losscheck::reference
