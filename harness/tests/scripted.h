#pragma once

#include <functional>
#include <mutex>

#include "cases/generate/catalogue.h"
#include "harness/candidates/built_in.h"
#include "harness/running/filing.h"

namespace losscheck {

/// One call, with the right answer, for a script to spoil.
struct Scene {
  const Problem& problem;
  const Conditions& conditions;
  Outcome& outcome;
  int number;  ///< Counted from 1.

  void add(const char* output, Index at, double error) const {
    Tensor& tensor = outcome.outputs.at(output);
    tensor.set(at, tensor.get(at) + error);
  }
  void scale(const char* output, double factor) const {
    Tensor& tensor = outcome.outputs.at(output);
    for (Index i = 0; i < tensor.size(); ++i) tensor.set(i, factor * tensor.get(i));
  }
  void fail(Outcome::Kind kind, const std::string& message, const std::string& exception = "") const {
    outcome = {.kind = kind, .message = message, .exception = exception};
  }
};
using Script = std::function<void(const Scene&)>;

/// Someone else's code, as far as the harness can tell: the reference, and then a script.
class Scripted final : public Candidate {
 public:
  explicit Scripted(Script script) : script_(std::move(script)) { traits_.spec = "scripted"; }

  Outcome run(const Problem& problem, const Conditions& conditions) override {
    const std::scoped_lock lock(mutex_);
    Outcome outcome = reference_->run(problem, {});
    script_({problem, conditions, outcome, ++calls});
    return outcome;
  }

  int calls = 0;

 private:
  Script script_;
  std::unique_ptr<Candidate> reference_ = make_reference();
  std::mutex mutex_;
};

inline Problem case_problem(const std::string& name, Dtype dtype = Dtype::float32, std::uint64_t seed = 0) {
  static const std::vector<Case> cases = load_catalogue();
  return generate(match_cases(cases, {name}).front().recipe, seed, dtype);
}

struct Setup {
  std::string case_name = "ragged/ctc";
  std::vector<std::string> checks{};
  std::vector<KnownFailure> known{};
  TrialSettings settings{};
};

/// A trial as a run would record it, but for the reports.
inline TrialRecord try_script(const Script& script, const Setup& setup = {}) {
  Subject subject(case_problem(setup.case_name), true);
  Scripted candidate(script);
  Trial trial(subject, candidate, setup.settings);
  Judgement judgement = judge(trial, {.only = setup.checks});
  judgement.record.origin = {setup.case_name, 0, "scripted", "cpu", "float32", "standard", ""};
  record_findings(judgement.findings, setup.known, judgement.record);
  return judgement.record;
}

inline RunRecord run_of(const std::vector<TrialRecord>& trials) {
  RunRecord run;
  run.complete = true;
  run.trials = trials;
  return run;
}

/// "check/call/pattern" for each finding.
inline std::vector<std::string> outline(const std::vector<Divergence>& findings) {
  std::vector<std::string> lines;
  lines.reserve(findings.size());
  for (const Divergence& found : findings) lines.push_back(found.check + "/" + found.call + "/" + id_of(found.pattern));
  return lines;
}

inline bool has_nan_logits(const Problem& problem) {
  return std::ranges::any_of(problem["logits"].values(), [](double value) { return std::isnan(value); });
}

}  // namespace losscheck
