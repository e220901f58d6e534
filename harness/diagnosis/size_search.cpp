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
    const Index middle = (passing + failing) / 2;
    const Response response = response_at(middle);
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
  return attempt(from, may_lack_frames ? with_enough_frames(changed) : changed, needed);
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
  bisect(limit.passing, limit.failing, response_at);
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
  constexpr Index block = 64;
  const Index size = changeable_size(failing.problem(), axis) + offset;
  if (size == offset || size % block == 0) return std::nullopt;
  const Index multiple = (size / block + 1) * block;
  const auto response_at = [&](Index count) { return at_size(failing, axis, count - offset, needed).response; };
  if (response_at(multiple) != Response::passes || response_at(multiple + size % block) != Response::fails)
    return std::nullopt;
  Index divisor = block;
  while (divisor > 2 && size % (divisor / 2) != 0 && response_at(multiple + divisor / 2) == Response::passes)
    divisor /= 2;
  if (response_at(multiple + divisor) != Response::passes) return std::nullopt;
  const std::string name = std::string(row_of(axis).name) + (offset == 0 ? "" : "+1");
  const auto rounded_up = [=](const Problem& problem) {
    return with_enough_frames(
        with_size(problem, axis, ((size_along(problem, axis) + offset) / divisor + 1) * divisor - offset));
  };
  return of_size(
      {PatternId::only_off_multiples, {name, std::to_string(divisor)}}, "with such a multiple",
      [=](const Problem& problem) { return (changeable_size(problem, axis) + offset) % divisor != 0; }, rounded_up);
}

// If more of one makes up for less of the other, neither has a limit of its own.
std::optional<Feature> SizeSearch::together(const Probe& failing, const Limit& one, const Limit& other,
                                            const std::vector<Feature>& needed) {
  const Problem& problem = failing.problem();
  const Index size = size_along(problem, other.axis);
  const Problem traded = with_size(with_size(problem, other.axis, 2 * size), one.axis, one.passing - one.passing / 4);
  if (!attempt(failing, traded, needed).fails()) return std::nullopt;
  const auto product = [=](const Problem& some) {
    return changeable_size(some, one.axis) * changeable_size(some, other.axis);
  };
  const Index least = one.passing * size;
  const auto shrunk = [=](const Problem& some) {
    const Axis longer = size_along(some, one.axis) > size_along(some, other.axis) ? one.axis : other.axis;
    return with_size(some, longer, std::max<Index>(size_along(some, longer) * least / product(some) / 2, 1));
  };
  const Pattern trigger{
      PatternId::only_large_together,
      {row_of(one.axis).name, row_of(other.axis).name, std::to_string(one.failing), std::to_string(size)}};
  return of_size(
      trigger, fmt::format("with fewer of either; their product is {}", fmt::group_digits(one.failing * size)),
      [=](const Problem& some) { return spec(some.op).is_loss() && product(some) > least; }, shrunk);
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
  const std::vector<Feature> of_content = needed;
  std::vector<Limit> limits;
  for (const SizedAxis& row : sized_axes) {
    const std::optional<Limit> limit = limit_along(failing, row.axis, needed);
    if (limit && row.axis == Axis::batch && limit->passing == 1) {
      needed.push_back(beside_other_sequences());
    } else if (limit) {
      limits.push_back(*limit);
      needed.push_back(beyond(failing, *limit, needed));
    }
  }
  if (limits.size() > 1) {
    const std::optional<Feature> both = together(failing, limits[limits.size() - 2], limits.back(), of_content);
    if (!both) return;
    needed = of_content;
    needed.push_back(*both);
  }
  if (!limits.empty()) return;
  for (const auto& [axis, offset] :
       {std::pair(Axis::classes, 0), {Axis::frames, 0}, {Axis::symbols, 1}, {Axis::symbols, 0}, {Axis::batch, 0}}) {
    const std::optional<Feature> uneven = off_multiples(failing, axis, offset, needed);
    if (!uneven) continue;
    needed.push_back(*uneven);
    return;
  }
}

}  // namespace losscheck
