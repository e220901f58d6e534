// What a report must carry to reproduce, for scripted candidates that keep state.
#include <catch.h>

#include "harness/running/replay.h"
#include "harness/tests/scripted.h"

namespace losscheck {
namespace {

/// Gives a script with fresh state, as a new process would have.
using Program = std::function<Script()>;

struct Found {
  Replay replay;
  bool reproduces;
};

/// Judges the cases in turn until one diverges, and then replays that finding on a new candidate.
Found replay_of_first_finding(const Program& program, const std::vector<std::string>& cases) {
  const auto start = [&] { return std::make_unique<Scripted>(program()); };
  ReplayFinder finder(Index{1} << 24U);
  const auto candidate = start();
  for (const std::string& name : cases) {
    Subject subject(case_problem(name), true);
    Trial trial(subject, *candidate, {.tolerance = {}, .start_anew = start, .log = &finder.log});
    const Judgement judgement = judge(trial, {});
    if (judgement.findings.empty()) continue;

    const Finding& finding = judgement.findings.front();
    const Replay replay = finder.find(subject, trial.settings, judgement.record, finding);
    TrialSettings settings{.tolerance = {}, .runs = replay.runs};
    for (const Document& call : replay.earlier_calls) settings.earlier_calls.push_back(to_past_call(call));
    const auto fresh = start();
    Trial again(subject, *fresh, settings);
    return {replay, !judge(again, {.only = {finding.check}}).findings.empty()};
  }
  return {{}, false};
}

}  // namespace

TEST_CASE("a steady fault needs nothing more") {
  const Found found =
      replay_of_first_finding([] { return [](const Scene& scene) { scene.add("loss", 0, 1); }; }, {"tiny/ctc"});
  CHECK(found.reproduces);
  CHECK(found.replay.runs == 1);
  CHECK(found.replay.earlier_calls.empty());
}

TEST_CASE("a fault that comes and goes gets enough runs") {
  const int period = GENERATE(3, 11, 41);
  const Program program = [=] {
    return [=](const Scene& scene) { scene.add("loss", 0, scene.number % period == 0 ? 1 : 0); };
  };
  const Found found = replay_of_first_finding(program, {"tiny/ctc", "ragged/ctc", "uniform/ctc"});
  CHECK(found.reproduces);
}

TEST_CASE("a fault that an earlier problem causes gets just that call") {
  // A workspace that is sized by the first call, for good.
  const Program program = [] {
    return [classes = Index{0}](const Scene& scene) mutable {
      if (classes == 0) classes = scene.problem.sizes().classes;
      if (scene.problem.sizes().classes > classes) scene.add("loss", 0, 1);
    };
  };
  const Found found = replay_of_first_finding(program, {"only_blank/ctc", "ragged/ctc"});
  CHECK(found.reproduces);
  CHECK(found.replay.earlier_calls.size() == 1);
}

TEST_CASE("the log keeps its first call and its latest, and nothing from before a crash") {
  const Problem small = case_problem("uniform/ctc");
  const Problem other = case_problem("only_blank/ctc");
  CallLog log(3 * Document{{}, small.inputs, {}}.byte_count());
  log.add({other, {}}, {});
  for (int call = 0; call < 9; ++call) log.add({small, {}}, {});
  REQUIRE(log.first(10).size() == 3);
  CHECK(log.first(10).front().problem.sizes().classes == 1);
  log.add({small, {}}, {.kind = Outcome::Kind::crash});
  CHECK(log.first(11).empty());
}

}  // namespace losscheck
