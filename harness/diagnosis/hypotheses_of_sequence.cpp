#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "harness/diagnosis/hypotheses.h"
#include "reports/text.h"

namespace losscheck::hypotheses {
namespace {

using Feature = std::function<bool(Index sequence)>;

/// A feature counts only against a contrast: a control problem that passes or, in a dump, a good sequence without it.
bool has_contrast(const Survey& survey, const Feature& has) {
  if (survey.evidence.passes_control) return survey.evidence.passes_control();
  const Problem& problem = survey.problem;
  for (Index b = 0; b < survey.sizes.batch; ++b) {
    const bool is_ordinary = problem.frames(b) > 0 && problem.symbols(b) > 0 && std::isfinite(survey.expected_loss(b));
    if (is_ordinary && !has(b)) return true;
  }
  return false;
}

/// The first of the features that all wrong sequences have.
Guess only_where(const Survey& survey, const std::vector<std::pair<PatternId, Feature>>& features) {
  for (const auto& [pattern, has] : features) {
    if (!std::ranges::all_of(survey.bad.all, has) || !has_contrast(survey, has)) continue;
    return match(pattern,
                 fmt::format("{} of {} wrong", survey.bad.all.size(), counted(survey.sizes.batch, "sequence")));
  }
  return {};
}

bool is_batch_size(const std::string& factor) { return factor == "batch_size" || factor == "1/batch_size"; }

}  // namespace

Guess infeasible(const Survey& survey) {
  const Index worst = survey.bad.worst;
  if (!std::ranges::all_of(survey.bad.all, [&](Index b) { return survey.evidence.subject.has_no_path(b); })) return {};
  return match(PatternId::only_no_path,
               fmt::format("sequence {} is infeasible: {}", worst, why_infeasible(survey.problem, worst)));
}

Guess neighbours(const Survey& survey) {
  const auto& passes_alone = survey.evidence.passes_alone;
  if (!passes_alone || !passes_alone(survey.bad.worst)) return {};
  Guess factor = constant_factor(survey);
  if (factor && std::ranges::any_of(factor->pattern.details, is_batch_size)) return factor;
  return match(PatternId::depends_on_batch, fmt::format("sequence {} is right when alone", survey.bad.worst));
}

Guess edge_sequences(const Survey& survey) {
  const Problem& problem = survey.problem;
  const Tensor& scores = problem[spec(problem.op).inputs.front().name];
  return only_where(
      survey,
      {{PatternId::only_no_frames, [&](Index b) { return problem.frames(b) == 0; }},
       {PatternId::only_one_frame, [&](Index b) { return problem.frames(b) == 1 && !survey.is_loss_wrong(); }},
       {PatternId::only_no_symbols, [&](Index b) { return problem.symbols(b) == 0; }},
       {PatternId::only_more_symbols_than_frames, [&](Index b) { return problem.symbols(b) > problem.frames(b); }},
       {PatternId::only_masked_class,
        [&](Index b) { return std::ranges::count(slice_of(scores, b), -HUGE_VAL) > 0; }}});
}

Guess large_problems(const Survey& survey) {
  constexpr Index least_large = 256;
  const Sizes& sizes = survey.sizes;
  const auto& passes_control = survey.evidence.passes_control;
  const bool is_large = std::max({sizes.classes, sizes.symbols, sizes.frames, sizes.batch}) >= least_large;
  if (!is_large || !passes_control || !passes_control()) return {};
  return match(PatternId::only_large_problems, fmt::format("B {}, T {}, U {}, V {}; a small one passes", sizes.batch,
                                                           sizes.frames, sizes.symbols, sizes.classes));
}

Guess common_features(const Survey& survey) {
  const Problem& problem = survey.problem;
  // Equal labels meet only where they share a row.
  const auto repeats_a_label = [&](Index b) {
    std::vector<Index> labels = problem.labels(b);
    std::ranges::sort(labels);
    return !spec(problem.op).lattice.has_row_per_node && std::ranges::adjacent_find(labels) != labels.end();
  };
  const auto is_padded = [&](Index b) {
    return problem.frames(b) < survey.sizes.frames || problem.symbols(b) < survey.sizes.symbols;
  };
  return only_where(
      survey, {{PatternId::only_repeated_label, repeats_a_label}, {PatternId::only_shorter_than_arrays, is_padded}});
}

}  // namespace losscheck::hypotheses
