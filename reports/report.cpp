#include "reports/report.h"

#include <fmt/format.h>

#include <algorithm>

#include "cases/errors.h"
#include "cases/transform.h"
#include "reports/text.h"

namespace losscheck {
namespace {

Document call_document(const Problem& problem, Arrays outputs) {
  for (auto& entry : outputs) {
    if (!is_integer(entry.second.dtype())) entry.second = entry.second.as(Dtype::float64);
  }
  return to_document(problem, outputs);
}

Index stored_bytes(const CallRecord& call) {
  Index bytes = Document{{}, call.problem.inputs, {}}.byte_count();
  for (const auto& entry : call.outputs) bytes += entry.second.size() * 8;
  return bytes;
}

Document errors_document(const OutputErrors& errors, const Shape& shape) {
  Document group;
  group.attributes = {{"max_abs_error", errors.max_abs},         {"max_rel_error", errors.max_rel},
                      {"error_over_budget", errors.over_budget}, {"count_over_budget", errors.count_over},
                      {"count_compared", errors.compared},       {"worst_got", errors.got},
                      {"worst_expected", errors.expected},       {"worst_budget", errors.allowed}};
  const auto index = [&](Index flat) {
    const Shape place = element_count(shape) == 0 ? Shape() : unravel(flat, shape);
    return Tensor::of(Dtype::int64, {std::ssize(place)}, {place.begin(), place.end()});
  };
  group.arrays = {{"max_abs_index", index(errors.max_abs_at)},
                  {"max_rel_index", index(errors.max_rel_at)},
                  {"worst_index", index(errors.worst_at)}};
  return group;
}

Document lattice_document(const Diagnosis& diagnosis) {
  Document lattice;
  lattice.attributes = {{"sequence", diagnosis.sequence},
                        {"view", diagnosis.view},
                        {"frame", diagnosis.frame},
                        {"column", diagnosis.column}};
  for (const auto& [name, view] : diagnosis.views) {
    lattice.groups[name] = {
        {{"columns", view.columns}},
        {{"reference", view.reference}, {"candidate", view.candidate}, {"error_over_budget", view.over_budget}},
        {}};
  }
  return lattice;
}

Document contract_document(const Contract& contract) {
  Document group;
  group.attributes = {
      {"computes", contract.op}, {"takes", to_string(contract.forms)}, {"assume", to_string(contract.assumptions)}};
  for (const auto& [parameter, value] : contract.arguments) group.groups["args"].attributes[parameter] = value;
  return group;
}

/// The problem, outputs and reference, and as much of the rest as fits.
Document arrays_that_fit(const Finding& finding, Index most_bytes) {
  const CallRecord& shown = finding.shown;
  const Index batch = shown.problem.sizes().batch;
  const Index own_bytes = stored_bytes(shown) + Document{{}, finding.reference, {}}.byte_count();
  // A history of one call is the problem itself.
  const std::vector<CallRecord> history = finding.history.size() > 1 ? finding.history : std::vector<CallRecord>();
  Index history_bytes = 0;
  for (const CallRecord& call : history) history_bytes += stored_bytes(call);

  Document report;
  if (own_bytes + history_bytes <= most_bytes) {
    report = call_document(shown.problem, shown.outputs);
    report.groups["reference"].arrays = finding.reference;
    if (!finding.loss_weights.empty())
      report.groups["reduction"].arrays["weights"] = Tensor::of(Dtype::float64, {batch}, finding.loss_weights);
    for (std::size_t i = 0; i < history.size(); ++i) {
      Document& group = report.groups["problems"].groups[std::to_string(i)];
      group = call_document(history[i].problem, history[i].outputs);
      group.attributes["label"] = history[i].label;
    }
  } else if (batch > 0 && own_bytes / batch <= most_bytes && finding.diagnosis.sequence < batch) {
    const std::vector<Index> worst{finding.diagnosis.sequence};
    const Op op = shown.problem.op;
    const auto of_worst = [&](Arrays outputs) {
      if (!finding.loss_weights.empty()) outputs.erase(names::loss);  // A reduced loss belongs to no sequence.
      return select_sequences(op, outputs, worst);
    };
    report = call_document(select_sequences(shown.problem, worst), of_worst(shown.outputs));
    report.groups["reference"].arrays = of_worst(finding.reference);
    report.attributes["truncated"] =
        fmt::format("only sequence {} of {} is kept; indices refer to the whole batch", worst[0], batch);
  } else {
    report.attributes = to_document(shown.problem).attributes;
    report.attributes["truncated"] = "no arrays are kept";
  }

  const Document lattice = lattice_document(finding.diagnosis);
  if (report.byte_count() + lattice.byte_count() <= most_bytes) {
    if (!lattice.groups.empty()) report.groups["lattice"] = lattice;
  } else {
    report.attributes["lattice_left_out"] = "the lattices are past the size limit";
  }
  return report;
}

}  // namespace

Document to_report(const Finding& finding, const ReportHeading& heading, Index most_bytes) {
  Document report = arrays_that_fit(finding, most_bytes);
  const Origin& origin = heading.origin;
  const Diagnosis& diagnosis = finding.diagnosis;
  report.attributes.insert({{"format_version", format_version},
                            {"case", origin.case_name},
                            {"seed", static_cast<Index>(origin.seed)},
                            {"run", finding.run},
                            {"candidate", origin.candidate},
                            {"device", origin.device},
                            {"dtype", origin.dtype},
                            {"budget", origin.budget},
                            {"own_data", Index{heading.own_data ? 1 : 0}},
                            {"check", finding.check},
                            {"call", finding.call},
                            {"kind", id_of(finding.kind)},
                            {"label", finding.shown.label},
                            {"message", finding.message},
                            {"pattern_id", id_of(diagnosis.pattern)},
                            {"pattern", sentence_of(diagnosis.triggers, false, diagnosis.pattern)},
                            {"evidence", diagnosis.evidence},
                            {"stage", diagnosis.stage},
                            {"location", diagnosis.location},
                            {"max_abs_error", largest(finding.errors, &OutputErrors::max_abs)},
                            {"max_rel_error", largest(finding.errors, &OutputErrors::max_rel)},
                            {"runs", Index{heading.replay.runs}},
                            {"reproduce", heading.reproduce}});
  std::vector<std::string> trigger_ids;
  for (const Pattern& trigger : diagnosis.triggers) trigger_ids.push_back(id_of(trigger));
  if (!trigger_ids.empty()) report.attributes["trigger_ids"] = fmt::format("{}", fmt::join(trigger_ids, " "));
  if (!diagnosis.experiment.empty()) report.attributes["experiment"] = diagnosis.experiment;
  if (!heading.promises.empty()) report.attributes["promises"] = heading.promises;
  if (!finding.excuse.empty()) report.attributes["excuse"] = to_string(finding.excuse);
  if (heading.contract != Contract())
    report.attributes["contract"] = printable(shell_command(heading.contract.flags()));
  if (heading.asked != Contract()) report.groups["asked"] = contract_document(heading.asked);
  if (!heading.replay.remark.empty()) report.attributes["replay"] = heading.replay.remark;
  const std::vector<Document>& earlier = heading.replay.earlier_calls;
  for (std::size_t i = 0; i < earlier.size(); ++i) report.groups["earlier"].groups[std::to_string(i)] = earlier[i];
  if (!origin.input_hash.empty()) report.attributes["input_hash"] = origin.input_hash;
  for (const char* name : {"case", "candidate", "message", "pattern", "evidence"})
    report.attributes[name] = printable(report.text(name));

  Document& errors = report.groups["errors"];
  for (const auto& [name, output] : finding.errors)
    errors.groups[name] = errors_document(output, finding.reference.at(name).shape());
  report.groups["environment"].attributes = {heading.environment.begin(), heading.environment.end()};
  report.groups.try_emplace("reference");
  return report;
}

std::filesystem::path write_report(const Document& report, const std::filesystem::path& folder) {
  const auto part = [&](const char* attribute, std::size_t longest) {
    std::string text = report.text(attribute);
    std::ranges::replace_if(
        text, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
    return text.substr(text.size() - std::min(text.size(), longest));
  };
  require_writable(folder);
  const std::string name = fmt::format("{}-{}-{}-seed{}-{}.h5", part("case", 80), part("candidate", 40),
                                       part("dtype", 8), part("seed", 20), part("check", 20));
  return create_file(folder / name, to_hdf5(report));
}

Document read_report(const std::filesystem::path& path) {
  Document report = read_document(path);
  within(path, [&] {
    require_known_version(report);
    if (!is_report(report)) refuse("this is not a report: it names no check or no candidate");
  });
  return report;
}

Replay replay_of(const Document& report) {
  const double runs = report.number("runs", 1);
  if (!(runs >= 1 && runs <= most_runs)) refuse("runs is ", runs, "; expected 1 to ", most_runs);
  Replay replay{.runs = static_cast<int>(runs)};
  const Document& earlier = report.group("earlier");
  for (std::size_t i = 0; i < earlier.groups.size(); ++i)
    replay.earlier_calls.push_back(earlier.group(std::to_string(i)));
  return replay;
}

Contract asked_contract(const Document& report) {
  const Document& group = report.group("asked");
  Contract contract{.forms = parse_ids<Form>(group.text("takes")),
                    .assumptions = parse_ids<Assumption>(group.text("assume")),
                    .op = group.text("computes")};
  for (const auto& [parameter, value] : group.group("args").attributes)
    contract.arguments[parameter] = to_string(value);
  return contract;
}

bool holds_own_data(const Document& document) {
  // Version 1 has no such attribute, and a hash for every problem that came from a file.
  return !is_report(document) || document.number("own_data", document.attributes.contains("input_hash") ? 1 : 0) != 0;
}

Dump stored_answer(const Document& document, Attributes settings) {
  const Arrays& reduction = document.group("reduction").arrays;
  if (!is_report(document) || !reduction.contains("weights")) return to_dump(document, settings, true);
  // Its grad_loss holds the reduction already.
  settings["reduction"] = "sum";
  Dump dump = to_dump(document, settings, true);
  const Tensor& weights = reduction.at("weights");
  if (weights.size() != dump.problem.sizes().batch)
    refuse("reduction/weights has ", weights.size(), " elements; expected one for each sequence");
  if (dump.reduction) dump.reduction = weights.values();
  return dump;
}

const Document& original_problem(const Document& report) {
  const Document& first = report.group("problems").group("0");
  return first.arrays.empty() ? report : first;
}

}  // namespace losscheck
