#include "cases/options.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "cases/errors.h"

namespace losscheck {
namespace {

using Field = std::variant<Index Options::*, bool Options::*, double Options::*, Topology Options::*>;

const std::map<std::string, Field>& fields() {
  static const std::map<std::string, Field> table{
      {"blank", &Options::blank},
      {"zero_infinity", &Options::zero_infinity},
      {"normalize", &Options::normalize},
      {"rnnt_type", &Options::rnnt_type},
      {"delay_penalty", &Options::delay_penalty},
      {"fastemit_lambda", &Options::fastemit_lambda},
      {"clamp", &Options::clamp},
      {"lm_only_scale", &Options::lm_only_scale},
      {"am_only_scale", &Options::am_only_scale},
      {"hat", &Options::hat},
      {"range_width", &Options::range_width},
      {"sigma", &Options::sigma},
  };
  return table;
}

constexpr std::array<const char*, 3> topology_names{"regular", "modified", "constrained"};

void assign(double& field, const std::string& name, const Scalar& value) {
  if (std::holds_alternative<std::string>(value)) refuse(name, " is '", to_string(value), "'; expected a number");
  field = std::holds_alternative<Index>(value) ? static_cast<double>(std::get<Index>(value)) : std::get<double>(value);
  if (!std::isfinite(field)) refuse(name, " is ", field, "; expected a finite number");
}

void assign(Index& field, const std::string& name, const Scalar& value) {
  double number = 0;
  assign(number, name, value);
  if (number != std::floor(number) || std::abs(number) > 0x1p53) {
    refuse(name, " is ", to_string(value), "; expected a whole number below 2^53");
  }
  field = static_cast<Index>(number);
}

void assign(bool& field, const std::string& name, const Scalar& value) {
  const std::string text = to_string(value);
  field = text == "1" || text == "true" || text == "True";
  if (!field && text != "0" && text != "false" && text != "False") refuse(name, " is ", text, "; expected 0 or 1");
}

void assign(Topology& field, const std::string& name, const Scalar& value) {
  const auto* found = std::ranges::find(topology_names, to_string(value));
  if (found == topology_names.end()) {
    refuse_unknown(name, to_string(value), {topology_names.begin(), topology_names.end()});
  }
  field = static_cast<Topology>(found - topology_names.begin());
}

Scalar to_scalar(Index value) { return value; }
Scalar to_scalar(double value) { return value; }
Scalar to_scalar(bool value) { return Index{value ? 1 : 0}; }
Scalar to_scalar(Topology value) { return topology_names[static_cast<std::size_t>(value)]; }

Scalar value_of(const Options& options, const Field& field) {
  return std::visit([&](auto member) { return to_scalar(options.*member); }, field);
}

template <typename Number>
bool parse_whole_text(const std::string& text, Number& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size();
}

}  // namespace

std::string to_string(const Scalar& value) {
  if (const auto* text = std::get_if<std::string>(&value)) return *text;
  if (const auto* whole = std::get_if<Index>(&value)) return std::to_string(*whole);
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.begin(), digits.end(), std::get<double>(value)).ptr};
}

Scalar parse_scalar(const std::string& text) {
  if (Index whole = 0; parse_whole_text(text, whole)) return whole;
  if (double real = 0; parse_whole_text(text, real)) return real;
  return text;
}

const std::vector<std::string>& option_names() {
  static const std::vector<std::string> names = [] {
    std::vector<std::string> all;
    for (const auto& entry : fields()) all.push_back(entry.first);
    return all;
  }();
  return names;
}

void set_option(Options& options, const std::string& name, const Scalar& value) {
  if (!fields().contains(name)) refuse_unknown("option", name, option_names());
  std::visit([&](auto member) { assign(options.*member, name, value); }, fields().at(name));
  options.clamp = std::max(options.clamp, 0.0);  // torchaudio and NeMo write "off" as -1.
}

Attributes changed_options(const Options& options) {
  Attributes changed;
  for (const auto& [name, field] : fields()) {
    if (name != "blank" && value_of(options, field) != value_of({}, field)) changed[name] = value_of(options, field);
  }
  return changed;
}

Options without_option(Options options, const std::string& name) {
  set_option(options, name, fields().contains(name) ? value_of({}, fields().at(name)) : Scalar());
  return options;
}

}  // namespace losscheck
