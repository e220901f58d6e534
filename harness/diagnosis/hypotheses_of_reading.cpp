#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "cases/transform.h"
#include "harness/diagnosis/edits.h"
#include "harness/diagnosis/hypotheses.h"
#include "harness/diagnosis/nearby.h"

namespace losscheck::hypotheses {
namespace {

using Target = std::vector<Index>;

/// `whole` is the whole batch, as it was misread.
bool explains_sample(const Inspection& seen, const Problem& whole) {
  return gives_outputs_with_any_labels(seen, select_sequences(whole, seen.sampled));
}

/// Sequence b gets the row `order[b]` of one input.
Problem with_input_order(Problem problem, const std::string& name, const std::vector<Index>& order) {
  problem.inputs[name] = select_sequences(problem.op, {{name, problem[name]}}, order).at(name);
  return problem;
}

/// Sequence b's labels are read from `starts[b]` on, in the padded array.
Problem with_targets_from(const Problem& problem, const std::vector<Index>& starts) {
  return with_other_labels(problem, [&](Index b, Target& labels) {
    for (Index u = 0; u < std::ssize(labels); ++u) labels[u] = problem[names::targets].integer(starts[b] + u);
  });
}

/// Whether each wrong loss is the right one of some other sequence.
bool has_losses_of_others(const Inspection& seen) {
  const auto losses = seen.wrong_losses();
  const Tensor& allowed = seen.evidence.subject.budget(seen.evidence.tolerance).allowed.at(names::loss);
  const std::vector<double> right = seen.evidence.subject.expected().at(names::loss).values();
  constexpr Index most_sequences = 256;
  if (losses.size() < 2 || seen.sizes.batch > most_sequences) return false;
  return std::ranges::all_of(losses, [&](const auto& loss) {
    const auto is_it = [&](Index b) { return right[b] != 0 && std::abs(loss.first - right[b]) <= allowed.get(b); };
    return std::ranges::any_of(span_of(0, seen.sizes.batch), is_it);
  });
}

/// The length along `name` that gives each sampled sequence its loss; nothing if one has none.
std::optional<Problem> with_fitted_lengths(const Inspection& seen, const char* name, Index padded) {
  Problem trial = seen.sample;
  Problem fitted = seen.sample;
  Tensor& lengths = trial.inputs[name] = trial[name].clone();
  Tensor& best = fitted.inputs[name] = fitted[name].clone();
  std::vector<double> least_miss(seen.sampled.size(), HUGE_VAL);
  for (Index length = 1; length <= padded; ++length) {
    lengths.fill(0, lengths.size(), static_cast<double>(length));
    const std::optional<Arrays> answer = answer_to(seen, trial, false);
    for (Index i = 0; answer && i < lengths.size(); ++i) {
      const double miss = std::abs(answer->at(names::loss).get(i) - seen.got.at(names::loss).get(i));
      if (!(miss < least_miss[i])) continue;
      least_miss[i] = miss;
      best.set(i, static_cast<double>(length));
    }
  }
  return gives_wrong_loss(seen, fitted) ? std::optional(fitted) : std::nullopt;
}

/// The array's memory, read as if it had these two axes the other way round.
Problem viewed(Problem problem, std::size_t first, bool is_stored_swapped) {
  const Tensor logits = problem[names::logits];
  std::vector<std::size_t> order(logits.shape().size());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[first], order[first + 1]);
  Shape swapped = logits.shape();
  std::swap(swapped[first], swapped[first + 1]);
  problem.inputs[names::logits] = is_stored_swapped ? logits.transposed(order).reshaped(logits.shape())
                                                    : logits.reshaped(swapped).transposed(order);
  return problem;
}

/// Node (t, u) is read from row t (U_b + 1) + u, counted from the sequence's own start or from the end of the one
/// before.
Problem read_as_packed(Problem problem, bool sequences_follow) {
  const Tensor logits = problem[names::logits];
  const Shape& shape = logits.shape();
  const bool has_positions = shape.size() == 4;
  const Index padded_rows = has_positions ? shape[2] : 1;
  Tensor& read = problem.inputs[names::logits] = logits.clone();
  std::vector<double> row(shape.back());
  Index next = 0;
  for (Index b = 0; b < shape[0]; ++b) {
    if (!sequences_follow) next = b * shape[1] * padded_rows;
    for (Index t = 0; t < problem.frames(b); ++t) {
      for (Index u = 0; u < (has_positions ? problem.symbols(b) + 1 : 1); ++u) {
        logits.read(next++ * shape.back(), row);
        read.write(((b * shape[1] + t) * padded_rows + u) * shape.back(), row);
      }
    }
  }
  return problem;
}

}  // namespace

