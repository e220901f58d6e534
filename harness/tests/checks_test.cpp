// The checks and the verdict on one problem, driven by a scripted candidate.
#include <catch.h>

#include "cases/errors.h"
#include "harness/tests/scripted.h"
#include "reports/summary.h"

namespace losscheck {
namespace {

using Lines = std::vector<std::string>;
using Kind = Outcome::Kind;

void leave_alone(const Scene& /*scene*/) {}

bool is_weighted(const Scene& scene) { return scene.problem.inputs.contains("grad_loss"); }

std::string summary_of(const TrialRecord& trial) {
  std::string text;
  for (const std::string& line : remarks(run_of({trial}), true)) text += line + "\n";
  for (const std::string& line : objections(run_of({trial}))) text += line + "\n";
  return text;
}

}  // namespace

TEST_CASE("a right candidate passes, and the check that it was spared is named") {
  const TrialRecord trial = try_script(leave_alone);
  CHECK(trial.verdict == Verdict::pass);
  CHECK(trial.checks ==
        Lines{"accuracy", "invariants", "repeatability", "batch", "memory", "padding", "layout", "concurrency"});
  CHECK(trial.skipped == std::map<std::string, Skip>{{"bad_input", Skip::only_when_named}});
  CHECK_THAT(summary_of(trial), Catch::Matchers::Contains("same bits: run to run, and batch-invariant"));
}

TEST_CASE("a limit on size is noted, and naming the check lifts it") {
  const Script strides_matter = [](const Scene& scene) {
    if (scene.conditions.layout == Layout::strided) scene.add("loss", 0, 1);
  };
  CHECK(try_script(strides_matter, {.case_name = "frames/ctc/frames=1025"}).skipped.at("layout") == Skip::too_large);
  const TrialRecord named = try_script(strides_matter, {.case_name = "frames/ctc/frames=1025", .checks = {"layout"}});
  CHECK(outline(named.divergences) == Lines{"layout/strided/only_with_layout:strided"});
}

TEST_CASE("a case's effort lifts the limits on size, or keeps to the answer") {
  const auto record_under = [](const CheckChoice& choice) {
    Subject subject(case_problem("frames/ctc/frames=1025"), true);
    Scripted candidate(leave_alone);
    Trial trial(subject, candidate, {});
    return judge(trial, choice).record;
  };
  CHECK(record_under({.effort = Effort::all}).skipped ==
        std::map<std::string, Skip>{{"bad_input", Skip::only_when_named}});
  CHECK(record_under({.effort = Effort::answer}).checks == Lines{"accuracy", "invariants"});
  CHECK(record_under({.only = {"layout"}, .effort = Effort::answer}).checks == Lines{"layout"});
}

TEST_CASE("in a crossed case the flaw spoils one sequence, and the others have a path") {
  for (const Case& entry : match_cases(load_catalogue(), {"every_pair"})) {
    const Recipe& recipe = entry.recipe;
    if (!spec(recipe.op).is_loss() || recipe.sizes.symbols > 4) continue;
    CAPTURE(entry.name);
    const Subject subject(generate(recipe, 0, entry.dtypes.front()), false);
    for (Index b = 0; b < recipe.sizes.batch; ++b) {
      if (subject.problem.frames(b) == 0) continue;
      CAPTURE(b);
      const Flaw flaw = b == 1 ? recipe.flaw : Flaw::none;
      const bool is_due_nan = flaw == Flaw::nan || flaw == Flaw::stray_nan || flaw == Flaw::inf;
      const double loss = subject.expected().at("loss").get(b);
      CHECK(std::isnan(loss) == is_due_nan);
      if (is_due_nan) continue;
      CHECK(subject.has_no_path(b) == (flaw != Flaw::none));
      // No path needs a finite mask.
      if (flaw == Flaw::none) CHECK(std::abs(loss) < 1e6);
    }
  }
}

TEST_CASE("a gradient that is missing from any call is no pass") {
  const TrialRecord trial = try_script([](const Scene& scene) {
    if (is_weighted(scene)) scene.outcome.outputs.erase("grad");
  });
  CHECK(trial.verdict == Verdict::inconclusive);
  CHECK(run_of({try_script(leave_alone), trial}).exit_status() == 125);
}

TEST_CASE("what a library does not implement is an error, if some plain problem runs") {
  const auto past = [](Index frames) {
    return try_script([=](const Scene& scene) {
      if (scene.problem.sizes().frames > frames) scene.fail(Kind::not_implemented, "no kernel", "NotImplementedError");
    });
  };
  CHECK(outline(past(2).divergences) == Lines{"accuracy/as_given/error_on_valid_input"});
  CHECK(past(2).skipped.at("padding") == Skip::no_answer);
  CHECK(past(0).verdict == Verdict::unsupported);
}

TEST_CASE("a candidate's own refusal of a call is named") {
  const TrialRecord trial = try_script([](const Scene& scene) {
    if (is_weighted(scene)) scene.fail(Kind::refused, "no weights yet");
  });
  CHECK(trial.verdict == Verdict::pass);
  CHECK_THAT(summary_of(trial), Catch::Matchers::Contains("in the call weighted: no weights yet"));
}

TEST_CASE("the measured error decides a pass, however wide the budget") {
  const auto verdict_at = [](double factor) {
    return try_script([=](const Scene& scene) { scene.scale("grad", factor); },
                      {.case_name = "drift/ctc", .checks = {"accuracy"}});
  };
  CHECK(verdict_at(1).verdict == Verdict::pass);
  CHECK(verdict_at(0.99).verdict == Verdict::pass);  // No element reaches 1.
  CHECK(verdict_at(0.95).verdict == Verdict::inconclusive);
  CHECK_THAT(verdict_at(0.95).note, Catch::Matchers::Contains("% of its row's weight"));
}

TEST_CASE("a fixed tolerance, or a run without accuracy, passes no large error either") {
  const Script halved = [](const Scene& scene) { scene.scale("grad", 0.5); };
  CHECK(try_script(halved, {.settings = {.tolerance = {Tolerance::Kind::fixed, 10, 0}}}).verdict ==
        Verdict::inconclusive);
  CHECK(try_script(halved, {.checks = {"invariants"}}).verdict == Verdict::inconclusive);
}

TEST_CASE("a gradient outside its range is a fault on a user's data only") {
  const auto trial_on = [](bool own_data) {
    return try_script([](const Scene& scene) { scene.scale("grad", 3.2); },
                      {.case_name = "drift/ctc", .settings = {.tolerance = {}, .own_data = own_data}});
  };
  CHECK(trial_on(false).verdict == Verdict::inconclusive);
  CHECK(outline(trial_on(true).divergences) == Lines{"invariants/as_given/impossible_gradient"});
}

TEST_CASE("layout accepts only an error that names an argument") {
  const auto verdict_after = [](const std::string& message) {
    const Script refuses = [&](const Scene& scene) {
      if (scene.conditions.layout == Layout::strided) scene.fail(Kind::error, message);
    };
    return try_script(refuses, {.checks = {"layout"}}).verdict;
  };
  CHECK(verdict_after("RuntimeError: logits must be contiguous") == Verdict::pass);
  CHECK(verdict_after("AssertionError: 'act_lens' is strided") == Verdict::pass);
  CHECK(verdict_after("IndexError: list index out of range") == Verdict::diverged);
  CHECK(verdict_after("invalid stream handle") == Verdict::diverged);
  CHECK(verdict_after("bad input\nTraceback: f(logits)") == Verdict::diverged);
}

TEST_CASE("a fault that every call repeats is one finding") {
  const TrialRecord trial = try_script([](const Scene& scene) { scene.scale("grad", 1.5); },
                                       {.checks = {"accuracy", "invariants", "batch", "memory", "padding", "layout"}});
  CHECK(outline(trial.divergences) == Lines{"accuracy/as_given/constant_factor"});
  CHECK(trial.further.empty());
}

TEST_CASE("a second fault is found behind the first") {
  const TrialRecord trial = try_script(
      [](const Scene& scene) {
        scene.scale("grad", 1.5);
        if (scene.conditions.poison == huge_poison) scene.add("loss", 0, 1);
      },
      {.checks = {"accuracy", "memory"}});
  CHECK(outline(trial.further) == Lines{"memory/huge_memory/depends_on_memory"});
}

TEST_CASE("a finding outlives a failure of the machine") {
  const Script script = [](const Scene& scene) {
    if (scene.number > 1) throw std::bad_alloc();
    scene.add("loss", 0, 1);
  };
  const TrialRecord trial = try_script(script);
  CHECK(trial.verdict == Verdict::diverged);
  CHECK(trial.cut_short);
}

TEST_CASE("a finding outlives a failure of its diagnosis, and the checks go on") {
  const TrialRecord trial = try_script([](const Scene& scene) {
    if (scene.conditions.stages) throw CannotTest("no worker");
    scene.add("loss", 0, 1);
  });
  CHECK(outline(trial.divergences) == Lines{"accuracy/as_given/undiagnosed"});
  CHECK(trial.checks.back() == "concurrency");
}

TEST_CASE("code that does not import is not run, and fails nothing") {
  const TrialRecord trial = try_script([](const Scene& scene) { scene.fail(Kind::cannot_run, "ImportError: x"); });
  CHECK(trial.verdict == Verdict::not_run);
  CHECK(run_of({trial, try_script(leave_alone)}).exit_status() == 125);
}

TEST_CASE("more runs repeat any check") {
  const std::string check =
      GENERATE("accuracy", "invariants", "repeatability", "batch", "memory", "padding", "layout", "concurrency");
  const Script late = [](const Scene& scene) {
    if (scene.number > 12) scene.outcome.outputs.at("loss").set(0, -5);
  };
  CHECK(try_script(late, {.checks = {check}}).verdict == Verdict::pass);
  CHECK(try_script(late, {.checks = {check}, .settings = {.tolerance = {}, .runs = 20}}).verdict == Verdict::diverged);
}

TEST_CASE("the summary claims nothing that a finding contradicts") {
  const TrialRecord by_batch = try_script([](const Scene& scene) {
    if (scene.problem.sizes().batch == 1) scene.add("loss", 0, 1);
  });
  CHECK(outline(by_batch.divergences) == Lines{"batch/alone/depends_on_batch"});
  CHECK_THAT(summary_of(by_batch), !Catch::Matchers::Contains("batch-invariant"));

  const TrialRecord by_chance = try_script([](const Scene& scene) {
    if (scene.number == 2) scene.add("loss", 0, 1);
  });
  CHECK(outline(by_chance.divergences) == Lines{"accuracy/weighted/intermittent"});
  CHECK_THAT(summary_of(by_chance), Catch::Matchers::Contains("neither run to run"));
}

}  // namespace losscheck
