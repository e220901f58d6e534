#include "harness/diagnosis/shrink.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "cases/transform.h"
#include "harness/diagnosis/edits.h"

namespace losscheck {
namespace {

/// Cut to these padded sizes. With `in_proportion` every length shrinks alike, which keeps a batch ragged.
Problem cut_to(Problem problem, Index frames, Index symbols, bool in_proportion) {
  Sizes sizes = problem.sizes();
  for (const auto& [name, from, to] : {std::tuple(names::input_lengths, sizes.frames, frames),
                                       std::tuple(names::target_lengths, sizes.symbols, symbols)}) {
    if (!problem.inputs.contains(name)) continue;
    Tensor& lengths = problem.inputs[name] = problem[name].clone();
    for (Index b = 0; b < sizes.batch; ++b) {
      const Index length = lengths.integer(b);
      const Index scaled = std::max(length * to / std::max<Index>(from, 1), std::min({length, to, Index{1}}));
      lengths.set(b, static_cast<double>(in_proportion ? scaled : std::min(length, to)));
    }
  }
  sizes.frames = frames;
  sizes.symbols = symbols;
  sizes.width = std::min(sizes.width, symbols + 1);
  problem.inputs = resize(problem.op, problem.inputs, sizes);
  if (problem.inputs.contains(names::ranges)) problem.inputs[names::ranges] = even_windows(problem, sizes);
  return problem;
}

Problem amplified(Problem problem) {
  constexpr double factor = 8;
  const double limit = facts(problem.dtype()).largest;
  Tensor& values = problem.inputs.at(spec(problem.op).inputs.front().name);
  values = values.clone();
  for (Index i = 0, count = values.size(); i < count; ++i) {
    if (std::isfinite(values.get(i))) values.set(i, std::clamp(factor * values.get(i), -limit, limit));
  }
  return problem;
}

class Shrinker {
 public:
  Shrinker(Problem problem, const std::function<bool(const Problem&)>& fails)
      : best_(std::move(problem)), fails_(fails) {}

  Problem run() {
    shrink_sizes();
    // A fault of rounding or range shows on fewer elements if they are larger.
    for (double before = HUGE_VAL; size() < before;) {
      before = size();
      Shrinker louder = *this;
      if (!louder.attempt(amplified(best_))) break;
      louder.shrink_sizes();
      if (louder.size() < before) best_ = louder.best_;
    }
    simplify_values();
    shrink_sizes();
    return best_;
  }

 private:
  void shrink_sizes() {
    for (double before = HUGE_VAL; size() < before;) {
      before = size();
      shrink_batch();
      simplify_labels();
      shrink_lengths();
      if (spec(best_.op).input_with(Axis::classes) != nullptr || spec(best_.op).is_loss())
        least(best_.blanks().count, best_.sizes().classes, [base = best_](Index n) { return with_classes(base, n); });
      shrink_options();
    }
  }

  [[nodiscard]] double size() const {
    const Sizes sizes = best_.sizes();
    return static_cast<double>(sizes.batch + sizes.frames + sizes.symbols + sizes.classes +
                               std::ssize(changed_options(best_.options)));
  }

  bool attempt(const Problem& problem) {
    if (!is_valid(problem) || !fails_(problem)) return false;
    best_ = problem;
    return true;
  }

  /// Finds a least n in [low, current) for which `make(n)` fails. It tries the small, cheap ones first.
  void least(Index low, Index current, const std::function<Problem(Index)>& make) {
    constexpr Index tried_one_by_one = 4;
    Index largest_passing = low - 1;
    Index smallest_failing = current;
    const auto try_size = [&](Index n) {
      if (attempt(make(n)))
        smallest_failing = n;
      else
        largest_passing = n;
    };
    for (Index n = low; n < smallest_failing; n = n < tried_one_by_one ? n + 1 : 2 * n) try_size(n);
    while (smallest_failing - largest_passing > 1) try_size((largest_passing + smallest_failing) / 2);
  }

