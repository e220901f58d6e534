#include "harness/workers/parameters.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cases/files/names.h"

namespace losscheck {
namespace {

using nlohmann::json;
using Names = std::vector<std::string>;

/// A parameter that holds what we have under other names.
struct StandIn {
  const char* name;
  Names replaces;
};
const std::vector<StandIn>& stand_ins() {
  static const std::vector<StandIn> table{{"boundary", {names::input_lengths, names::target_lengths}},
                                          {"logit_paddings", {names::input_lengths}},
                                          {"label_paddings", {names::target_lengths}},
                                          {"token_logits", {names::logits}},
                                          {"duration_logits", {}},
                                          {"reduction", {}},
                                          {"op", {}}};
  return table;
}

bool is_input_name(const std::string& name) {
  return std::ranges::any_of(all_ops(), [&](const OpSpec& op) { return op.takes(name); });
}

bool is_option_name(const std::string& name) { return std::ranges::count(option_names(), name) > 0; }

/// Our name for what a parameter of this name gets, if it is anything.
std::optional<std::string> source_named(const std::string& name) {
  if (std::ranges::count(stand_ins(), name, &StandIn::name) > 0) return name;
  std::optional<std::string> standard = standard_name(name);
  return standard && (is_input_name(*standard) || is_option_name(*standard)) ? standard : std::nullopt;
}

std::optional<std::string> source_of(const Parameter& parameter, const Signature& signature, const Contract& contract) {
  const auto given = contract.arguments.find(parameter.name);
  if (given != contract.arguments.end()) return source_named(given->second);
  std::optional<std::string> source = source_named(parameter.name);
  // A parameter that must get something may differ by a letter, as `target` does.
  if (!source && parameter.required) source = source_named(likely_name(parameter.name).value_or(""));
  if (!source || *source == parameter.name) return source;
  const bool has_standard_name_too = std::ranges::count(signature.parameters, *source, &Parameter::name) > 0;
  return has_standard_name_too ? std::nullopt : source;
}

/// A constant as Python or JSON spells it; anything else is a string.
json constant(const std::string& text) {
  static const std::map<std::string, json> python{{"True", true}, {"False", false}, {"None", nullptr}};
  if (python.contains(text)) return python.at(text);
  const json parsed = json::parse(text, nullptr, false);
  return parsed.is_discarded() ? json(text) : parsed;
}

/// k2's [B, 4]: where each sequence's symbols and frames begin, and where they end.
Tensor boundary_of(const Problem& problem) {
  std::vector<double> corners;
  for (Index b = 0; b < problem.sizes().batch; ++b)
    corners.insert(corners.end(),
                   {0, 0, static_cast<double>(problem.symbols(b)), static_cast<double>(problem.frames(b))});
  return Tensor::of(Dtype::int64, {problem.sizes().batch, 4}, corners);
}

/// optax's [B, padded]: 1 past each length, and 0 before.
Tensor padding_flags(const Tensor& lengths, Index padded, Dtype dtype) {
  Tensor flags(dtype, {lengths.size(), padded});
  for (Index b = 0; b < lengths.size(); ++b) {
    const Index length = std::clamp<Index>(lengths.integer(b), 0, padded);
    flags.fill(b * padded + length, padded - length, 1);
  }
  return flags;
}

class Binder {
 public:
  Binder(const Signature& signature, const Contract& contract, const Problem& problem, Arrays& arrays)
      : signature_(signature), contract_(contract), problem_(problem), op_(spec(problem.op)), arrays_(arrays) {}

  json run() {
    list_what_is_due();
    for (const Parameter& parameter : signature_.parameters) bind(parameter);
    for (const auto& [name, value] : contract_.arguments) bind_undeclared(name, value);
    if (signature_.takes_any_name) {
      for (const std::string& name : std::exchange(due_, {})) bound_[name] = *value_of(name, {.name = name});
      if (!has_op_) bound_["op"] = {{"value", op_.name}};
    }
    require_op();
    if (!unfilled_.empty() || !due_.empty()) throw Mismatch{mismatch()};
    return bound_;
  }

