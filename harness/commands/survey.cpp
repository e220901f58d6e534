// verify survey: which of the installed libraries can be trusted, and where.
#include <fmt/format.h>

#include "harness/commands/commands.h"
#include "harness/running/environment.h"
#include "reports/library_table.h"
#include "reports/summary.h"
#include "reports/text.h"

namespace losscheck {
namespace {

constexpr const char* last_resort = "use another implementation, such as losscheck.torch";

struct Situation {
  std::string title;
  std::string case_name;
  std::vector<std::string> checks;
  std::string workaround;
  /// What the workaround amounts to. If this was not seen to excuse a fault, the workaround would not help.
  std::optional<Assumption> cure{};
  int runs = 1;
};

const std::vector<Situation>& situations() {
  static const std::vector<Situation> table{
      {.title = "ordinary",
       .case_name = "survey/ordinary",
       .checks = {"accuracy", "invariants"},
       .workaround = last_resort},
      {.title = "empty target",
       .case_name = "survey/empty_target",
       .checks = {"accuracy"},
       .workaround = "leave out the sequences that have no labels"},
      {.title = "infeasible",
       .case_name = "survey/infeasible",
       .checks = {"accuracy"},
       .workaround = "leave out the sequences that are too short for their labels",
       .cure = Assumption::feasible},
      {.title = "masked",
       .case_name = "survey/masked",
       .checks = {"accuracy"},
       .workaround = "mask with -1e4 in place of -inf",
       .cure = Assumption::finite_logits},
      {.title = "NaN padding",
       .case_name = "survey/ordinary",
       .checks = {"padding"},
       .workaround = "set the padding to 0 before the loss",
       .cure = Assumption::finite_padding},
      {.title = "half precision",
       .case_name = "survey/half",
       .checks = {"accuracy"},
       .workaround = "cast the logits to float32 before the loss"},
      {.title = "long",
       .case_name = "survey/long",
       .checks = {"accuracy"},
       .workaround = "cut long recordings into pieces, or use losscheck.torch"},
      {.title = "same bits",
       .case_name = "survey/repeats",
       .checks = {"repeatability"},
       .workaround = last_resort,
       .runs = 3},
  };
  return table;
}

std::string workaround_for(const Divergence& found, const Situation& situation) {
  return !situation.cure || found.excuse.contains(*situation.cure) ? situation.workaround : last_resort;
}

LibraryTable::Cell cell_of(const TrialRecord& trial, const Situation& situation, const Job& job,
                           const Placement& placement) {
  if (trial.verdict == Verdict::unsupported) return {};
  if (trial.verdict == Verdict::pass) return {.grade = Grade::right};
  if (trial.verdict == Verdict::diverged) {
    const Divergence& found = trial.divergences.front();
    return {.grade = Grade::wrong,
            .finding = fmt::format("{}: {}", sentence_of(found.triggers, false, found.pattern), gist_of(found.details)),
            .workaround = workaround_for(found, situation),
            .reproduce = found.reproduce};
  }
  std::vector<std::string> command{"verify"};
  std::ranges::copy(job.selector, std::back_inserter(command));
  std::ranges::copy(judging_arguments(trial.origin, situation.checks.front(), 1, placement),
                    std::back_inserter(command));
  const bool was_run = trial.verdict == Verdict::inconclusive;
  return {.grade = was_run ? Grade::imprecise : Grade::not_run,
          .finding = trial.note,
          .workaround = was_run ? situation.workaround : "mend the installation",
          .reproduce = shell_command(command)};
}

/// Throws CannotTest if the library is missing or broken.
std::vector<LibraryTable::Row> survey_library(const std::string& name, const Selection& asked,
                                              const RunOptions& options) {
  RunRecord record;
  Runner runner(options, record);
  // It is never started anew: an import can take longer than all of its problems.
  runner.add_candidate(name, make_candidate(parse_candidate(name), options.placement), nullptr);

  std::map<Op, LibraryTable::Row> rows;
  for (std::size_t column = 0; column < situations().size(); ++column) {
    const Situation& situation = situations()[column];
    Selection selection = asked;
    selection.cases = {situation.case_name};
    selection.candidates = {name};
    selection.checks.only = situation.checks;
    selection.runs = situation.runs;
    selection.ops.clear();
    std::vector<Job> jobs = plan_jobs(selection);
    std::erase_if(jobs, [&](const Job& job) { return !asked.takes(job.op); });
    record.trials.clear();
    Table progress(0, 0, Table::Rows::none);
    runner.run(jobs, progress);
    progress.close();
    for (std::size_t i = 0; i < jobs.size(); ++i) {
      const TrialRecord& trial = record.trials[i];
      const LibraryTable::Cell cell = cell_of(trial, situation, jobs[i], options.placement);
      if (cell.grade == Grade::not_taken) continue;
      LibraryTable::Row& row = rows[jobs[i].op];
      row.library = name;
      row.version = record.environment["library_version"];
      row.op = trial.op;
      row.contract = shell_command(Contract{.forms = trial.takes, .assumptions = trial.assumes}.flags());
      row.cells.resize(situations().size());
      if (cell.grade <= row.cells[column].grade) continue;
      row.cells[column] = cell;
      // No care with the inputs helps a loss that gets ordinary ones wrong.
      if (row.cells.front().grade == Grade::wrong) row.cells[column].workaround = last_resort;
    }
  }
  if (rows.empty()) throw CannotTest("it takes none of the problems");
  std::vector<LibraryTable::Row> in_order;
  in_order.reserve(rows.size());
  for (const auto& entry : rows) in_order.push_back(entry.second);
  return in_order;
}

std::vector<std::string> libraries_to_survey(const std::vector<std::string>& asked) {
  if (!asked.empty()) return asked;
  std::vector<std::string> all;
  for (const Library& library : libraries()) all.push_back(library.name);
  return all;
}

/// The first line says what is missing, and the last what was raised.
std::string reason_in(const std::string& message) {
  const std::size_t end = message.find_last_not_of(" \n");
  const std::size_t start = message.rfind('\n', end);
  if (start == std::string::npos) return message;
  const std::size_t first = message.find_first_not_of(" \n", start);
  return first_line(message) + " " + message.substr(first, end + 1 - first);
}

}  // namespace

int survey_command(const Arguments& arguments) {
  require_report_folder(arguments.run.out);
  for (const std::filesystem::path path : {arguments.json, arguments.markdown, arguments.html}) {
    if (!path.empty()) require_writable(path.parent_path());
  }
  RunOptions options = arguments.run;
  options.placement = resolve_device(options.placement);
  LibraryTable table{.device = options.placement.device,
                     .environment = host_environment(),
                     .situations = {},
                     .rows = {},
                     .untested = {}};
  for (const Situation& situation : situations()) table.situations.push_back(situation.title);

  for (const std::string& name : libraries_to_survey(arguments.selection.candidates)) {
    try {
      const auto library = std::ranges::find(libraries(), name, &Library::name);
      if (library != libraries().end() && library->needs_gpu && table.device == "cpu")
        throw CannotTest("it needs a GPU");
      std::ranges::move(survey_library(name, arguments.selection, options), std::back_inserter(table.rows));
    } catch (const CannotTest& error) {
      table.untested[name] = reason_in(error.what());
    }
  }

  fmt::print("{}", to_text(table));
  if (!arguments.json.empty()) replace_file(arguments.json, to_json(table));
  if (!arguments.markdown.empty()) replace_file(arguments.markdown, to_markdown(table));
  if (!arguments.html.empty()) replace_file(arguments.html, to_html(table));
  return table.rows.empty() ? 125 : 0;
}

}  // namespace losscheck
