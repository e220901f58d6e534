#include "harness/running/excuse.h"

#include "cases/generate/recipe.h"
#include "cases/transform.h"
#include "harness/running/judge.h"

namespace losscheck {
namespace {

/// False if the assumption could make no difference to the call that went wrong.
bool bears_on(Assumption assumption, const Finding& finding) {
  const Problem& problem = finding.shown.problem;
  const auto loss = finding.reference.find(names::loss);
  switch (assumption) {
    case Assumption::finite_padding: return has_non_finite(problem, Region::padding);
    case Assumption::tight_padding: return has_spare_padding(problem);
    case Assumption::feasible:
      return loss != finding.reference.end() && std::ranges::count(loss->second.values(), HUGE_VAL) > 0;
    case Assumption::finite_logits: return has_non_finite(problem, Region::sequences);
    case Assumption::contiguous: return finding.check == "layout" && !is_contiguous(parse_id<Layout>(finding.call));
    case Assumption::single_thread: return finding.call == threads_call;
    case Assumption::float32_math: return problem.dtype() == Dtype::float64;
    case Assumption::unordered_sums: return finding.kind == FindingKind::different_bits;
  }
  return false;
}

/// The subsets of `values` that have `size` members.
std::vector<Forms> subsets_of(std::span<const Form> values, std::size_t size) {
  if (size == 0) return {Forms()};
  std::vector<Forms> all;
  for (std::size_t i = 0; i < values.size(); ++i) {
    for (Forms rest : subsets_of(values.subspan(i + 1), size - 1)) {
      rest.insert(values[i]);
      all.push_back(rest);
    }
  }
  return all;
}

}  // namespace

Assumptions find_excuse(Subject& subject, Candidate& candidate, TrialSettings settings, const Finding& finding) {
  const bool cannot_be_repeated = finding.kind == FindingKind::timeout ||
                                  finding.kind == FindingKind::accepted_bad_input ||
                                  finding.diagnosis.pattern.id == PatternId::intermittent;
  if (cannot_be_repeated || candidate.traits().stored) return {};
  settings.runs = 1;
  settings.fresh_process = finding.call == fresh_process_call;
  settings.earlier_calls.clear();
  const auto goes_under = [&](const Assumptions& more) {
    TrialSettings eased = settings;
    eased.contract = settings.contract.with({.assumptions = more});
    Trial trial(subject, candidate, eased);
    const Judgement judgement = judge(trial, {.only = {finding.check}}, false);
    // An assumption may put another call in its place, as zeros in the padding for NaN.
    const auto is_in_same_call = [&](const Finding& other) {
      const bool is_its_stand_in = other.run == finding.run && !judgement.record.calls.contains(finding.call);
      return other.call == finding.call || other.run == 0 || is_its_stand_in;
    };
    return !judgement.record.cut_short && std::ranges::none_of(judgement.findings, is_in_same_call);
  };

  Assumptions possible;
  for (const Assumption assumption : all_values<Assumption>()) {
    if (!settings.contract.assumes(assumption) && bears_on(assumption, finding)) possible.insert(assumption);
  }
  if (possible.empty() || !goes_under(possible)) return {};
  // The first assumptions are the narrowest, so the last are given up first.
  Assumptions needed = possible;
  for (auto assumption = possible.rbegin(); assumption != possible.rend(); ++assumption) {
    Assumptions fewer = needed;
    fewer.erase(*assumption);
    // A race need not come back, so a pass without these two shows nothing.
    const bool is_about_a_race = *assumption == Assumption::single_thread || *assumption == Assumption::unordered_sums;
    if (!is_about_a_race && goes_under(fewer)) needed = fewer;
  }
  return needed;
}

Forms find_missing_forms(Candidate& candidate, const Contract& contract, Op op, Dtype dtype) {
  constexpr std::size_t most_forms = 4;
  constexpr int most_crashes = 3;
  std::vector<Form> choices{Form::log_probs,        Form::time_major,  Form::flat_targets, Form::int64,
                            Form::relative_lengths, Form::blank_first, Form::blank_last};
  if (candidate.traits().device != "cpu") choices.push_back(Form::host_lengths);
  std::erase_if(choices, [&](Form form) { return contract.takes(form); });

  // Every axis has its own size, and the blank is neither first nor last.
  Recipe recipe;
  recipe.op = op;
  recipe.options.blank = 3;
  recipe.sizes = {.batch = 3, .frames = 9, .symbols = 4, .classes = 7, .width = 3};
  recipe.given = {{names::input_lengths, Tensor::of(Dtype::int32, {3}, {8, 9, 6})},
                  {names::target_lengths, Tensor::of(Dtype::int32, {3}, {2, 4, 3})}};
  Subject subject(generate(recipe, 0, dtype), true);

  int crashes = 0;
  for (std::size_t size = 0; size <= most_forms; ++size) {
    for (const Forms& more : subsets_of(choices, size)) {
      const Contract tried = contract.with({.forms = more});
      if (tried.takes(Form::blank_first) && tried.takes(Form::blank_last)) continue;
      Trial trial(subject, candidate,
                  {.tolerance = tolerance_for(candidate, {}, tried, std::nullopt), .contract = tried});
      if (judge(trial, {.only = {"accuracy"}}, false).record.verdict == Verdict::pass) return more;
      const Outcome::Kind kind =
          trial.flagged.empty() ? Outcome::Kind::computed : trial.flagged.front().call.outcome.kind;
      if (kind == Outcome::Kind::timeout) return {};
      if (kind == Outcome::Kind::crash && ++crashes == most_crashes) return {};
    }
  }
  return {};
}

}  // namespace losscheck
