// Known failures, from a scripted candidate's findings to the verdict on its next version.
#include <catch.h>

#include <filesystem>

#include "cases/transform.h"
#include "harness/tests/scripted.h"
#include "reports/known.h"

namespace losscheck {
namespace {

using Known = std::vector<KnownFailure>;

/// Through a file, as users keep them.
Known renewed(const Known& earlier, const std::vector<TrialRecord>& trials, const std::string& reason = "accepted") {
  const Known entries = renew_known_failures(earlier, run_of(trials), reason);
  const std::filesystem::path file =
      create_file(std::filesystem::temp_directory_path() / "known.toml", to_toml(entries));
  Known read = read_known_failures(file);
  std::filesystem::remove(file);
  return read;
}

/// The verdict on `fault` and `news` together, once `fault` has been accepted.
Verdict verdict_with(const Script& fault, const Script& news, const std::string& case_name = "ragged/ctc") {
  const Known known = renewed({}, {try_script(fault, {.case_name = case_name})});
  REQUIRE(try_script(fault, {.case_name = case_name, .known = known}).verdict == Verdict::known);
  const Script both = [&](const Scene& scene) {
    fault(scene);
    news(scene);
  };
  return try_script(both, {.case_name = case_name, .known = known}).verdict;
}

void fill_padding(const Scene& scene, double value) {
  for_each_padding(scene.problem, *spec(Op::ctc).find("grad"),
                   [&](Index first, Index count) { scene.outcome.outputs.at("grad").fill(first, count, value); });
}

void dirty_padding(const Scene& scene) { fill_padding(scene, 1e-3); }

void nan_at_masks(const Scene& scene) {
  for (Index i = 0; i < scene.problem["logits"].size(); ++i) {
    if (scene.problem["logits"].get(i) == -HUGE_VAL) scene.add("grad", i, std::nan(""));
  }
}

}  // namespace

TEST_CASE("a known failure of the plain call hides no other call or check") {
  const Script news = GENERATE(
      Script([](const Scene& scene) { scene.add("grad", 0, scene.problem.inputs.contains("grad_loss") ? 1e-3 : 0); }),
      Script([](const Scene& scene) { scene.scale("loss", 1 + 0x1p-23 * (scene.number % 3)); }),
      Script([](const Scene& scene) { scene.add("loss", 0, scene.conditions.poison != 0 ? 1e-3 : 0); }),
      Script([](const Scene& scene) { scene.add("grad", 0, scene.conditions.side_stream ? 1e-3 : 0); }),
      Script([](const Scene& scene) { fill_padding(scene, 1); }),
      Script([](const Scene& scene) { fill_padding(scene, std::nan("")); }));
  CHECK(verdict_with(dirty_padding, news) == Verdict::diverged);
}

TEST_CASE("a known failure of one call hides no later call of its check") {
  const Script reads_nan = [](const Scene& scene) {
    if (has_nan_logits(scene.problem)) fill_padding(scene, std::nan(""));
  };
  const Script reads_huge = [](const Scene& scene) {
    if (std::ranges::max(scene.problem["logits"].values()) > 1e30) fill_padding(scene, std::nan(""));
  };
  CHECK(verdict_with(reads_nan, reads_huge) == Verdict::diverged);
}

TEST_CASE("a known NaN accepts no finite error, no other output and no other place") {
  const Script news = GENERATE(Script([](const Scene& scene) { scene.scale("grad", -1); }),
                               Script([](const Scene& scene) { scene.scale("loss", 2); }),
                               Script([](const Scene& scene) { scene.scale("grad", std::nan("")); }));
  CHECK(verdict_with(nan_at_masks, news, "masked/ctc") == Verdict::diverged);
}

TEST_CASE("a known exception accepts no other type") {
  const auto raising = [](const char* type, const char* message) {
    return Script([=](const Scene& scene) { scene.fail(Outcome::Kind::error, message, type); });
  };
  CHECK(verdict_with(raising("ValueError", "one"), raising("ValueError", "reworded")) == Verdict::known);
  CHECK(verdict_with(raising("ValueError", "one"), raising("RuntimeError", "one")) == Verdict::diverged);
}

TEST_CASE("a known failure does not make up for checks that could not run") {
  const Known known = renewed({}, {try_script(dirty_padding)});
  const Script runs_out = [](const Scene& scene) {
    if (scene.conditions.poison != 0) throw std::bad_alloc();
    dirty_padding(scene);
  };
  CHECK(run_of({try_script(runs_out, {.known = known})}).exit_status() == 125);
}

TEST_CASE("one cause is one entry, and only what was tested leaves it") {
  const auto on = [](const char* name, const Script& script, const Known& known = {}) {
    return try_script(script, {.case_name = name, .known = known});
  };
  const Script mended = [](const Scene& /*scene*/) {};
  const Known both = renewed({}, {on("ragged/ctc", dirty_padding), on("tiny/ctc", dirty_padding)}, "first");
  REQUIRE(both.size() == 1);

  const Known again = renewed(both, {on("tiny/ctc", dirty_padding, both)}, "second");
  CHECK(to_toml(again) == to_toml(both));

  RunRecord run = run_of({on("tiny/ctc", mended, both)});
  run.known = both;
  flag_stale_entries(run);
  REQUIRE(run.errors.size() == 1);
  CHECK_THAT(run.errors[0], Catch::Matchers::Contains("tiny/ctc") && !Catch::Matchers::Contains("ragged"));

  const Known rest = renewed(both, run.trials);
  CHECK(on("ragged/ctc", dirty_padding, rest).verdict == Verdict::known);
  CHECK(on("tiny/ctc", dirty_padding, rest).verdict == Verdict::diverged);

  run.trials[0].origin.seed = 1;
  CHECK(to_toml(renewed(both, run.trials)) == to_toml(both));
}

}  // namespace losscheck
