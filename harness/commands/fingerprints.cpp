#include <fmt/format.h>

#include <sstream>

#include "cases/generate/crossed.h"
#include "harness/commands/commands.h"

namespace losscheck {
namespace {

constexpr const char* recorded_fingerprints =
#include "fingerprints.inc"
    ;

struct Fingerprint {
  std::string name;
  std::string hash;
};

/// The pairs of one op share a line. The triples have none: they would add minutes, and no route of the kernels.
std::vector<Fingerprint> take_fingerprints(Candidate& kernels, const Selection& selection) {
  std::vector<Fingerprint> lines;
  for (const Job& job : plan_jobs(selection)) {
    if (job.name.starts_with(triple_family)) continue;
    const Outcome outcome = kernels.run(job.make(), {});
    if (outcome.kind != Outcome::Kind::computed) throw std::runtime_error(job.name + ": " + outcome.message);
    const std::string hash = fingerprint(outcome.outputs);
    const std::string name = job.name.starts_with(pair_family) ? fmt::format("{}/{}", pair_family, spec(job.op).name)
                                                               : job.name + ":" + facts(job.dtype).name;
    if (!lines.empty() && lines.back().name == name)
      lines.back().hash = fingerprint_text(lines.back().hash + hash);
    else
      lines.push_back({name, hash});
  }
  return lines;
}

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
  for (const auto& [name, hash] : take_fingerprints(*kernels, selection)) {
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
