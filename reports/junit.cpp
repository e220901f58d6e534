#include <fmt/format.h>

#include <pugixml.hpp>
#include <sstream>

#include "reports/summary.h"
#include "reports/text.h"

namespace losscheck {
namespace {

void set(pugi::xml_node node, const char* name, const std::string& value) {
  node.append_attribute(name) = printable(value).c_str();
}

pugi::xml_node add_case(pugi::xml_node suite, const std::string& group, const std::string& name, double seconds) {
  const pugi::xml_node test = suite.append_child("testcase");
  set(test, "classname", group);
  set(test, "name", name);
  set(test, "time", fmt::format("{:.3f}", seconds));
  return test;
}

void add_trial(pugi::xml_node suite, const TrialRecord& trial) {
  pugi::xml_node test =
      add_case(suite, trial.origin.candidate + " on " + trial.origin.device, trial_name(trial.origin), trial.seconds);
  if (trial.verdict == Verdict::pass) return;
  const bool failed = trial.verdict == Verdict::diverged;
  std::string message = to_string(trial.verdict) + (trial.note.empty() ? "" : ": " + trial.note);
  std::string details;
  for (const Divergence& divergence : trial.divergences) {
    message += fmt::format(
        "; {}: {}", divergence.check,
        divergence.is_known() ? divergence.known_reason : sentence_of(divergence.triggers, false, divergence.pattern));
    details += describe(divergence);
  }
  const pugi::xml_node result = test.append_child(failed ? "failure" : "skipped");
  set(result, "message", message);
  result.text() = printable(details).c_str();
}

}  // namespace

std::string to_junit(const RunRecord& run) {
  pugi::xml_document document;
  pugi::xml_node suite = document.append_child("testsuites").append_child("testsuite");
  set(suite, "name", "losscheck");
  for (const TrialRecord& trial : run.trials) add_trial(suite, trial);
  for (const std::string& error : run.errors)
    set(add_case(suite, "losscheck", error, 0).append_child("failure"), "message", error);
  if (!run.complete || run.exit_status() == 125) {
    const pugi::xml_node error = add_case(suite, "losscheck", "run", 0).append_child("error");
    set(error, "message", closing_line(run));
    if (run.complete) error.text() = printable(listed(run.shortfalls())).c_str();
  }
  std::string lines;
  for (const auto& part : {opening_lines(run), remarks(run, true), objections(run)}) {
    for (const std::string& remark : part) lines += remark + "\n";
  }
  suite.append_child("system-out").text() = printable(lines).c_str();

  const auto count = [&](const char* path) { return std::to_string(suite.select_nodes(path).size()); };
  set(suite, "tests", count("testcase"));
  set(suite, "failures", count("testcase/failure"));
  set(suite, "errors", count("testcase/error"));
  set(suite, "skipped", count("testcase/skipped"));
  std::ostringstream text;
  document.save(text, " ");
  return text.str();
}

}  // namespace losscheck
