#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "cases/tensor.h"

namespace losscheck {

enum class Topology { regular, modified, constrained };

/// docs/losses.md defines each option.
struct Options {
  Index blank = 0;
  bool zero_infinity = false;
  bool normalize = true;
  Topology rnnt_type = Topology::regular;
  double delay_penalty = 0;
  double fastemit_lambda = 0;
  double clamp = 0;
  double lm_only_scale = 0;
  double am_only_scale = 0;
  bool hat = false;
  Index range_width = 0;
  double sigma = 0;
};

/// A file's attribute, or a catalogue's or a command line's setting.
using Scalar = std::variant<Index, double, std::string>;
using Attributes = std::map<std::string, Scalar>;

[[nodiscard]] std::string to_string(const Scalar& value);
/// A whole number if `text` is one, else a real number, else the text.
[[nodiscard]] Scalar parse_scalar(const std::string& text);

/// What holds for a loss unless an option switches it off.
enum class Law {
  not_negative,           ///< The paths' probabilities sum to at most 1.
  zero_row_sums,          ///< Each row of a gradient sums to 0, as that of a softmax does.
  plain_gradient,         ///< A gradient is grad_loss * (n * softmax - c), so it gives the occupancies away.
  independent_sequences,  ///< A sequence's answer depends neither on the rest of its batch nor on the padded sizes.
};

/// One row of the table of options. No option but `blank` may be negative.
struct OptionSpec {
  std::string name;
  std::variant<Index Options::*, bool Options::*, double Options::*, Topology Options::*> field;
  std::vector<Law> switches_off{};
  std::string shared_input{};  ///< An input whose every row, padding included, then bears on every sequence.
  std::vector<Scalar> fuzz_values{};
  double fuzz_chance = 0.25;
  /// What it is set to where it is crossed with other features; `fuzz_values` if empty.
  std::vector<Scalar> crossed_values{};

  [[nodiscard]] Scalar value_in(const Options& options) const;
  [[nodiscard]] bool is_changed_in(const Options& options) const;
};
/// In the order of their names.
[[nodiscard]] const std::vector<OptionSpec>& all_options();
/// Refuses an unknown name.
[[nodiscard]] const OptionSpec& find_option(const std::string& name);

[[nodiscard]] const std::vector<std::string>& option_names();
/// Refuses an unknown name, or a value of the wrong kind.
void set_option(Options& options, const std::string& name, const Scalar& value);
/// The options that differ from their defaults. `blank` has no default and is left out.
[[nodiscard]] Attributes changed_options(const Options& options);
/// `options` with the option `name` back at its default.
[[nodiscard]] Options without_option(Options options, const std::string& name);

}  // namespace losscheck
