#include "reports/contract.h"

namespace losscheck {

const char* meaning_of(Form form) {
  switch (form) {
    case Form::log_probs: return "log-probabilities, not logits; it is judged behind a log-softmax";
    case Form::true_derivative: return "with log_probs: its gradient is their own derivative, so any scores will do";
    case Form::time_major: return "logits and their gradient with the frames first: [T, B, ...]";
    case Form::flat_targets: return "the targets concatenated, with no padding";
    case Form::host_lengths: return "the lengths on the host";
    case Form::host_targets: return "the targets on the host";
    case Form::relative_lengths: return "each length as a fraction of its padded size";
    case Form::int64: return "integers as int64";
    case Form::blank_first: return "the blank as class 0";
    case Form::blank_last: return "the blank as the last class";
    case Form::no_grad_loss: return "no grad_loss: we apply it to the gradient";
    case Form::fastemit_gradient_only: return "FastEmit changes its gradient, and not its loss";
    case Form::always_zero_infinity: return "an infeasible sequence always gets a loss of 0";
  }
  return "";
}

const char* meaning_of(Assumption assumption) {
  switch (assumption) {
    case Assumption::finite_padding: return "the padding holds no NaN and no infinity";
    case Assumption::tight_padding: return "no padding lies past the longest sequence";
    case Assumption::feasible: return "every sequence has a path";
    case Assumption::finite_logits: return "no logit is NaN or infinite";
    case Assumption::contiguous: return "the arrays are contiguous";
    case Assumption::single_thread: return "one thread calls it at a time";
    case Assumption::float32_math: return "float64 need only be as precise as float32";
    case Assumption::unordered_sums: return "the bits may vary between runs, within budget";
  }
  return "";
}

bool Contract::implies(const std::string& option) const {
  if (option == "normalize") return takes(Form::log_probs);
  if (option == "zero_infinity") return takes(Form::always_zero_infinity);
  return option == "blank" && (takes(Form::blank_first) || takes(Form::blank_last));
}

Contract Contract::with(const Contract& more) const {
  Contract both = *this;
  both.forms.insert(more.forms.begin(), more.forms.end());
  both.assumptions.insert(more.assumptions.begin(), more.assumptions.end());
  both.arguments.insert(more.arguments.begin(), more.arguments.end());
  if (both.op.empty()) both.op = more.op;
  return both;
}

std::vector<std::string> Contract::flags() const {
  std::vector<std::string> words;
  if (!op.empty()) words.insert(words.end(), {"--op", op});
  if (!forms.empty()) words.insert(words.end(), {"--takes", to_string(forms)});
  if (!assumptions.empty()) words.insert(words.end(), {"--assume", to_string(assumptions)});
  for (const auto& [parameter, value] : arguments) {
    words.emplace_back("--arg");
    words.emplace_back(parameter + "=").append(value);
  }
  return words;
}

void validate(const Contract& contract) {
  if (contract.takes(Form::blank_first) && contract.takes(Form::blank_last))
    refuse("takes has both blank_first and blank_last; expected one at most");
  if (contract.takes(Form::true_derivative) && !contract.takes(Form::log_probs))
    refuse("takes has true_derivative, which is about log-probabilities; add log_probs");
}

}  // namespace losscheck
