#include <fmt/format.h>

#include <sstream>

#include "harness/commands/commands.h"

namespace losscheck {
namespace {

constexpr const char* recorded_fingerprints =
#include "fingerprints.inc"
    ;

}  // namespace

int fingerprints_command(const Arguments& arguments) {
  Selection selection = arguments.selection;
  selection.seed = 0;
  const auto kernels = make_candidate(parse_candidate("kernels"), resolve_device(arguments.run.placement));
  if (kernels->traits().emulated) print_emulator_notice();

  std::map<std::string, std::string> recorded;
  std::istringstream lines(recorded_fingerprints);
  for (std::string name, hash; lines >> hash >> name;) recorded[name] = hash;

  std::string text;
  int same = 0;
  int different = 0;
  for (const Job& job : plan_jobs(selection)) {
    const Outcome outcome = kernels->run(job.make(), {});
    if (outcome.kind != Outcome::Kind::computed) throw std::runtime_error(job.name + ": " + outcome.message);
    const std::string name = job.name + ":" + facts(job.dtype).name;
    const std::string hash = fingerprint(outcome.outputs);
    text += fmt::format("{} {}\n", hash, name);
    if (hash == recorded[name]) {
      ++same;
      continue;
    }
    ++different;
    if (arguments.output.empty())
      fmt::print("{}: {}, recorded {}\n", name, hash, recorded[name].empty() ? "nothing" : recorded[name]);
  }
  if (!arguments.output.empty()) {
    replace_file(arguments.output, text);
    fmt::print("wrote {}: {} changed, {} as before\n", arguments.output, different, same);
    return 0;
  }
  fmt::print("{}: {} problems give the recorded bits on {}, and {} do not\n", different == 0 ? "PASS" : "FAIL", same,
             kernels->traits().emulated ? "the emulator" : kernels->traits().device, different);
  return different == 0 ? 0 : 1;
}

}  // namespace losscheck