Guess misread_targets(const Inspection& seen) {
  const Index blank = seen.problem.options.blank;
  const auto fits = [&](const std::function<void(Target&)>& change) {
    const auto unless_empty = [&](Index /*b*/, Target& labels) {
      if (!labels.empty()) change(labels);
    };
    return gives_outputs_with_any_labels(seen, with_other_labels(seen.sample, unless_empty));
  };
  if (fits([](Target& labels) { labels.erase(std::unique(labels.begin(), labels.end()), labels.end()); }))
    return match(PatternId::as_if_repeats_merged);
  const auto after_a_blank = [&](Target& labels) {
    labels.pop_back();
    labels.insert(labels.begin(), blank);
  };
  if (fits(after_a_blank))
    return Match{{PatternId::as_if_targets_moved, {"early"}}, "the blank comes first, as in a decoder's input"};
  if (fits([](Target& labels) { std::ranges::reverse(labels); })) return match(PatternId::as_if_targets_reversed);
  for (const Index modulus : {Index{1} << 16U, Index{1} << 8U, Index{1} << 7U}) {
    const auto wrapped = [&](Target& labels) {
      for (Index& label : labels) label %= modulus;
    };
    if (modulus < seen.sizes.classes && fits(wrapped))
      return Match{{PatternId::as_if_labels_wrap, {std::to_string(modulus)}}};
  }
  if (!can_try_whole_batch(seen) || seen.sizes.symbols == 0) return {};

  const Problem& problem = seen.problem;
  const std::vector<Index> all = span_of(0, seen.sizes.batch);
  const Index longest = problem.symbols(std::ranges::max(all, {}, [&](Index b) { return problem.symbols(b); }));
  std::vector<Index> concatenated{0};
  std::vector<Index> tight;
  for (const Index b : all) {
    concatenated.push_back(concatenated.back() + problem.symbols(b));
    tight.push_back(b * longest);
  }
  if (explains_sample(seen, with_targets_from(problem, concatenated)) ||
      explains_sample(seen, with_targets_from(problem, tight)))
    return match(PatternId::as_if_targets_packed);
  const Problem late = with_other_labels(problem, [&](Index b, Target& labels) {
    const Index last = problem[names::targets].size() - 1;
    for (Index u = 0; u < std::ssize(labels); ++u)
      labels[u] = problem[names::targets].integer(std::min(b * seen.sizes.symbols + u + 1, last));
  });
  return explains_sample(seen, late) ? Match{{PatternId::as_if_targets_moved, {"late"}}} : Guess();
}

Guess mixed_up_sequences(const Inspection& seen) {
  const Problem& problem = seen.problem;
  if (seen.sizes.batch < 2 || !can_try_whole_batch(seen)) return {};
  if (has_losses_of_others(seen))
    return Match{{PatternId::as_if_out_of_order, {"losses"}}, "each wrong loss is the right one of another sequence"};
  for (const std::string name : {names::input_lengths, names::target_lengths, names::targets}) {
    if (explains_sample(seen, with_input_order(problem, name, std::vector<Index>(seen.sizes.batch))))
      return Match{{PatternId::as_if_of_first_sequence, {name}}};
    std::vector<Index> order = span_of(0, seen.sizes.batch);
    const char* key = name == names::target_lengths ? names::target_lengths : names::input_lengths;
    std::ranges::stable_sort(order, std::greater(), [&](Index b) { return problem[key].integer(b); });
    for (const char* how : {"longest", "shortest"}) {
      if (explains_sample(seen, with_input_order(problem, name, order)))
        return Match{{PatternId::as_if_out_of_order, {name}}, fmt::format("they are sorted, with the {} first", how)};
      std::ranges::reverse(order);
    }
  }
  return {};
}