 private:
  void list_what_is_due() {
    for (const ArraySpec& array : op_.inputs) {
      const bool is_upstream = !array.gradient_of.empty();
      const bool is_withheld = array.name == names::grad_loss && contract_.takes(Form::no_grad_loss);
      if (!is_upstream || (signature_.takes_upstream && !is_withheld)) due_.push_back(array.name);
    }
    if (op_.is_loss() || contract_.op.empty()) due_.emplace_back("blank");
    for (const auto& option : foreign_options(problem_)) due_.push_back(option.first);
    std::erase_if(due_, [&](const std::string& name) { return contract_.implies(name); });
  }

  /// Nothing if the parameter is to keep its default.
  [[nodiscard]] std::optional<json> option_for(const std::string& name, const Parameter& parameter) const {
    const json value = option_value(problem_.options, name);
    if (name == "blank" || foreign_options(problem_).contains(name)) return value;
    if (name == "clamp" && (parameter.required || std::strtod(parameter.preset.c_str(), nullptr) > 0)) return json(-1);
    // A default that is not ours would switch the option on.
    const json preset = constant(parameter.preset);
    const bool is_own_option = std::ranges::count(op_.options, name) > 0 && name != "clamp";
    const bool differs = is_own_option && !parameter.preset.empty() && preset != value;
    return parameter.required || differs ? std::optional(value) : std::nullopt;
  }

  [[nodiscard]] std::optional<json> stand_in_for(const std::string& name) {
    const Sizes sizes = problem_.sizes();
    if (name == "op") return json{{"value", op_.name}};
    if (name == "reduction") return json{{"value", "none"}};
    if (name == "token_logits" || name == "duration_logits") {
      if (!op_.takes(names::logits)) return std::nullopt;
      const json tokens = {0, sizes.classes};
      const json durations = {sizes.classes, problem_[names::logits].shape().back()};
      return json{{"array", names::logits}, {"classes", name == "token_logits" ? tokens : durations}};
    }
    if (!problem_.has_lengths()) return std::nullopt;
    if (name == "boundary") arrays_[name] = boundary_of(problem_);
    if (name == "logit_paddings")
      arrays_[name] = padding_flags(problem_[names::input_lengths], sizes.frames, problem_.dtype());
    if (name == "label_paddings")
      arrays_[name] = padding_flags(problem_[names::target_lengths], sizes.symbols, problem_.dtype());
    return json{{"array", name}};
  }

  [[nodiscard]] std::optional<json> value_of(const std::string& source, const Parameter& parameter) {
    if (is_option_name(source)) {
      const std::optional<json> value = option_for(source, parameter);
      return value ? std::optional(json{{"value", *value}}) : std::nullopt;
    }
    if (!is_input_name(source)) return stand_in_for(source);
    const bool is_offered = op_.takes(source) && (op_.find(source)->gradient_of.empty() || signature_.takes_upstream);
    if (is_offered)
      return json{{"array", source}, {"as_list", parameter.wants_list && op_.find(source)->has(Axis::durations)}};
    // A function for several ops has parameters that this one has no use for.
    const bool is_for_another_op = contract_.op.empty() || has_parameter_for_op();
    return parameter.required && is_for_another_op ? std::optional(json{{"value", nullptr}}) : std::nullopt;
  }

  [[nodiscard]] bool has_parameter_for_op() const {
    return signature_.takes_any_name || std::ranges::any_of(signature_.parameters, [&](const Parameter& parameter) {
             return source_of(parameter, signature_, contract_) == "op";
           });
  }

  void bind(const Parameter& parameter) {
    const std::optional<std::string> source = source_of(parameter, signature_, contract_);
    if (!source && contract_.arguments.contains(parameter.name)) {
      bound_[parameter.name] = {{"value", constant(contract_.arguments.at(parameter.name))}};
      return;
    }
    const std::optional<json> value = source ? value_of(*source, parameter) : std::nullopt;
    if (!value) {
      if (parameter.required) unfilled_.push_back(parameter.name);
      return;
    }
    bound_[parameter.name] = *value;
    has_op_ |= source == "op";
    std::erase(due_, *source);
    const auto stand_in = std::ranges::find(stand_ins(), *source, &StandIn::name);
    if (stand_in == stand_ins().end()) return;
    for (const std::string& replaced : stand_in->replaces) std::erase(due_, replaced);
  }

