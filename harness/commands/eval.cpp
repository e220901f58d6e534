#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cases/errors.h"
#include "cases/transform.h"
#include "harness/candidates/conversion.h"
#include "harness/commands/commands.h"
#include "reports/text.h"

namespace losscheck {

int eval_command(const Arguments& arguments) {
  const Selection& selection = arguments.selection;
  if (selection.candidates.size() > 1 || selection.dtypes.size() > 1)
    refuse("verify eval takes one candidate and one dtype");
  const std::string& path = arguments.paths[0];
  const Document document = read_document(path);
  const Dump dump = within(path, [&] { return to_dump(document, parse_settings(selection.settings)); });
  for (const std::string& note : dump.notes) fmt::print("{}: {}\n", printable(path), printable(note));
  // Widening changes no value, so by default the answer is that of exactly the stored inputs.
  const Problem problem =
      with_dtype(dump.problem, selection.dtypes.empty() ? Dtype::float64 : parse_real_dtype(selection.dtypes[0]));

  const auto candidate =
      make_candidate(parse_candidate(selection.candidates.empty() ? "reference" : selection.candidates[0]),
                     resolve_device(arguments.run.placement));
  const Candidate::Traits& traits = candidate->traits();
  if (traits.emulated) print_emulator_notice();
  Outcome outcome = run_under(candidate->contract_for(problem.op, selection.contract), *candidate, problem, {});
  if (outcome.is_unsupported() || outcome.kind == Outcome::Kind::not_implemented)
    throw CannotTest(traits.spec + " does not support this problem: " + outcome.message);
  if (outcome.kind == Outcome::Kind::cannot_run) throw CannotTest(outcome.message);
  const std::string fault =
      outcome.kind == Outcome::Kind::computed ? shape_fault(problem, outcome.outputs) : outcome.message;
  if (!fault.empty()) {
    fmt::print(stderr, "verify: {} failed: {}\n", traits.spec, printable(fault));
    return 1;
  }

  for (auto& entry : outcome.outputs)
    entry.second = entry.second.as(is_integer(entry.second.dtype()) ? Dtype::int32 : Dtype::float64);
  Document result = to_document(problem, outcome.outputs);
  result.attributes["source"] = printable(fmt::format("losscheck {}: {}, {}, {}", LOSSCHECK_VERSION, traits.spec,
                                                      facts(problem.dtype()).name, traits.device));
  require_writable(std::filesystem::path(arguments.output).parent_path());
  replace_file(arguments.output, to_hdf5(result));

  constexpr std::size_t most_shown = 8;
  if (outcome.outputs.contains(names::loss)) {
    const std::vector<double> losses = outcome.outputs.at(names::loss).values();
    fmt::print("loss: {:.10g}{}\n", fmt::join(std::span(losses).first(std::min(losses.size(), most_shown)), " "),
               losses.size() > most_shown ? " ..." : "");
  }
  fmt::print("wrote {}{}\n", arguments.output, traits.emulated ? " (from the CPU emulator)" : "");
  return 0;
}

}  // namespace losscheck
