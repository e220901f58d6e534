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

[[nodiscard]] const std::vector<std::string>& option_names();
/// Refuses an unknown name, or a value of the wrong kind.
void set_option(Options& options, const std::string& name, const Scalar& value);
/// The options that differ from their defaults. `blank` has no default and is left out.
[[nodiscard]] Attributes changed_options(const Options& options);
/// `options` with the option `name` back at its default.
[[nodiscard]] Options without_option(Options options, const std::string& name);

}  // namespace losscheck