  void bind_undeclared(const std::string& name, const std::string& value) {
    if (std::ranges::count(signature_.parameters, name, &Parameter::name) > 0) return;
    if (!signature_.takes_any_name) {
      Names all;
      for (const Parameter& parameter : signature_.parameters) all.push_back(parameter.name);
      throw Mismatch{fmt::format("--arg {}={} names none of its parameters: {}", name, value, fmt::join(all, ", "))};
    }
    bind({.name = name});
  }

  void require_op() const {
    if (has_parameter_for_op() || contract_.op == op_.name) return;
    if (!contract_.op.empty()) throw Mismatch{"it computes " + contract_.op};
    Names ops;
    for (const OpSpec& op : all_ops()) ops.push_back(op.name);
    throw Mismatch{fmt::format("it has no parameter op, so say which it computes: add --op, once, with one of {}",
                               fmt::join(ops, ", "))};
  }

  [[nodiscard]] std::string mismatch() const {
    if (!unfilled_.empty()) {
      // Functions list their parameters in much the same order as we do.
      Names flags;
      for (std::size_t i = 0; i < unfilled_.size(); ++i)
        flags.push_back(fmt::format("--arg {}={}", unfilled_[i], i < due_.size() ? due_[i] : "VALUE"));
      return fmt::format("nothing of {} is named like its {} {}; say what each gets, as in {}", op_.name,
                         unfilled_.size() == 1 ? "parameter" : "parameters", fmt::join(unfilled_, ", "),
                         fmt::join(flags, " "));
    }
    const std::string& name = due_.front();
    std::string lead = "it takes no " + name;
    if (name == "blank") return lead + "; if its blank is fixed, add --takes blank_first or --takes blank_last";
    if (name == names::grad_loss) {
      return lead +
             "; if it returns the gradient of the plain sum, add --takes no_grad_loss; if it works on PyTorch "
             "or JAX arrays, put torch: or jax: before its name (in assert_correct, autograd=True)";
    }
    if (is_option_name(name) || contract_.op.empty()) return lead;
    return fmt::format("{}; if a parameter stands for that, add --arg PARAMETER={}", lead, name);
  }

  const Signature& signature_;
  const Contract& contract_;
  const Problem& problem_;
  const OpSpec& op_;
  Arrays& arrays_;
  Names due_;       ///< What the function must be told, and has no parameter for yet.
  Names unfilled_;  ///< Its required parameters that get nothing.
  bool has_op_ = false;
  json bound_ = json::object();
};

}  // namespace

json option_value(const Options& options, const std::string& name) {
  const OptionSpec& option = find_option(name);
  if (const auto* field = std::get_if<bool Options::*>(&option.field)) return options.**field;
  return std::visit([](const auto& value) { return json(value); }, option.value_in(options));
}

json bind_parameters(const Signature& signature, const Contract& contract, const Problem& problem, Arrays& arrays) {
  return Binder(signature, contract, problem, arrays).run();
}

std::vector<std::string> remarks_on_parameters(const Signature& signature, const Contract& contract) {
  std::vector<std::string> sentences;
  for (const Parameter& parameter : signature.parameters) {
    const std::optional<std::string> source = source_of(parameter, signature, contract);
    const bool is_for_autograd = source == names::grad_loss && !signature.takes_upstream;
    if ((source && !is_for_autograd) || contract.arguments.contains(parameter.name)) continue;
    const std::optional<std::string> meant = source_named(likely_name(parameter.name).value_or(""));
    const bool is_near_miss = meant && *meant != parameter.name;
    sentences.push_back(fmt::format("its parameter {} is never filled{}", parameter.name,
                                    is_near_miss ? "; is it meant to be " + *meant + "?" : ""));
  }
  return sentences;
}

}  // namespace losscheck
