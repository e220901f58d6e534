#include <algorithm>
#include <set>

#include "harness/diagnosis/edits.h"
#include "harness/diagnosis/features.h"

namespace losscheck {
namespace {

/// From here on, a label may not fit a narrow integer or a bit mask.
constexpr Index high_label = 32;
/// Classes are added in this step, which keeps their number's remainder in a vector load.
constexpr Index class_step = 8;

std::set<Index> used_labels(const Problem& problem) {
  std::set<Index> used;
  for (Index b = 0, batch = problem.sizes().batch; b < batch; ++b) {
    const std::vector<Index> labels = problem.labels(b);
    used.insert(labels.begin(), labels.end());
  }
  return used;
}

/// Those that are no blank, no label, and at neither end.
std::vector<Index> free_classes(const Problem& problem) {
  const std::set<Index> used = used_labels(problem);
  const Blanks blanks = problem.blanks();
  std::vector<Index> free = span_of(1, std::max<Index>(problem.sizes().classes - 2, 0));
  std::erase_if(free, [&](Index v) { return used.contains(v) || blanks.contains(v); });
  return free;
}

Problem with_free_classes(const Problem& problem, Index count) {
  const Index lacking = count - std::ssize(free_classes(problem));
  if (lacking <= 0) return problem;
  return with_classes(problem, problem.sizes().classes + (lacking / class_step + 1) * class_step);
}

/// `change` gets each sequence's labels.
Problem with_labels(Problem problem, const std::function<void(std::vector<Index>&)>& change) {
  const Sizes sizes = problem.sizes();
  Tensor targets = problem[names::targets].clone();
  for (Index b = 0; b < sizes.batch; ++b) {
    std::vector<Index> labels = problem.labels(b);
    change(labels);
    for (Index u = 0; u < std::ssize(labels); ++u) targets.set(b * sizes.symbols + u, static_cast<double>(labels[u]));
  }
  problem.inputs[names::targets] = targets;
  return problem;
}

bool has_neighbours(const Problem& problem, Index b) {
  const std::vector<Index> labels = problem.labels(b);
  return std::ranges::adjacent_find(labels) != labels.end();
}

Index repeats_in(const Problem& problem, Index b) {
  const std::vector<Index> labels = problem.labels(b);
  return std::ssize(labels) - std::ssize(std::set(labels.begin(), labels.end()));
}

/// The second way keeps a repeated label, with another between.
std::vector<Problem> without_neighbours(const Probe& probe) {
  constexpr Index fewest_to_repeat = 3;
  const Problem roomy = with_free_classes(probe.problem(), 1);
  const Index other = free_classes(roomy).front();
  const Problem parted = with_labels(roomy, [&](std::vector<Index>& labels) {
    for (std::size_t u = 1; u < labels.size(); ++u) {
      if (labels[u] == labels[u - 1]) labels[u] = other;
    }
  });
  const Problem longer = with_lengths(roomy, [&](OwnLengths own) {
    return own.symbols + 1 == fewest_to_repeat ? OwnLengths{own.frames + 1, fewest_to_repeat} : own;
  });
  return {parted, with_labels(longer, [&](std::vector<Index>& labels) {
            for (std::size_t u = 1; u < labels.size(); ++u) labels[u] = u % 2 == 0 ? labels[0] : other;
          })};
}

std::vector<Problem> without_repeats(const Probe& probe) {
  constexpr Index most_new_classes = 256;
  Index needed = 0;
  for (Index b = 0; b < probe.problem().sizes().batch; ++b) needed = std::max(needed, repeats_in(probe.problem(), b));
  if (needed > most_new_classes) return {};
  const Problem roomy = with_free_classes(probe.problem(), needed);
  const std::vector<Index> free = free_classes(roomy);
  return {with_labels(roomy, [&](std::vector<Index>& labels) {
    std::set<Index> seen;
    auto next = free.begin();
    for (Index& label : labels) {
      if (!seen.insert(label).second) label = *next++;
    }
  })};
}

Feature label_at_end(PatternId trigger, bool last) {
  const auto end_of = [=](const Problem& problem) { return last ? problem.sizes().classes - 1 : 0; };
  const auto has = [=](const Problem& problem, Index b) {
    return std::ranges::count(problem.labels(b), end_of(problem)) > 0;
  };
  // The class trades places with a free one, or new classes come beyond it.
  const auto removals = [=](const Probe& probe) {
    const Problem& problem = probe.problem();
    std::vector<Index> order = span_of(0, problem.sizes().classes);
    std::vector<Index> grown = order;
    grown.insert(last ? grown.end() : grown.begin(), class_step, -1);
    std::vector<Problem> ways{with_class_order(problem, grown)};
    const std::vector<Index> free = free_classes(problem);
    if (free.empty()) return ways;
    std::swap(order[end_of(problem)], order[last ? free.back() : free.front()]);
    ways.insert(ways.begin(), with_class_order(problem, order));
    return ways;
  };
  return {.trigger = {trigger},
          .without = "with that class in another place",
          .sequences = each_sequence(has),
          .removals = removals};
}

Feature blank_away_from(PatternId trigger, bool last) {
  const auto has = [=](const Problem& problem, Index /*b*/) {
    return last ? problem.blanks().last != problem.sizes().classes - 1 : problem.blanks().first() != 0;
  };
  const auto removals = [=](const Probe& probe) {
    const Blanks blanks = probe.problem().blanks();
    std::vector<Index> order = span_of(0, probe.problem().sizes().classes);
    std::stable_partition(order.begin(), order.end(), [&](Index v) { return blanks.contains(v) != last; });
    return std::vector{with_class_order(probe.problem(), order)};
  };
  return {.trigger = {trigger},
          .sort = last ? Feature::Sort::neutral : Feature::Sort::common,
          .without = last ? "with the blank moved to the last class" : "with the blank moved to class 0",
          .sequences = each_sequence(has),
          .removals = removals};
}

}  // namespace

Index highest_label(const Problem& problem) {
  const std::set<Index> used = used_labels(problem);
  return used.empty() ? 0 : *used.rbegin();
}

Problem with_highest_label(const Problem& problem, Index highest) {
  const std::set<Index> used = used_labels(problem);
  const Blanks blanks = problem.blanks();
  std::vector<Index> order = span_of(0, problem.sizes().classes);
  Index place = highest;
  for (auto label = used.rbegin(); label != used.rend() && *label > highest; ++label) {
    while (place >= 0 && (blanks.contains(place) || used.contains(place))) --place;
    if (place < 0) break;
    std::swap(order[*label], order[place--]);
  }
  return with_class_order(problem, order);
}

std::vector<Feature> features_of_labels() {
  const auto has_few_classes = [](const Problem& problem, Index /*b*/) { return problem.sizes().classes <= 2; };
  const auto has_repeats = [](const Problem& problem, Index b) { return repeats_in(problem, b) > 0; };
  const auto has_high_label = [](const Problem& problem, Index b) {
    return std::ranges::any_of(problem.labels(b), [](Index label) { return label >= high_label; });
  };
  const auto with_more_classes = [](const Probe& probe) {
    return std::vector{with_classes(probe.problem(), probe.problem().sizes().classes + class_step / 2)};
  };
  return {
      {.trigger = {PatternId::only_few_classes},
       .sort = Feature::Sort::edge,
       .without = "with more classes",
       .sequences = each_sequence(has_few_classes),
       .removals = with_more_classes},
      {.trigger = {PatternId::only_label_twice_in_a_row},
       .sort = Feature::Sort::edge,
       .without = "with another label between the two",
       .sequences = each_sequence(has_neighbours),
       .removals = without_neighbours},
      {.trigger = {PatternId::only_repeated_label},
       .without = "with labels that all differ",
       .sequences = each_sequence(has_repeats),
       .removals = without_repeats},
      {.trigger = {PatternId::only_high_label, {std::to_string(high_label)}},
       .without = "with the same classes in another order",
       .sequences = each_sequence(has_high_label),
       .removals = [](const Probe& probe) { return std::vector{with_highest_label(probe.problem(), high_label - 1)}; }},
      label_at_end(PatternId::only_first_class_as_label, false),
      label_at_end(PatternId::only_last_class_as_label, true),
      blank_away_from(PatternId::only_blank_not_first, false),
      blank_away_from(PatternId::only_blank_not_last, true)};
}

}  // namespace losscheck
