#include "cases/files/names.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "cases/errors.h"
#include "cases/files/boundary.h"
#include "cases/options.h"

namespace losscheck {
namespace {

const std::map<std::string, std::vector<std::string>>& other_names() {
  static const std::map<std::string, std::vector<std::string>> names{
      {names::logits, {"log_probs", "logprobs", "acts", "activations", "emissions"}},
      {names::targets, {"labels", "symbols"}},
      {names::input_lengths,
       {"logit_lengths", "logits_lengths", "act_lens", "frame_lengths", "input_lens", "logit_lens", "frame_lens",
        "frames_lengths", "output_length"}},
      {names::target_lengths, {"label_lengths", "labels_lengths", "label_lens", "target_lens"}},
      {names::grad_loss, {"grad_output"}},
      {names::loss, {"losses", "costs", "nll"}},
      {names::grad,
       {"grads", "gradient", "gradients", "grad_logits", "logits_grad", "grad_log_probs", "log_probs_grad"}},
      {"blank", {"blank_id", "blank_index", "blank_label", "termination_symbol", "blank_token_id", "mask_index"}},
      {"hat", {"use_hat_loss"}},
      {"normalize", {"fused_log_softmax"}},
  };
  return names;
}

struct Vocabulary {
  std::map<std::string, std::string> standard_names;
  std::vector<std::string> names;
  std::set<std::string> words;

  void add(const std::string& standard) {
    for (const std::string& name : names_of(standard)) {
      standard_names[name] = standard;
      names.push_back(name);
      for (const std::string& word : words_of(name)) words.insert(word);
    }
  }
};

const Vocabulary& vocabulary() {
  static const Vocabulary known = [] {
    Vocabulary all;
    for (const std::string& name : array_names()) all.add(name);
    for (const std::string& name : setting_names()) all.add(name);
    return all;
  }();
  return known;
}

}  // namespace

std::vector<std::string> names_of(const std::string& standard) {
  std::vector<std::string> names{standard};
  if (const auto others = other_names().find(standard); others != other_names().end())
    names.insert(names.end(), others->second.begin(), others->second.end());
  return names;
}

const std::vector<std::string>& setting_names() {
  static const std::vector<std::string> names = [] {
    std::vector<std::string> all = option_names();
    all.insert(all.end(), {"op", "layout", "reduction", "dtype", "length_unit"});
    return all;
  }();
  return names;
}

const std::vector<std::string>& array_names() {
  static const std::vector<std::string> names = [] {
    std::set<std::string> all{Boundary::standard_name};
    for (const OpSpec& op : all_ops()) {
      for (const ArraySpec& array : op.inputs) all.insert(array.name);
      for (const ArraySpec& array : op.outputs) {
        if (array.role != Role::stage) all.insert(array.name);
      }
    }
    return std::vector(all.begin(), all.end());
  }();
  return names;
}

bool is_array_name(const std::string& name) { return std::ranges::count(array_names(), name) > 0; }

std::optional<std::string> standard_name(const std::string& name) {
  const auto found = vocabulary().standard_names.find(name);
  if (found == vocabulary().standard_names.end()) return std::nullopt;
  return found->second;
}

std::optional<std::string> likely_name(const std::string& name) {
  return standard_name(near_miss(name, vocabulary().names).value_or(name));
}

bool is_known_word(const std::string& word) { return vocabulary().words.contains(word); }

std::string in_lower_case(std::string text) {
  for (char& letter : text) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text;
}

Op op_named(const std::string& name) {
  const auto letters = [](const std::string& text) { return fmt::format("{}", fmt::join(words_of(text), "")); };
  for (const OpSpec& op : all_ops()) {
    if (letters(op.name) == letters(name)) return op.op;
  }
  return parse_op(name);
}

Dtype dtype_named(const std::string& name) {
  static const std::map<std::string, Dtype> spellings{
      {"float16", Dtype::float16}, {"fp16", Dtype::float16},    {"half", Dtype::float16}, {"bfloat16", Dtype::bfloat16},
      {"bf16", Dtype::bfloat16},   {"float32", Dtype::float32}, {"fp32", Dtype::float32}, {"float64", Dtype::float64},
      {"fp64", Dtype::float64},    {"double", Dtype::float64}};
  const std::vector<std::string> words = words_of(in_lower_case(name));
  return !words.empty() && spellings.contains(words.back()) ? spellings.at(words.back()) : parse_real_dtype(name);
}

std::string set_flag(const std::string& name, const std::string& value) {
  return "--set " + name + "=" + shell_word(value);
}

}  // namespace losscheck