Guess any_other_length(const Inspection& seen) {
  if (!seen.is_loss_wrong()) return {};
  const auto found = [&](const Problem& nearby, const char* name, const char* axis) {
    return Match{{PatternId::as_if_other_length, {axis}},
                 fmt::format("{} of {} give the losses of sequences {}, whose own are {}", name, nearby[name].values(),
                             seen.sampled, seen.sample[name].values())};
  };
  // As from subsampling once too often, rounded down or up.
  for (const auto& [divisor, added] : {std::pair(2, 0), {2, 1}, {4, 0}, {4, 3}}) {
    Problem nearby = seen.sample;
    Tensor& lengths = nearby.inputs[names::input_lengths] = nearby[names::input_lengths].clone();
    for (Index i = 0; i < lengths.size(); ++i) lengths.set(i, std::floor((lengths.get(i) + added) / divisor));
    if (gives_outputs(seen, nearby)) return found(nearby, names::input_lengths, "frames");
  }
  const Sizes& sizes = seen.sizes;
  const double cost = seen.evidence.subject.cost() * static_cast<double>(std::max(sizes.frames, sizes.symbols));
  // With so many lengths to choose from, the error must be large for a fit to mean anything.
  constexpr double least_error = 0.01;
  if (seen.evidence.reduced_loss || cost > seen.evidence.largest_cost || seen.relative_error() < least_error) return {};
  if (const auto nearby = with_fitted_lengths(seen, names::input_lengths, sizes.frames))
    return found(*nearby, names::input_lengths, "frames");
  if (const auto nearby = with_fitted_lengths(seen, names::target_lengths, sizes.symbols))
    return found(*nearby, names::target_lengths, "symbols");
  return {};
}

Guess misread_logits(const Inspection& seen) {
  const Problem& problem = seen.problem;
  if (!problem.inputs.contains(names::logits) || !seen.is_loss_wrong() || !can_try_whole_batch(seen)) return {};
  const auto fits = [&](const Problem& whole) { return gives_wrong_loss(seen, select_sequences(whole, seen.sampled)); };
  for (std::size_t first = 0; first + 1 < problem[names::logits].shape().size(); ++first) {
    if (fits(viewed(problem, first, false)) || fits(viewed(problem, first, true)))
      return match(PatternId::as_if_axes_viewed, fmt::format("they are axes {} and {}", first, first + 1));
  }
  if (problem.has_windows()) return {};
  return fits(read_as_packed(problem, false)) || fits(read_as_packed(problem, true))
             ? match(PatternId::as_if_logits_packed)
             : Guess();
}

Guess misread_durations(const Inspection& seen) {
  const ArraySpec* array = spec(seen.problem.op).input_with(Axis::durations);
  if (array == nullptr) return {};
  const std::vector<double> durations = seen.sample[array->name].values();
  std::map<std::string, std::vector<double>> ways{{"reversed", {durations.rbegin(), durations.rend()}}};
  for (std::size_t i = 0; i < durations.size(); ++i) {
    ways["indices"].push_back(static_cast<double>(i));
    ways["longer"].push_back(durations[i] + 1);
    ways["shorter"].push_back(durations[i] - 1);
  }
  for (const auto& [way, values] : ways) {
    Problem nearby = seen.sample;
    nearby.inputs[array->name] = Tensor::of(Dtype::int32, {std::ssize(values)}, values);
    if (values != durations && gives_outputs(seen, nearby))
      return Match{{PatternId::as_if_durations, {way}},
                   fmt::format("the outputs are those for {}, not {}", values, durations)};
  }
  return {};
}

}  // namespace losscheck::hypotheses
