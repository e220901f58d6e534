#include "harness/diagnosis/size_search.h"

#include <fmt/format.h>

#include <algorithm>

#include "cases/transform.h"
#include "harness/diagnosis/edits.h"

namespace losscheck {
namespace {

struct SizedAxis {
  Axis axis;
  const char* name;
  Index least;  ///< Halving stops here.
};

/// Symbols come before frames, since fewer frames could leave no path.
constexpr std::array sized_axes{SizedAxis{Axis::batch, "sequences", 1},     SizedAxis{Axis::width, "width", 3},
                                SizedAxis{Axis::durations, "durations", 3}, SizedAxis{Axis::symbols, "symbols", 4},
                                SizedAxis{Axis::classes, "classes", 8},     SizedAxis{Axis::frames, "frames", 8}};

const SizedAxis& row_of(Axis axis) { return *std::ranges::find(sized_axes, axis, &SizedAxis::axis); }

/// 0 for an axis that cannot be changed.
Index changeable_size(const Problem& problem, Axis axis) {
  return axis == Axis::width && !problem.has_windows() ? 0 : size_along(problem, axis);
}

Index half_of(const Problem& problem, Axis axis) {
  return std::max(changeable_size(problem, axis) / 2, row_of(axis).least);
}

/// Remainders are taken in this, or in its divisors.
constexpr Index block = 64;

/// `grown` has more symbols than `problem`, and gets a frame for each, in whole blocks so that no remainder changes.
Problem with_frames_for_growth(const Problem& problem, const Problem& grown) {
  if (!grown.has_lengths() || grown.sizes().frames > 2 * grown.sizes().symbols) return grown;
  const Index more = ((grown.sizes().symbols - problem.sizes().symbols) / block + 1) * block;
  const auto longer = [&](OwnLengths own) { return OwnLengths{own.frames + more, own.symbols}; };
  return with_lengths(grown, longer, {grown.sizes().frames + more, grown.sizes().symbols});
}

/// A feature of the whole problem, which a change of size takes away.
Feature of_size(Pattern trigger, std::string without, const std::function<bool(const Problem&)>& has,
                const std::function<Problem(const Problem&)>& removal) {
  const auto sequences = [=](const Subject& subject) {
    return std::vector<bool>(subject.problem.sizes().batch, has(subject.problem));
  };
  return {.trigger = std::move(trigger),
          .without = std::move(without),
          .sequences = sequences,
          .removals = [=](const Probe& probe) { return std::vector{removal(probe.problem())}; }};
}

Feature beside_other_sequences() {
  return {.trigger = {PatternId::depends_on_batch},
          .without = "with each sequence alone",
          .sequences = each_sequence([](const Problem& problem, Index /*b*/) { return problem.sizes().batch > 1; }),
          .removals = [](const Probe& probe) { return std::vector{select_sequences(probe.problem(), {probe.worst})}; }};
}

/// Smaller batches to try, the smallest first.
std::vector<std::vector<Index>> parts_of(const Probe& failing) {
  const Problem& problem = failing.problem();
  const Index batch = problem.sizes().batch;
  const Index worst = failing.worst;
  std::vector<std::vector<Index>> parts{{worst}};
  const Index longest = std::ranges::max(span_of(0, batch), {}, [&](Index b) { return problem.frames(b); });
  const Index widest = std::ranges::max(span_of(0, batch), {}, [&](Index b) { return problem.symbols(b); });
  for (const Index other : std::set{worst - 1, worst + 1, Index{0}, batch - 1, longest, widest}) {
    if (batch > 2 && other >= 0 && other < batch && other != worst)
      parts.push_back({std::min(worst, other), std::max(worst, other)});
  }
  parts.push_back(span_of(0, batch / 2));
  parts.push_back(span_of(batch / 2, batch - batch / 2));
  return parts;
}

/// Narrows the gap between a value that passes and one that fails, as far as the responses are clear.
void bisect(Index& passing, Index& failing, const std::function<Response(Index)>& response_at) {
  while (failing - passing > 1) {
    Index middle = (passing + failing) / 2;
    Response response = response_at(middle);
    // One size may lack another feature that the failure needs.
    if (response == Response::unclear && middle + 1 < failing) response = response_at(++middle);
    if (response == Response::unclear) return;
    (response == Response::passes ? passing : failing) = middle;
  }
}

bool has_trigger(const std::vector<Feature>& features, PatternId id) {
  return std::ranges::any_of(features, [&](const Feature& feature) { return feature.trigger.id == id; });
}

}  // namespace

Probe SizeSearch::attempt(const Probe& from, const Problem& changed, const std::vector<Feature>& needed) {
  return experiment_.on(changed, from, [&](const Subject& subject) {
    const auto is_kept = [&](const Feature& feature) { return feature.is_in(subject); };
    const auto is_new_edge = [&](const Feature& feature) {
      return feature.sort == Feature::Sort::edge && feature.is_in(subject) && !feature.is_in(*from.subject);
    };
    return std::ranges::all_of(needed, is_kept) && std::ranges::none_of(features_, is_new_edge);
  });
}

Probe SizeSearch::at_size(const Probe& from, Axis axis, Index size, const std::vector<Feature>& needed) {
  const Problem& problem = from.problem();
  const bool is_too_wide = axis == Axis::width && size > problem.sizes().symbols + 1;
  if (is_too_wide) return {};
  const Problem changed = with_size(problem, axis, size);
  const bool may_lack_frames =
      axis == Axis::symbols && size > size_along(problem, axis) && from.subject->has_finite_losses();
  return attempt(from, may_lack_frames ? with_frames_for_growth(problem, changed) : changed, needed);
}

Probe SizeSearch::isolated(Probe failing) {
  bool has_shrunk = true;
  while (has_shrunk && failing.problem().sizes().batch > 1) {
    has_shrunk = false;
    for (const std::vector<Index>& part : parts_of(failing)) {
      Probe smaller = experiment_.on(select_sequences(failing.problem(), part), failing);
      has_shrunk = smaller.fails();
      if (!has_shrunk) continue;
      failing = std::move(smaller);
      break;
    }
  }
  return failing;
}

Probe SizeSearch::halved(Probe failing) {
  for (const SizedAxis& row : sized_axes) {
    while (changeable_size(failing.problem(), row.axis) > row.least) {
      Probe smaller = at_size(failing, row.axis, half_of(failing.problem(), row.axis), {});
      if (!smaller.fails()) break;
      failing = std::move(smaller);
    }
  }
  return failing;
}

std::optional<SizeSearch::Limit> SizeSearch::limit_along(const Probe& failing, Axis axis,
                                                         const std::vector<Feature>& needed) {
  Limit limit{
      .axis = axis, .passing = half_of(failing.problem(), axis), .failing = changeable_size(failing.problem(), axis)};
  if (limit.failing <= limit.passing) return std::nullopt;
  const auto response_at = [&](Index size) { return at_size(failing, axis, size, needed).response; };
  // An error that grows with the size is still unclear at the half.
  Response response = response_at(limit.passing);
  while (response == Response::unclear && limit.passing > row_of(axis).least) {
    limit.passing = std::max(limit.passing / 2, row_of(axis).least);
    response = response_at(limit.passing);
  }
  if (response != Response::passes) return std::nullopt;
  // Just past its limit, a fault may show in another way than far beyond it.
  bisect(limit.passing, limit.failing, [&](Index size) {
    const Probe probe = at_size(failing, axis, size, needed);
    return probe.is_wrong ? Response::fails : probe.response;
  });
  return limit;
}

Feature SizeSearch::beyond(const Probe& failing, const Limit& limit, const std::vector<Feature>& needed) {
  const auto [axis, passing, least_failing] = limit;
  const std::string name = row_of(axis).name;
  const auto response_at = [&](Index size) { return at_size(failing, limit.axis, size, needed).response; };
  const bool is_sharp = least_failing == passing + 1;
  if (!is_sharp || response_at(least_failing + 1) != Response::passes) {
    Pattern trigger{PatternId::past_size, {name, std::to_string(passing)}};
    if (is_sharp) trigger = {PatternId::from_size, {name, std::to_string(least_failing), std::to_string(passing)}};
    return of_size(
        trigger, fmt::format("with {} {}", passing, name),
        [limit](const Problem& problem) { return changeable_size(problem, limit.axis) > limit.passing; },
        [limit](const Problem& problem) { return with_size(problem, limit.axis, limit.passing); });
  }
  Index period = 2;
  const auto recurs = [&] {
    return response_at(limit.failing + period) == Response::fails &&
           response_at(limit.failing + 2 * period) == Response::fails;
  };
  while (period <= 2 * least_failing && !recurs()) period *= 2;
  Pattern trigger{PatternId::only_exact_size, {name, std::to_string(least_failing)}};
  Index first = least_failing;
  if (period <= 2 * least_failing) {
    while (first > period && response_at(first - period) == Response::fails) first -= period;
    trigger = {PatternId::only_periodic_sizes, {name, std::to_string(first), std::to_string(period)}};
    if (first == period) trigger = {PatternId::only_multiples, {name, std::to_string(period)}};
    if (first + 1 == period) trigger = {PatternId::only_multiples, {name + "+1", std::to_string(period)}};
  }
  return of_size(
      trigger, fmt::format("with one more or one fewer of the {}", name),
      [limit, period](const Problem& problem) {
        return changeable_size(problem, limit.axis) % period == limit.failing % period;
      },
      [limit](const Problem& problem) { return with_size(problem, limit.axis, size_along(problem, limit.axis) - 1); });
}

// `offset` is 1 where a kernel counts positions, and not symbols.
std::optional<Feature> SizeSearch::off_multiples(const Probe& failing, Axis axis, Index offset,
                                                 const std::vector<Feature>& needed) {
  const Index size = changeable_size(failing.problem(), axis) + offset;
  if (size == offset || size % block == 0) return std::nullopt;
  const Index multiple = (size / block + 1) * block;
  const auto response_at = [&](Index count) { return at_size(failing, axis, count - offset, needed).response; };
  if (response_at(multiple) != Response::passes) return std::nullopt;
  for (const Index remainder : std::set{size % block, Index{1}}) {
    if (response_at(multiple + remainder) != Response::fails) return std::nullopt;
  }
  Index divisor = block;
  while (divisor > 2 && size % (divisor / 2) != 0 && response_at(multiple + divisor / 2) == Response::passes)
    divisor /= 2;
  if (response_at(multiple + divisor) != Response::passes) return std::nullopt;
  const std::string name = std::string(row_of(axis).name) + (offset == 0 ? "" : "+1");
  const auto rounded_up = [=](const Problem& problem) {
    const Problem grown =
        with_size(problem, axis, ((size_along(problem, axis) + offset) / divisor + 1) * divisor - offset);
    return axis == Axis::symbols ? with_frames_for_growth(problem, grown) : grown;
  };
  return of_size(
      {PatternId::only_off_multiples, {name, std::to_string(divisor)}}, "with such a multiple",
      [=](const Problem& problem) { return (changeable_size(problem, axis) + offset) % divisor != 0; }, rounded_up);
}

std::optional<Feature> SizeSearch::only_even(const Probe& failing, Axis axis, const std::vector<Feature>& needed) {
  const Index size = changeable_size(failing.problem(), axis);
  if (size == 0 || size % 2 != 0) return std::nullopt;
  for (const Index more : {1, 2, 3, 4}) {
    const Response due = more % 2 == 0 ? Response::fails : Response::passes;
    if (at_size(failing, axis, size + more, needed).response != due) return std::nullopt;
  }
  return of_size(
      {PatternId::only_multiples, {row_of(axis).name, "2"}}, "with one more of them",
      [=](const Problem& problem) { return changeable_size(problem, axis) % 2 == 0; },
      [=](const Problem& problem) { return with_size(problem, axis, size_along(problem, axis) + 1); });
}

std::optional<Feature> SizeSearch::remainder(const Probe& failing, const std::vector<Feature>& needed) {
  for (const Axis axis : {Axis::classes, Axis::frames, Axis::symbols, Axis::batch}) {
    std::optional<Feature> found = off_multiples(failing, axis, 0, needed);
    if (!found && axis == Axis::symbols) found = off_multiples(failing, axis, 1, needed);
    if (!found) found = only_even(failing, axis, needed);
    if (found) return found;
  }
  return std::nullopt;
}

// If more of another axis makes up for less of this one, it has no limit of its own.
std::optional<Feature> SizeSearch::together(const Probe& failing, const Limit& limit,
                                            const std::vector<Feature>& needed) {
  const Problem& problem = failing.problem();
  const auto is_fit = [&](const Subject& subject) {
    return subject.has_finite_losses() == failing.subject->has_finite_losses() &&
           std::ranges::all_of(needed, [&](const Feature& feature) { return feature.is_in(subject); });
  };
  std::vector<Axis> axes{limit.axis};
  for (const Axis other : {Axis::batch, Axis::frames, Axis::symbols, Axis::classes}) {
    const Index size = size_along(problem, other);
    if (other == limit.axis || size == 0) continue;
    // Odd, so that a remainder which the failure needs stays.
    const Problem traded =
        with_size(with_size(problem, other, 2 * size + 1), limit.axis, (limit.passing - limit.passing / 4 - 1) | 1);
    if (experiment_.on(traded, failing, is_fit).fails()) axes.push_back(other);
  }
  if (axes.size() == 1) return std::nullopt;
  const auto product = [=](const Problem& some) {
    Index all = 1;
    for (const Axis axis : axes) all *= size_along(some, axis);
    return all;
  };
  const Problem at_limit = with_size(problem, limit.axis, limit.failing);
  const Index least = product(at_limit);
  const auto shrunk = [=](const Problem& some) {
    const Axis longest = std::ranges::max(axes, {}, [&](Axis axis) { return size_along(some, axis); });
    return with_size(some, longest, std::max<Index>(size_along(some, longest) * least / product(some) / 2, 1));
  };
  const auto is_large = [=](const Problem& some) { return 2 * product(some) > least; };
  if (axes.size() > 2) {
    const Index elements = at_limit[spec(problem.op).inputs.front().name].size();
    return of_size({PatternId::from_elements, {std::to_string(elements)}}, "on a smaller problem", is_large, shrunk);
  }
  const Pattern trigger{PatternId::only_large_together,
                        {row_of(axes[0]).name, row_of(axes[1]).name, std::to_string(limit.failing),
                         std::to_string(size_along(problem, axes[1]))}};
  return of_size(trigger, fmt::format("with fewer of either; their product is {}", fmt::group_digits(least)), is_large,
                 shrunk);
}

void SizeSearch::sharpen_high_label(const Probe& failing, Feature& feature) {
  Index passing = std::stoll(feature.trigger.details[0]) - 1;
  Index least_failing = highest_label(failing.problem());
  bisect(passing, least_failing,
         [&](Index label) { return attempt(failing, with_highest_label(failing.problem(), label), {}).response; });
  feature = of_size(
      {feature.trigger.id, {std::to_string(passing + 1)}}, feature.without,
      [=](const Problem& problem) { return spec(problem.op).is_loss() && highest_label(problem) > passing; },
      [=](const Problem& problem) { return with_highest_label(problem, passing); });
}

void SizeSearch::add_needed_sizes(const Probe& failing, std::vector<Feature>& needed) {
  for (Feature& feature : needed) {
    if (feature.trigger.id == PatternId::only_high_label) sharpen_high_label(failing, feature);
  }
  // Any axis can make a loss large.
  if (has_trigger(needed, PatternId::only_large_loss)) return;
  if (const std::optional<Feature> uneven = remainder(failing, needed)) needed.push_back(*uneven);
  const std::vector<Feature> beside_limits = needed;
  std::optional<Limit> largest;
  for (const SizedAxis& row : sized_axes) {
    const std::optional<Limit> limit = limit_along(failing, row.axis, needed);
    // The sequence that has a needed feature may not be the one that it spoils.
    if (!limit && row.axis == Axis::batch && failing.problem().sizes().batch > 1 &&
        experiment_.on(select_sequences(failing.problem(), {failing.worst}), failing).passes())
      needed.push_back(beside_other_sequences());
    if (!limit) continue;
    const bool is_a_pair = row.axis == Axis::batch && limit->passing == 1;
    needed.push_back(is_a_pair ? beside_other_sequences() : beyond(failing, *limit, needed));
    const PatternId trigger = needed.back().trigger.id;
    const bool is_a_threshold = trigger == PatternId::from_size || trigger == PatternId::past_size;
    if (is_a_threshold && (!largest || limit->failing > largest->failing)) largest = limit;
  }
  const std::optional<Feature> joint = largest ? together(failing, *largest, beside_limits) : std::nullopt;
  if (!joint) return;
  needed = beside_limits;
  needed.push_back(*joint);
}

}  // namespace losscheck
