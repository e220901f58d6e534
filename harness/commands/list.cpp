#include <fmt/format.h>
#include <fmt/ranges.h>

#include <utility>

#include "cases/errors.h"
#include "cases/generate/crossed.h"
#include "cases/generate/factors.h"
#include "harness/candidates/built_in.h"
#include "harness/commands/commands.h"
#include "harness/running/environment.h"
#include "reports/text.h"

namespace losscheck {
namespace {

void list_cases(const Selection& selection) {
  constexpr std::array suites{"quick", "full", "stress"};
  const std::vector<Case> all = load_catalogue(selection.catalogues);
  const bool with_variants = !selection.cases.empty();
  fmt::print("Cases (--case; to see a case's variants, verify list cases --case NAME)\n");
  std::string family;
  for (const Case& entry : with_variants ? match_cases(all, selection.cases) : all) {
    if (std::exchange(family, entry.family) != entry.family) {
      fmt::print("  {:<26} {:<7} {}\n", printable(family), suites[static_cast<std::size_t>(entry.suite)],
                 printable(entry.why));
    }
    if (with_variants) fmt::print("    {}\n", printable(entry.name));
  }
}

void list_coverage(const OpSpec& op) {
  fmt::print("{}\n", op.name);
  for (const Factor& factor : factors_of(op)) {
    std::vector<std::string> words;
    words.reserve(factor.levels.size());
    for (const Level& level : factor.levels) words.push_back(level.word);
    fmt::print("  {:<12} {}\n", factor.name, fmt::join(words, " "));
  }
  std::vector<std::string> switches;
  for (const Level& level : switches_of(op)) switches.push_back(level.word);
  fmt::print("  {:<12} {}\n", "switches", fmt::join(switches, " "));
  const Coverage pairs = pair_coverage(op);
  const Coverage triples = triple_coverage(op);
  fmt::print("  {:<12} {} of {} pairs, in {} problems\n", "quick", pairs.met, pairs.due, pairs.problems);
  fmt::print("  {:<12} {} of {} triples, in {} problems\n", "full", triples.met, triples.due, triples.problems);
}

void print_entries(const Environment& entries, int indent) {
  for (const auto& [name, value] : entries)
    fmt::print("{:{}}{:<{}} {}\n", "", indent, name, 22 - indent, printable(value));
}

}  // namespace

int list_command(const Arguments& arguments) {
  const auto wanted = [&](const char* what) { return arguments.paths.empty() || arguments.paths[0] == what; };
  if (!arguments.paths.empty() && wanted("coverage")) {
    fmt::print("Features that meet in --case every_pair and every_triple, with no switch on but those among them\n");
    for (const OpSpec& op : all_ops()) list_coverage(op);
  }
  if (wanted("cases")) list_cases(arguments.selection);
  if (wanted("checks")) {
    fmt::print("Checks (--check)\n");
    for (const Check& check : all_checks()) fmt::print("  {:<26} {}\n", check.name, check.description);
    fmt::print("Promises (--promise): {}\n", to_string(all_promises()));
  }
  if (wanted("contracts")) {
    fmt::print("Forms (--takes)\n");
    for (const Form form : all_values<Form>()) fmt::print("  {:<26} {}\n", id_of(form), meaning_of(form));
    fmt::print("Assumptions (--assume)\n");
    for (const Assumption one : all_values<Assumption>()) fmt::print("  {:<26} {}\n", id_of(one), meaning_of(one));
  }
  if (wanted("candidates")) {
    fmt::print("Candidates (--candidate)\n");
    for (const auto& [spec, description] : candidate_list()) fmt::print("  {:<26} {}\n", spec, description);
  }
  return 0;
}

int env_command(const Arguments& /*arguments*/) {
  print_entries(host_environment(), 0);
  const int gpus = kernels::gpu_count();
  print_entries({{"gpus", std::to_string(gpus)}}, 0);
  for (int index = 0; index < gpus; ++index) {
    fmt::print("cuda:{}\n", index);
    try {
      print_entries(open_device(fmt::format("cuda:{}", index))->properties(), 2);
    } catch (const CannotTest& error) {
      print_entries({{"error", error.what()}}, 2);
    }
  }
  return 0;
}

}  // namespace losscheck
