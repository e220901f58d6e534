// verify check: judges outputs that were computed elsewhere.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

#include "cases/errors.h"
#include "cases/transform.h"
#include "harness/candidates/built_in.h"
#include "harness/commands/session.h"
#include "reports/text.h"

namespace losscheck {
namespace {

struct Side {
  std::string path;
  Document document;
  Attributes settings{};  ///< Those that bear on this file.
  Dump dump{};
};

std::vector<Side> read_sides(const std::vector<std::string>& paths, const Attributes& settings) {
  std::vector<Side> sides;
  sides.reserve(paths.size());
  for (const std::string& path : paths) sides.push_back({path, read_document(path)});
  for (Side& side : sides) {
    const Side& other = &side == &sides.front() ? sides.back() : sides.front();
    within(side.path, [&] {
      side.settings = settings_for(side.document, other.document, settings);
      side.dump = stored_answer(side.document, side.settings);
      if (side.dump.outputs.empty())
        refuse("it holds no loss and no gradient to judge; to run its problem, use verify --input");
    });
  }
  return sides;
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

Job job_for(const Side& side, Selection selection) {
  selection.candidates = {side.path};
  std::erase_if(selection.settings, [&](const std::string& setting) {
    return !side.settings.contains(setting.substr(0, setting.find('=')));
  });
  const bool has_budget = is_report(side.document) && side.document.attributes.contains("budget");
  if (has_budget && !selection.tolerance) selection.tolerance = parse_tolerance(side.document.text("budget"));
  if (is_report(side.document)) {
    // Its problem was adapted and its outputs converted before they were stored, so only this still bears on them.
    if (side.document.text("contract").find(id_of(Assumption::float32_math)) != std::string::npos)
      selection.contract.assumptions.insert(Assumption::float32_math);
  }
  Job job = file_job(selection, side.path, side.dump, side.dump.problem.dtype());
  job.input_hash = fingerprint(std::filesystem::path(side.path));
  job.own_data = holds_own_data(side.document);
  job.selector.insert(job.selector.begin(), {"check", side.path});
  return job;
}

/// A dump cannot be asked about another problem, so only the words about its answer make sense.
void require_words_for_dumps(const Contract& contract) {
  for (const Form form : contract.forms) {
    if (form != Form::fastemit_gradient_only && form != Form::always_zero_infinity)
      refuse("--takes ", id_of(form), " does not apply to a dump; say how it was saved with --set");
  }
  for (const Assumption assumption : contract.assumptions) {
    if (assumption != Assumption::float32_math)
      refuse("--assume ", id_of(assumption), " does not apply to a dump, whose problem is fixed");
  }
}

const char* standing(Verdict verdict) {
  if (verdict == Verdict::pass) return "is within rounding";
  return verdict >= Verdict::known ? "is wrong" : "is neither shown right nor shown wrong";
}

/// How far apart the outputs are that both hold in the same form.
std::string distance(const Side& one, const Side& other) {
  Arrays shared;
  std::vector<std::string> names;
  for (const auto& [name, tensor] : one.dump.outputs) {
    if (!other.dump.outputs.contains(name) || other.dump.outputs.at(name).shape() != tensor.shape()) continue;
    shared[name] = tensor;
    names.push_back(name);
  }
  if (shared.empty()) return "They have no output in common.";
  const Spread spread = bit_spread(shared, other.dump.outputs);
  if (spread.count > 0)
    return fmt::format("They differ by up to {:.2g}, in {}.", std::abs(spread.one - spread.other), spread.output);
  if (shared.size() == one.dump.outputs.size() && shared.size() == other.dump.outputs.size())
    return "Their outputs are equal.";
  return fmt::format("They are equal in {}, which is all that both hold.", fmt::join(names, " and "));
}

std::string comparison(const Side& one, const Side& other, Verdict first, Verdict second) {
  if (first >= Verdict::known && second >= Verdict::known) return "Both sides are wrong.";
  if (first == Verdict::pass && second == Verdict::pass) return "Both are within rounding. " + distance(one, other);
  if (second > first) return comparison(other, one, second, first);
  return fmt::format("{} {}; {} {}. {}", one.path, standing(first), other.path, standing(second), distance(one, other));
}

}  // namespace

int check_command(const Arguments& arguments) {
  require_words_for_dumps(arguments.selection.contract);
  Arguments on_host = arguments;
  on_host.selection.inputs = arguments.paths;
  on_host.run.placement.device = "cpu";
  Session session(on_host);
  const std::vector<Side> sides = read_sides(arguments.paths, parse_settings(arguments.selection.settings));
  if (sides.size() == 2 && is_report(sides[0].document) && is_report(sides[1].document)) {
    const std::string differences = printable(environment_differences(sides[0].document, sides[1].document));
    fmt::print("{}\n{}", differences.empty() ? "The environments are the same." : "The environments differ:",
               indented(differences, 2));
  }
  if (sides.size() == 2) require_same_inputs(sides[0], sides[1]);

  std::vector<Job> jobs;
  for (const Side& side : sides) {
    session.add_dump(side.path, make_stored(side.path, side.document.text("device", "unknown"), side.dump));
    jobs.push_back(within(side.path, [&] { return job_for(side, arguments.selection); }));
  }
  session.judge(jobs);
  RunRecord& run = session.record();
  if (sides.size() == 2)
    run.notices.push_back(comparison(sides[0], sides[1], run.trials[0].verdict, run.trials[1].verdict));
  return session.finish();
}

}  // namespace losscheck
