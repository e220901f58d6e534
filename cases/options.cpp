#include "cases/options.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "cases/array_names.h"
#include "cases/errors.h"

namespace losscheck {
namespace {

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

const std::vector<OptionSpec>& all_options() {
  using enum Law;
  static const std::vector<OptionSpec> table{
      {.name = "am_only_scale",
       .field = &Options::am_only_scale,
       .switches_off = {independent_sequences},
       .shared_input = names::lm,
       .fuzz_values = {0.1, 0.5},
       .crossed_values = {0.2}},
      {.name = "blank", .field = &Options::blank},
      {.name = "clamp",
       .field = &Options::clamp,
       .switches_off = {zero_row_sums, plain_gradient},
       .fuzz_values = {0.01, 0.4},
       .crossed_values = {0.05}},
      {.name = "delay_penalty",
       .field = &Options::delay_penalty,
       .switches_off = {not_negative},
       .fuzz_values = {0.001, 0.05, 1.5},
       .crossed_values = {0.05}},
      {.name = "fastemit_lambda",
       .field = &Options::fastemit_lambda,
       .switches_off = {plain_gradient},
       .fuzz_values = {0.001, 0.5},
       .crossed_values = {0.3}},
      {.name = "hat",
       .field = &Options::hat,
       .switches_off = {zero_row_sums, plain_gradient},
       .fuzz_values = {Index{1}}},
      {.name = "lm_only_scale",
       .field = &Options::lm_only_scale,
       .fuzz_values = {0.1, 0.25, 0.5},
       .crossed_values = {0.25}},
      {.name = "normalize",
       .field = &Options::normalize,
       .switches_off = {not_negative, zero_row_sums, plain_gradient},
       .fuzz_values = {Index{0}}},
      {.name = "range_width",
       .field = &Options::range_width,
       .fuzz_values = {Index{1}, Index{2}, Index{3}, Index{5}, Index{40}},
       .crossed_values = {Index{3}}},
      {.name = "rnnt_type",
       .field = &Options::rnnt_type,
       .fuzz_values = {"modified", "constrained"},
       .fuzz_chance = 0.6},
      {.name = "sigma", .field = &Options::sigma, .fuzz_values = {0.02, 1.0}, .crossed_values = {0.05}},
      {.name = "zero_infinity", .field = &Options::zero_infinity, .fuzz_values = {Index{1}}},
  };
  return table;
}

Scalar OptionSpec::value_in(const Options& options) const {
  return std::visit([&](auto member) { return to_scalar(options.*member); }, field);
}

bool OptionSpec::is_changed_in(const Options& options) const {
  return std::visit([&](auto member) { return options.*member != Options().*member; }, field);
}

const OptionSpec& find_option(const std::string& name) {
  const auto found = std::ranges::find(all_options(), name, &OptionSpec::name);
  if (found == all_options().end()) refuse_unknown("option", name, option_names());
  return *found;
}

const std::vector<std::string>& option_names() {
  static const std::vector<std::string> names = [] {
    std::vector<std::string> all;
    for (const OptionSpec& option : all_options()) all.push_back(option.name);
    return all;
  }();
  return names;
}

void set_option(Options& options, const std::string& name, const Scalar& value) {
  std::visit([&](auto member) { assign(options.*member, name, value); }, find_option(name).field);
  options.clamp = std::max(options.clamp, 0.0);  // torchaudio and NeMo write "off" as -1.
}

Attributes changed_options(const Options& options) {
  Attributes changed;
  for (const OptionSpec& option : all_options()) {
    if (option.name != "blank" && option.is_changed_in(options)) changed[option.name] = option.value_in(options);
  }
  return changed;
}

Options without_option(Options options, const std::string& name) {
  set_option(options, name, find_option(name).value_in({}));
  return options;
}

}  // namespace losscheck
