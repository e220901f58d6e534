#include <catch.h>

#include "reports/known.h"
#include "reports/summary.h"
#include "reports/text.h"

namespace losscheck {
namespace {

TrialRecord trial_of(Verdict verdict, const std::string& name = "case", double cost = 1) {
  TrialRecord trial;
  trial.origin = {name, 0, "mine.so", "cpu", "float32", "standard", ""};
  trial.verdict = verdict;
  trial.checks = {"accuracy"};
  trial.cost = cost;
  if (verdict == Verdict::diverged)
    trial.divergences = {{"accuracy", "wrong_value", "only in padding", "gradient", "", "", "", 0.5, ""}};
  return trial;
}

int status_of(const std::vector<Verdict>& verdicts, bool complete = true) {
  RunRecord run;
  run.complete = complete;
  for (const Verdict verdict : verdicts) run.trials.push_back(trial_of(verdict));
  return run.exit_status();
}

}  // namespace

TEST_CASE("a run passes only if it finished, something passed and nothing diverged") {
  CHECK(status_of({Verdict::pass, Verdict::inconclusive, Verdict::unsupported}) == 0);
  CHECK(status_of({Verdict::pass, Verdict::diverged}) == 1);
  CHECK(status_of({Verdict::inconclusive, Verdict::unsupported, Verdict::not_run}) == 125);
  CHECK(status_of({}) == 125);
  CHECK(status_of({Verdict::pass}, false) == 125);
}

TEST_CASE("one pattern is one group, with its smallest problem first") {
  RunRecord run;
  run.trials = {trial_of(Verdict::diverged, "large", 9), trial_of(Verdict::diverged, "small", 2),
                trial_of(Verdict::diverged, "other", 1)};
  run.trials[2].divergences[0].pattern = "crashes";
  const std::vector<DivergenceGroup> groups = group_divergences(run);
  REQUIRE(groups.size() == 2);
  CHECK(groups[0].heading() == "DIVERGED: mine.so fails accuracy on 2 problems: only in padding");
  CHECK(groups[0].members[0].first->origin.case_name == "small");
}

TEST_CASE("a known failure covers only the failure that it describes") {
  const KnownFailure entry{"ticket 12", "mine.so", "ca*", "", "accuracy", "wrong_value", "only in padding", 5};
  const auto verdict_after = [&](void (*change)(Divergence&)) {
    TrialRecord trial = trial_of(Verdict::diverged);
    change(trial.divergences[0]);
    apply_known_failures({entry}, trial);
    return trial.verdict;
  };
  CHECK(verdict_after([](Divergence&) {}) == Verdict::known);
  CHECK(verdict_after([](Divergence& found) { found.kind = "crash"; }) == Verdict::diverged);
  CHECK(verdict_after([](Divergence& found) { found.pattern = "never written"; }) == Verdict::diverged);
  CHECK(verdict_after([](Divergence& found) { found.max_abs_error = 6; }) == Verdict::diverged);

  RunRecord run;
  run.known = {entry};
  run.trials = {trial_of(Verdict::pass, "unrelated")};
  flag_stale_entries(run);
  CHECK(run.errors.empty());
  run.trials.push_back(trial_of(Verdict::pass));
  flag_stale_entries(run);
  CHECK(run.errors.size() == 1);
}

TEST_CASE("numbers that differ are shown to differ") {
  using Pair = std::pair<std::string, std::string>;
  CHECK(told_apart(0, 1.0 / 3) == Pair("0", "0.333333333"));
  CHECK(told_apart(8.41611988001, 8.41611988002) == Pair("8.41611988001", "8.41611988002"));
}

TEST_CASE("users' text stays text") {
  CHECK(shell_command({"verify", "it's $HOME", "", "a/b.py:f"}) == R"(verify 'it'\''s $HOME' '' a/b.py:f)");
  CHECK(html_escaped("<b a=\"1\">&") == "&#60;b a=&#34;1&#34;&#62;&#38;");
  CHECK(printable("\x1b[2Jé\xff\n") == "?[2Jé\uFFFD\n");
}

}  // namespace losscheck
