// verify check: judges outputs that were computed elsewhere.
#include <fmt/format.h>

#include <cmath>

#include "cases/errors.h"
#include "cases/transform.h"
#include "harness/commands/commands.h"
#include "harness/diagnosis/diagnosis.h"
#include "harness/running/environment.h"
#include "reports/text.h"

namespace losscheck {
namespace {

struct Side {
  std::string path;
  Document document;
  Dump dump;
};

Side read_side(const std::string& path, const Attributes& settings) {
  Side side{path, read_document(path), {}};
  side.dump = within(path, [&] { return to_dump(side.document, settings, true); });
  if (side.dump.outputs.empty())
    refuse(path, ": it holds no loss and no gradient to judge; to run its problem, use verify --input");
  for (const std::string& note : side.dump.notes) fmt::print("{}: {}\n", printable(path), note);
  return side;
}

/// Padding may differ. So may the dtype, if the values are the same.
void require_same_inputs(const Side& one, const Side& other) {
  const std::string lead = one.path + " and " + other.path + " do not have the same inputs: ";
  const auto settings = [](const Side& side) {
    Attributes all = to_document(side.dump.problem).attributes;
    all.erase("dtype");
    all.erase("normalize");  // The two may state one gradient in different conventions; each is judged by its own.
    return Document{all, {}, {}};
  };
  for (const Document& some : {settings(one), settings(other)}) {
    for (const auto& entry : some.attributes) {
      const std::string left = settings(one).text(entry.first, "unset");
      const std::string right = settings(other).text(entry.first, "unset");
      if (left != right) refuse(lead, entry.first, " is ", left, " in one and ", right, " in the other");
    }
  }
  const Problem left = with_padding_values(with_grad_loss(one.dump.problem), 0, 0);
  const Problem right = with_padding_values(with_grad_loss(other.dump.problem), 0, 0);
  // Lengths come first, since they decide what is padding.
  for (auto array = spec(left.op).inputs.rbegin(); array != spec(left.op).inputs.rend(); ++array) {
    const std::string& name = array->name;
    if (left[name].shape() != right[name].shape())
      refuse(lead, name, " has shape ", to_string(left[name].shape()), " in one and ", to_string(right[name].shape()),
             " in the other");
    const Dtype shared = array->role == Role::weights ? Dtype::float32 : Dtype::float64;
    const Spread spread = bit_spread({{name, left[name].as(shared)}}, {{name, right[name].as(shared)}});
    if (spread.count == 0) continue;
    refuse(lead, name, to_string(unravel(spread.at, left[name].shape())), " is ", spread.one, " in one and ",
           spread.other, " in the other (", counted(spread.count, "element"),
           " in all). The difference starts before the loss");
  }
}

/// A loss that was summed or averaged: the same sum of the reference's losses, and of their budgets.
std::pair<Tensor, Tensor> reduced_loss(Subject& subject, const Tolerance& tolerance, const std::vector<double>& weights,
                                       Dtype stored) {
  const auto rounding =
      static_cast<double>(weights.size() + 2) * facts(working_dtype(subject.problem.dtype())).unit_roundoff;
  double expected = 0;
  double allowed = 0;
  for (Index b = 0; b < std::ssize(weights); ++b) {
    const double term = weights[b] * subject.expected().at("loss").get(b);
    expected += term;
    allowed += weights[b] * subject.budget(tolerance).allowed.at("loss").get(b) +
               (rounding + facts(stored).unit_roundoff) * std::abs(term);
  }
  return {Tensor::of(Dtype::float64, {}, {expected}),
          Tensor::of(Dtype::float64, {}, {std::isfinite(expected) ? allowed : 0})};
}

TrialRecord judge_side(const Side& side, const Arguments& arguments) {
  const Tolerance tolerance = arguments.selection.tolerance.value_or(
      parse_tolerance(is_report(side.document) ? side.document.text("budget", "standard") : "standard"));
  Subject subject(side.dump.problem, true);
  Arrays outputs = side.dump.outputs;
  if (side.dump.reduction) outputs.erase("loss");
  Finding finding{"wrong_value",
                  "",
                  {"as stored", subject.problem, outputs},
                  0,
                  {},
                  subject.expected(),
                  compare(subject, outputs, tolerance, true),
                  {}};
  if (diverges(finding.errors))
    finding.diagnosis = diagnose({subject, tolerance, tolerate_conventions(subject.problem, outputs)});
  if (side.dump.reduction) {
    const Tensor got = side.dump.outputs.at("loss").reshaped({});
    const auto [expected, allowed] = reduced_loss(subject, tolerance, *side.dump.reduction, got.dtype());
    finding.errors["loss"] = compare(got, expected, allowed, HUGE_VAL);
    finding.reference["loss"] = expected;
    finding.shown.outputs["loss"] = got;
  }
  std::erase_if(finding.reference, [&](const auto& entry) { return !finding.errors.contains(entry.first); });

  TrialRecord record;
  record.origin = {side.path,
                   0,
                   side.path,
                   side.document.text("device", "unknown"),
                   facts(subject.problem.dtype()).name,
                   to_string(tolerance),
                   fingerprint(std::filesystem::path(side.path))};
  record.checks = {"accuracy"};
  note_errors(record, finding.errors);
  const Arrays& stored = side.dump.outputs;
  if (stored.contains("loss") && stored.at("loss").size() > 0) record.loss = stored.at("loss").get(0);
  if (!diverges(finding.errors)) {
    const bool only_loss = stored.size() == 1 && stored.contains("loss");
    record.note = only_loss ? "" : subject.budget(tolerance).inconclusive;
    record.verdict = record.note.empty() ? Verdict::pass : Verdict::inconclusive;
    if (only_loss) fmt::print("{}: it holds no gradient, so only the loss is judged\n", printable(side.path));
    return record;
  }
  if (finding.diagnosis.pattern.empty()) finding.diagnosis.pattern = pattern_of_kind(finding);
  std::vector<std::string> command{"verify", "check", side.path};
  for (const std::string& setting : arguments.selection.settings) command.insert(command.end(), {"--set", setting});
  std::ranges::copy(tolerance_arguments(arguments.selection.tolerance), std::back_inserter(command));
  record.verdict = Verdict::diverged;
  record.divergences = {
      file_report(finding, {record.origin, "accuracy", shell_command(command), host_environment()}, arguments.run)};
  return record;
}

std::string comparison(const Side& one, const Side& other, const RunRecord& run) {
  const bool first_wrong = run.trials[0].verdict == Verdict::diverged;
  const bool second_wrong = run.trials[1].verdict == Verdict::diverged;
  if (first_wrong && second_wrong) return "Both sides are wrong.";
  if (first_wrong || second_wrong)
    return fmt::format("{} is wrong; {} is within rounding.", (first_wrong ? one : other).path,
                       (first_wrong ? other : one).path);
  const Spread spread = bit_spread(one.dump.outputs, other.dump.outputs);
  return spread.count == 0 ? "Both are within rounding, and their outputs are equal."
                           : fmt::format("Both are within rounding. They differ by up to {:.2g}, in {}.",
                                         std::abs(spread.one - spread.other), spread.output);
}

}  // namespace

int check_command(const Arguments& arguments) {
  for (const std::string& output : {arguments.json, arguments.junit, arguments.markdown})
    require_distinct(output, arguments.paths);
  require_report_folder(arguments.run.out);
  RunRecord run;
  write_results(arguments, run);
  std::vector<Side> sides;
  std::size_t width = 0;
  for (const std::string& path : arguments.paths) {
    sides.push_back(read_side(path, parse_settings(arguments.selection.settings)));
    width = std::max(width, path.size());
  }
  if (sides.size() == 2 && is_report(sides[0].document) && is_report(sides[1].document)) {
    const std::string differences = printable(environment_differences(sides[0].document, sides[1].document));
    fmt::print("{}\n{}", differences.empty() ? "The environments are the same." : "The environments differ:",
               indented(differences, 2));
  }
  if (sides.size() == 2) require_same_inputs(sides[0], sides[1]);

  Table table(width, 0, false);
  for (const Side& side : sides) table.add(run.trials.emplace_back(judge_side(side, arguments)));
  if (sides.size() == 2) run.notices.push_back(comparison(sides[0], sides[1], run));
  run.complete = true;
  run.environment = host_environment();
  write_results(arguments, run);
  table.finish(run);
  return run.exit_status();
}

}  // namespace losscheck
