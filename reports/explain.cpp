#include <fmt/format.h>
#include <fmt/ranges.h>

#include "reports/text.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "reports/report.h"

namespace losscheck {
namespace {

std::string line(const std::string& label, const std::string& text) {
  return text.empty() ? "" : fmt::format("{:<10} {}\n", label + ":", text);
}

std::string error_lines(const std::string& name, const Document& errors) {
  if (!errors.arrays.contains("worst_index")) return "";
  const auto [got, expected] = with_digits_that_differ(errors.number("worst_got"), errors.number("worst_expected"));
  return fmt::format(
      "{}[{}] is {}, and should be {} (budget {:.2g})\n  {} of {} over budget; max abs error {:.5g}, max rel "
      "error {:.5g}\n",
      name, fmt::join(errors.arrays.at("worst_index").values(), ", "), got, expected, errors.number("worst_budget"),
      errors.text("count_over_budget"), errors.text("count_compared"), errors.number("max_abs_error"),
      errors.number("max_rel_error"));
}

std::string option_list(const Document& report) {
  std::string text;
  for (const std::string& name : option_names()) {
    if (report.attributes.contains(name)) text += fmt::format(", {} {}", name, report.text(name));
  }
  return text;
}

std::string python_values(const Tensor& tensor, std::size_t axis, Index& next) {
  if (axis == tensor.shape().size()) {
    const double value = tensor.get(next++);
    if (std::isnan(value)) return "np.nan";
    if (std::isinf(value)) return value > 0 ? "np.inf" : "-np.inf";
    return tensor.dtype() == Dtype::float32 ? fmt::format("{}", static_cast<float>(value)) : fmt::format("{}", value);
  }
  std::vector<std::string> parts(tensor.shape()[axis]);
  for (std::string& part : parts) part = python_values(tensor, axis + 1, next);
  return fmt::format("[{}]", fmt::join(parts, ", "));
}

/// Empty if it would be too long.
std::string python_array(const Tensor& tensor, const std::string& dtype) {
  constexpr Index most_values = 200;
  const std::vector<double> values = tensor.values();
  const std::string shape = to_string(tensor.shape());
  Index next = 0;
  if (values.empty() || (values.size() > 8 && std::ranges::count(values, values[0]) == std::ssize(values))) {
    const std::string value = values.empty() ? "0" : python_values(tensor, tensor.shape().size(), next);
    return fmt::format("np.full({}, {}, np.{})", shape, value, dtype);
  }
  return tensor.size() > most_values ? "" : fmt::format("np.array({}, np.{})", python_values(tensor, 0, next), dtype);
}

}  // namespace

std::vector<std::string> wrong_outputs(const Document& report) {
  std::vector<std::string> names;
  for (const ArraySpec& array : spec(parse_op(report.text("op"))).outputs) {
    if (report.group("errors").group(array.name).number("count_over_budget") > 0) names.push_back(array.name);
  }
  return names;
}

std::string explain(const Document& report) {
  std::string text = report.text("message").empty() ? "" : report.text("message") + "\n";
  for (const std::string& name : wrong_outputs(report)) text += error_lines(name, report.group("errors").group(name));
  const std::string excuse = report.attributes.contains("excuse") ? "--assume " + report.text("excuse") : "";
  return text + line("evidence", report.text("evidence")) + line("tried", report.text("experiment")) +
         line("where", report.text("location")) + line("excuse", excuse) + line("replay", report.text("replay")) +
         line("truncated", report.text("truncated"));
}

std::string explain_fully(const Document& report) {
  std::string text = fmt::format("{} fails {}: {}\n\n{}\n", report.text("candidate"), report.text("check"),
                                 report.text("pattern"), explain(report));
  text += line("case", fmt::format("{}, {}, seed {}, on {}", report.text("case"), report.text("dtype"),
                                   report.text("seed"), report.text("device")));
  text += line("problem", report.text("op") + option_list(report));
  for (const auto& [name, tensor] : report.arrays) {
    constexpr Index most_shown = 8;
    const bool is_short = tensor.shape().size() == 1 && tensor.size() <= most_shown;
    text +=
        fmt::format("  {:<16} {}\n", name,
                    is_short ? fmt::format("= [{:.7g}]", fmt::join(tensor.values(), ", ")) : to_string(tensor.shape()));
  }
  const Document& calls = report.group("problems");
  for (std::size_t i = 0; i < calls.groups.size(); ++i)
    text += line(fmt::format("call {}", i), calls.group(std::to_string(i)).text("label"));
  text += line("contract", report.text("contract")) + line("budget", report.text("budget")) +
          line("reproduce", report.text("reproduce")) + "environment:\n";
  for (const auto& [name, value] : report.group("environment").attributes)
    text += fmt::format("  {:<16} {}\n", name, to_string(value));
  return text;
}

std::string environment_differences(const Document& one, const Document& other) {
  std::set<std::string> names;
  for (const Document* report : {&one, &other}) {
    for (const auto& entry : report->group("environment").attributes) names.insert(entry.first);
  }
  std::string text;
  const auto compare = [&](const std::string& name, const Document& left, const Document& right) {
    if (left.text(name) != right.text(name))
      text += fmt::format("{:<16} {}  |  {}\n", name, left.text(name, "(none)"), right.text(name, "(none)"));
  };
  for (const char* name : {"candidate", "device"}) compare(name, one, other);
  for (const std::string& name : names) compare(name, one.group("environment"), other.group("environment"));
  return text;
}

std::string python_snippet(const Document& report) {
  const OpSpec& op = spec(parse_op(report.text("op")));
  std::string text = fmt::format("import numpy as np\n\nproblem = dict(\n    op=\"{}\",\n", op.name);
  for (const std::string& name : option_names()) {
    if (!report.attributes.contains(name)) continue;
    const char* quote = std::holds_alternative<std::string>(report.attributes.at(name)) ? "\"" : "";
    text += fmt::format("    {0}={2}{1}{2},\n", name, report.text(name), quote);
  }
  for (const ArraySpec& array : op.inputs) {
    if (!report.arrays.contains(array.name)) continue;
    const Tensor& tensor = report.arrays.at(array.name);
    const std::string code =
        python_array(tensor, tensor.dtype() == Dtype::bfloat16 ? "float32" : facts(tensor.dtype()).name);
    if (code.empty()) return "";
    text += fmt::format("    {}={},\n", array.name, code);
  }
  text += ")\n";
  for (const auto& [name, tensor] : report.group("reference").arrays) {
    const std::string code = python_array(tensor, facts(tensor.dtype()).name);
    const bool is_main = op.find(name) != nullptr && !op.find(name)->optional;
    if (is_main && !code.empty()) text += fmt::format("expected_{} = {}\n", name, code);
  }
  return text;
}

}  // namespace losscheck