  void shrink_batch() {
    constexpr Index most_tried_singly = 32;
    Index batch = best_.sizes().batch;
    if (batch < 2) return;
    for (Index b = 0; b < std::min(batch, most_tried_singly); ++b) {
      if (attempt(select_sequences(best_, {b}))) return;
    }
    least(2, batch, [base = best_](Index n) { return select_sequences(base, span_of(0, n)); });
    batch = best_.sizes().batch;
    least(2, batch, [base = best_, batch](Index n) { return select_sequences(base, span_of(batch - n, n)); });
    if (best_.sizes().batch > most_tried_singly) return;
    for (Index b = best_.sizes().batch - 1; b >= 0; --b) {
      if (best_.sizes().batch <= 2) return;  // Each has been tried alone.
      std::vector<Index> others = span_of(0, best_.sizes().batch);
      others.erase(others.begin() + b);
      attempt(select_sequences(best_, others));
    }
  }

  void shrink_lengths() {
    for (const bool in_proportion : {false, true}) {
      Sizes sizes = best_.sizes();
      // Both at once first: many faults need as many frames as symbols, or the other way round.
      const Index longer = std::max(sizes.frames, sizes.symbols);
      least(1, longer, [=, base = best_](Index n) {
        return cut_to(base, std::min(n, sizes.frames), std::min(n, sizes.symbols), in_proportion);
      });
      sizes = best_.sizes();
      least(0, sizes.symbols, [=, base = best_](Index n) { return cut_to(base, sizes.frames, n, in_proportion); });
      sizes = best_.sizes();
      least(1, sizes.frames, [=, base = best_](Index n) { return cut_to(base, n, sizes.symbols, in_proportion); });
    }
    const Sizes sizes = best_.sizes();
    if (sizes.frames > 1 && sizes.symbols > 0) attempt(cut_to(best_, sizes.frames - 1, sizes.symbols - 1, false));
  }

  void shrink_options() {
    for (const auto& option : changed_options(best_.options))
      attempt({best_.op, without_option(best_.options, option.first), best_.inputs});
    Problem unweighted = best_;
    if (unweighted.inputs.erase(names::grad_loss) > 0) attempt(unweighted);
  }

  /// `change` on the elements from `first` to `last` of one input.
  bool attempt_values(const std::string& name, Index first, Index last, double (*change)(double)) {
    Problem changed = best_;
    Tensor& tensor = changed.inputs[name] = best_[name].clone();
    for (Index i = first; i < last; ++i) tensor.set(i, change(tensor.get(i)));
    return tensor.same_bits(best_[name]) || attempt(changed);
  }

  /// Two labels in turn need the fewest classes and, in CTC, the fewest frames.
  void simplify_labels() {
    if (!best_.inputs.contains(names::targets)) return;
    const Sizes sizes = best_.sizes();
    const Blanks blanks = best_.blanks();
    Problem changed = best_;
    Tensor& targets = changed.inputs[names::targets] = best_[names::targets].clone();
    for (Index i = 0; i < targets.size(); ++i) {
      const Index choice = i % sizes.symbols % std::clamp<Index>(sizes.classes - blanks.count, 1, 2);
      targets.set(i, static_cast<double>(blanks.other_class(choice)));
    }
    if (!targets.same_bits(best_[names::targets])) attempt(changed);
  }

  void simplify_values() {
    constexpr Index most_tried_singly = 64;
    const auto to_zero = [](double /*value*/) { return 0.0; };
    const auto to_whole = [](double value) { return std::round(value) + 0.0; };
    for (const ArraySpec& array : spec(best_.op).inputs) {
      if (array.role == Role::integer || !best_.inputs.contains(array.name)) continue;
      const Index count = best_[array.name].size();
      if (array.role == Role::data && attempt_values(array.name, 0, count, to_zero)) continue;
      attempt_values(array.name, 0, count, to_whole);
      if (count > most_tried_singly) continue;
      for (Index i = 0; i < count; ++i) {
        if (!attempt_values(array.name, i, i + 1, to_zero)) attempt_values(array.name, i, i + 1, to_whole);
      }
    }
  }

  Problem best_;
  const std::function<bool(const Problem&)>& fails_;
};

}  // namespace

Problem shrink(Problem problem, const std::function<bool(const Problem&)>& fails) {
  return Shrinker(std::move(problem), fails).run();
}

}  // namespace losscheck
