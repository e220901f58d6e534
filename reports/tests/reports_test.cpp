#include <catch.h>

#include "reports/known.h"
#include "reports/summary.h"
#include "reports/text.h"
#include "reports/version_1.h"

namespace losscheck {
namespace {

TrialRecord trial_of(Verdict verdict, const std::string& name = "case", double cost = 1) {
  TrialRecord trial;
  trial.origin = {name, 0, "mine.so", "cpu", "float32", "standard", ""};
  trial.verdict = verdict;
  trial.checks = {"accuracy"};
  trial.cost = cost;
  if (verdict == Verdict::diverged)
    trial.divergences = {
        {.check = "accuracy", .call = "as_given", .pattern = {PatternId::only_in_padding}, .max_abs_error = 0.5}};
  trial.cut_short = verdict == Verdict::not_run;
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
  CHECK(status_of({Verdict::pass, Verdict::not_run}) == 125);
  CHECK(status_of({Verdict::diverged, Verdict::not_run}) == 1);
  CHECK(status_of({Verdict::known}) == 0);
  CHECK(status_of({}) == 125);
  CHECK(status_of({Verdict::pass}, false) == 125);
}

TEST_CASE("one pattern is one group, with its smallest problem first") {
  RunRecord run;
  run.trials = {trial_of(Verdict::diverged, "large", 9), trial_of(Verdict::diverged, "small", 2),
                trial_of(Verdict::diverged, "other", 1)};
  run.trials[2].divergences[0].pattern = {PatternId::crashes};
  const std::vector<DivergenceGroup> groups = group_divergences(run);
  REQUIRE(groups.size() == 2);
  CHECK(groups[0].heading() == "DIVERGED: mine.so fails accuracy on 2 problems: only in padding");
  CHECK(groups[0].members[0].first->origin.case_name == "small");
}

TEST_CASE("a known failure covers only the failure that it describes") {
  const KnownFailure entry{.reason = "ticket 12",
                           .candidate = "mine.so",
                           .patterns = {{PatternId::only_in_padding}},
                           .scopes = {{.case_name = "ca*", .check = "accuracy", .max_abs_error = 5}}};
  const auto is_covered = [&](void (*change)(Divergence&)) {
    TrialRecord trial = trial_of(Verdict::diverged);
    change(trial.divergences[0]);
    return !known_reason({entry}, trial.origin, trial.divergences[0]).empty();
  };
  CHECK(is_covered([](Divergence&) {}));
  CHECK_FALSE(is_covered([](Divergence& found) { found.kind = FindingKind::crash; }));
  CHECK_FALSE(is_covered([](Divergence& found) { found.pattern = {PatternId::never_written}; }));
  CHECK_FALSE(is_covered([](Divergence& found) { found.max_abs_error = 6; }));

  RunRecord run;
  run.known = {entry};
  run.trials = {trial_of(Verdict::pass, "unrelated")};
  flag_stale_entries(run);
  CHECK(run.errors.empty());
  run.trials.push_back(trial_of(Verdict::pass));
  flag_stale_entries(run);
  CHECK(run.errors.size() == 1);
}

TEST_CASE("a pattern's id is its own, and reads back") {
  std::set<std::string> ids;
  for (int i = 0; i <= static_cast<int>(PatternId::wrong_loss_and_gradient); ++i) {
    const Pattern pattern{static_cast<PatternId>(i), {"1/batch_size", "1024"}};
    CHECK(ids.insert(id_of(pattern)).second);
    CHECK(parse_pattern(id_of(pattern)) == pattern);
  }
}

TEST_CASE("the sentences of version 1 become ids") {
  const auto ids = [](const std::string& sentence) {
    std::string text;
    for (const Pattern& pattern : patterns_of_version_1(sentence)) text += id_of(pattern) + " ";
    return text;
  };
  CHECK(ids("only positions from 1,024 on") == "from_position:1024 ");
  CHECK(ids("off by a constant factor, equal to grad_loss or 1 / the batch size") ==
        "known_factor:grad_loss,1/batch_size ");
  CHECK(ids("only with unaligned arrays") == "only_with_layout:unaligned ");
  CHECK(ids("only sequences with no *") == "only_no_frames only_no_path only_no_symbols ");
  CHECK(ids("no such words") == "undiagnosed ");
}

TEST_CASE("numbers that differ are shown to differ") {
  using Pair = std::pair<std::string, std::string>;
  CHECK(with_digits_that_differ(0, 1.0 / 3) == Pair("0", "0.333333333"));
  CHECK(with_digits_that_differ(8.41611988001, 8.41611988002) == Pair("8.41611988001", "8.41611988002"));
}

TEST_CASE("users' text stays text") {
  CHECK(shell_command({"verify", "it's $HOME", "", "a/b.py:f"}) == R"(verify 'it'\''s $HOME' '' a/b.py:f)");
  CHECK(html_escaped("<b a=\"1\">&") == "&#60;b a=&#34;1&#34;&#62;&#38;");
  CHECK(printable("\x1b[2Jé\xff\n") == "?[2Jé\uFFFD\n");
}

}  // namespace losscheck
