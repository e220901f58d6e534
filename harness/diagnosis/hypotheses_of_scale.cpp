#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "cases/files/reduction.h"
#include "cases/transform.h"
#include "harness/diagnosis/hypotheses.h"
#include "harness/diagnosis/nearby.h"

namespace losscheck::hypotheses {
namespace {

/// One for each sequence of the sample.
using Factors = std::vector<double>;

Tensor times(const Tensor& tensor, const Factors& factors) {
  std::vector<double> values = tensor.values();
  const std::size_t per_sequence = values.size() / factors.size();
  for (std::size_t i = 0; i < values.size(); ++i) values[i] *= factors[i / per_sequence];
  return Tensor::of(Dtype::float64, tensor.shape(), values);
}

/// The wrong outputs among the loss and the gradients.
std::vector<std::string> scaled_outputs(const Inspection& seen) {
  std::vector<std::string> outputs = seen.wrong_gradients();
  if (seen.is_loss_wrong()) outputs.insert(outputs.begin(), names::loss);
  return outputs;
}

bool explains_by_factors(const Inspection& seen, const Factors& factors) {
  double largest = 0;
  for (const double factor : factors) {
    if (!std::isfinite(factor)) return false;
    largest = std::max(largest, std::abs(factor));
  }
  const std::vector<std::string> outputs = scaled_outputs(seen);
  return !outputs.empty() && largest > 0 && std::ranges::all_of(outputs, [&](const std::string& name) {
    return seen.explains(name, times(seen.expected.at(name), factors), largest);
  });
}

std::string factor_evidence(const Inspection& seen, double factor) {
  const std::string outputs = fmt::format("{}", fmt::join(scaled_outputs(seen), " and "));
  return fmt::format("in sequence {}, {} {} {:.6g} times the reference", seen.sampled[0], outputs,
                     scaled_outputs(seen).size() > 1 ? "are" : "is", factor);
}

/// What a sequence's outputs may have been multiplied or divided by, the most usual first.
std::vector<std::pair<std::string, double>> quantities_of(const Inspection& seen, Index b) {
  const Problem& problem = seen.problem;
  const Sizes& sizes = seen.sizes;
  Index all_symbols = 0;
  Index all_frames = 0;
  for (Index other = 0; other < sizes.batch; ++other) {
    all_symbols += problem.symbols(other);
    all_frames += problem.frames(other);
  }
  const Index symbols = std::max<Index>(problem.symbols(b), 1);
  const Index frames = problem.frames(b);
  return {{"grad_loss", problem.grad_loss(b)},
          {"target_length", symbols},
          {"batch_size", sizes.batch},
          {"input_length", frames},
          {"batch_size*target_length", sizes.batch * symbols},
          {"batch_size*input_length", sizes.batch * frames},
          {"all_symbols", all_symbols},
          {"all_frames", all_frames},
          {"target_length+1", problem.symbols(b) + 1},
          {"path_length", frames + problem.symbols(b)},
          {"padded_symbols", sizes.symbols},
          {"padded_frames", sizes.frames},
          {"ln2", std::numbers::ln2},
          {"ln10", std::numbers::ln10}};
}

/// The two terms of a gradient, grad_loss * (n * softmax - c), each with its sign, and before grad_loss.
struct Terms {
  std::vector<double> softmax;
  std::vector<double> occupancy;
  std::vector<double> probabilities;  ///< The softmax alone, and 0 where there is no gradient to be had.
};

std::optional<Terms> terms_of(const Inspection& seen) {
  if (seen.problem.options.clamp > 0 || !seen.is_affordable()) return std::nullopt;
  std::optional<Problem> scores = as_log_scores(seen.sample);
  if (!scores) return std::nullopt;
  scores->inputs.erase(names::grad_loss);
  const std::optional<Arrays> answer = answer_to(seen, *scores, true);
  if (!answer) return std::nullopt;
  Terms terms{
      .softmax = {}, .occupancy = answer->at(names::grad).values(), .probabilities = (*scores)[names::logits].values()};
  const std::vector<bool> is_padding = padding_mask(*scores, *spec(scores->op).find(names::logits));
  terms.softmax.resize(terms.occupancy.size());
  const Index classes = seen.sizes.classes;
  for (Index first = 0; first < std::ssize(terms.softmax); first += classes) {
    const double node = -std::accumulate(&terms.occupancy[first], &terms.occupancy[first] + classes, 0.0);
    for (Index i = first; i < first + classes; ++i) {
      terms.probabilities[i] = is_padding[i] ? 0 : std::exp(terms.probabilities[i]);
      terms.softmax[i] = node == 0 ? 0 : node * terms.probabilities[i];
    }
  }
  return terms;
}

/// A wrong way to put the terms together, from grad_loss, the softmax term, the occupancy term and the softmax.
struct Assembly {
  PatternId pattern;
  double (*gradient)(double weight, double softmax, double occupancy, double probability);
};

constexpr std::array assemblies{
    Assembly{PatternId::gradient_for_log_probs, [](double w, double /*s*/, double c, double /*p*/) { return w * c; }},
    Assembly{PatternId::gradient_for_logits, [](double w, double s, double c, double /*p*/) { return w * (s + c); }},
    Assembly{PatternId::weight_on_occupancy_only, [](double w, double s, double c, double /*p*/) { return s + w * c; }},
    Assembly{PatternId::weight_on_softmax_only, [](double w, double s, double c, double /*p*/) { return w * s + c; }},
    Assembly{PatternId::no_occupancy_term, [](double w, double s, double /*c*/, double /*p*/) { return w * s; }},
    Assembly{PatternId::occupancy_term_added, [](double w, double s, double c, double /*p*/) { return w * (s - c); }},
    Assembly{PatternId::softmax_without_occupancy,
             [](double w, double /*s*/, double c, double p) { return w * (p + c); }},
    Assembly{PatternId::diagonal_jacobian, [](double w, double /*s*/, double c, double p) { return w * c * (1 - p); }},
    Assembly{PatternId::emission_counted_twice, [](double w, double s, double c, double p) { return w * (s + c * p); }},
    Assembly{PatternId::emission_divided_out,
             [](double w, double s, double c, double p) { return w * (s + (c == 0 ? 0 : c / p)); }},
    Assembly{PatternId::gradient_for_probabilities,
             [](double w, double /*s*/, double c, double p) { return c == 0 ? 0 : w * c / p; }},
};

bool is_all_zero(const Tensor& tensor) {
  return std::ranges::all_of(tensor.values(), [](double value) { return value == 0; });
}

}  // namespace

Guess other_reduction(const Inspection& seen) {
  const auto& reduced = seen.evidence.reduced_loss;
  if (!reduced || !seen.is_loss_wrong()) return {};
  for (const char* name : {"sum", "mean_batch", "mean_per_label", "mean_volume"}) {
    Factors factors = reduction_weights(seen.problem, parse_reduction(name));
    for (std::size_t b = 0; b < factors.size(); ++b) factors[b] /= reduced->weights[b];
    if (explains_by_factors(seen, factors))
      return Match{{PatternId::as_if_reduction, {name}},
                   fmt::format("the loss is right under --set reduction={}", name)};
  }
  // Each sequence's quantities take a pass over the batch.
  constexpr Index most_sequences = 1024;
  if (seen.sizes.batch > most_sequences) return {};
  const auto feasible = static_cast<double>(seen.evidence.subject.sequences_with_a_path().size());
  std::map<std::string, Factors> by_divisor;
  for (Index b = 0; b < seen.sizes.batch; ++b) {
    auto divisors = quantities_of(seen, b);
    divisors.emplace_back("feasible_sequences", feasible);
    for (const auto& [name, divisor] : divisors) by_divisor[name].push_back(1 / (divisor * reduced->weights[b]));
  }
  for (const char* name :
       {"batch_size*input_length", "input_length", "all_frames", "target_length", "feasible_sequences"}) {
    if (by_divisor.contains(name) && explains_by_factors(seen, by_divisor.at(name)))
      return Match{{PatternId::as_if_divided_by, {name}}};
  }
  return {};
}

Guess other_weights(const Inspection& seen) {
  if (seen.is_loss_wrong() || !seen.sample.inputs.contains(names::grad_loss) || !seen.has_gradient()) return {};
  const auto fits = [&](const std::function<double(double)>& weight_for) {
    Problem nearby = seen.sample;
    Tensor& weights = nearby.inputs[names::grad_loss] = nearby[names::grad_loss].clone();
    for (Index b = 0; b < weights.size(); ++b) weights.set(b, weight_for(weights.get(b)));
    return !is_all_zero(weights) && gives_outputs(seen, nearby);
  };
  if (fits([](double /*weight*/) { return 1.0; })) return match(PatternId::as_if_unweighted);
  if (fits([](double weight) { return std::abs(weight); })) return match(PatternId::as_if_unsigned_weights);
  if (fits([&](double /*weight*/) { return seen.problem.grad_loss(0); })) return match(PatternId::as_if_first_weight);
  return {};
}

Guess gradient_terms(const Inspection& seen) {
  if (seen.is_loss_wrong() || !seen.wrong.contains(names::grad) || is_all_zero(seen.got.at(names::grad))) return {};
  const std::optional<Terms> terms = terms_of(seen);
  if (!terms || std::ranges::all_of(terms->occupancy, [](double value) { return value == 0; })) return {};
  const std::size_t per_sequence = terms->softmax.size() / seen.sampled.size();
  Factors weights;
  for (Index b = 0; b < std::ssize(seen.sampled); ++b) weights.push_back(seen.sample.grad_loss(b));
  for (const Assembly& assembly : assemblies) {
    std::vector<double> predicted(terms->softmax.size());
    for (std::size_t i = 0; i < predicted.size(); ++i) {
      predicted[i] =
          assembly.gradient(weights[i / per_sequence], terms->softmax[i], terms->occupancy[i], terms->probabilities[i]);
    }
    if (seen.explains(names::grad, Tensor::of(Dtype::float64, seen.got.at(names::grad).shape(), predicted)))
      return match(assembly.pattern);
  }
  return {};
}

Guess named_factor(const Inspection& seen) {
  constexpr std::size_t most_named = 3;
  constexpr std::size_t most_usual = 4;
  std::vector<std::vector<std::pair<std::string, double>>> quantities;
  for (const Index b : seen.sampled) quantities.push_back(quantities_of(seen, b));
  Guess found;
  for (std::size_t which = 0; which < quantities[0].size(); ++which) {
    for (const bool inverse : {false, true}) {
      Factors factors;
      for (const auto& of_sequence : quantities)
        factors.push_back(inverse ? 1 / of_sequence[which].second : of_sequence[which].second);
      // Some length or other is always 2 or 3.
      const auto is_small = [&](const auto& of_sequence) {
        return of_sequence[which].second == 2 || of_sequence[which].second == 3;
      };
      if (which >= most_usual && std::ranges::all_of(quantities, is_small)) continue;
      if (!explains_by_factors(seen, factors)) continue;
      if (!found) found = match(PatternId::known_factor, factor_evidence(seen, factors[0]));
      std::vector<std::string>& named = found->pattern.details;
      if (named.size() < most_named) named.push_back((inverse ? "1/" : "") + quantities[0][which].first);
      break;
    }
  }
  if (found || !explains_by_factors(seen, Factors(seen.sampled.size(), -1))) return found;
  return Match{{PatternId::known_factor, {"-1"}}, factor_evidence(seen, -1) + ": the sign is wrong"};
}

// Any one number is some multiple of another, so it takes several with the same factor.
Guess constant_factor(const Inspection& seen) {
  constexpr Index fewest_numbers = 4;
  constexpr double least_loss_scale = 128;
  constexpr double close = 1e-3;
  const std::vector<std::string> outputs = scaled_outputs(seen);
  if (outputs.empty() || (outputs.back() == names::loss && (seen.evidence.reduced_loss || seen.sampled.size() < 2)))
    return {};
  const std::string& name = outputs.back();
  Factors factors;
  Index numbers = 0;
  for (Index b = 0; b < std::ssize(seen.sampled); ++b) {
    const std::vector<double> got = slice_of(seen.got.at(name), b);
    const std::vector<double> right = slice_of(seen.expected.at(name), b);
    const double size = std::inner_product(right.begin(), right.end(), right.begin(), 0.0);
    numbers += std::ssize(right) - std::ranges::count(right, 0.0);
    // The least-squares factor.
    factors.push_back(size == 0 ? 1 : std::inner_product(got.begin(), got.end(), right.begin(), 0.0) / size);
  }
  if (name == names::loss) factors.assign(factors.size(), factors[0]);
  if ((name != names::loss && numbers < fewest_numbers) || !explains_by_factors(seen, factors)) return {};
  const double power_of_two = std::exp2(std::round(std::log2(factors[0])));
  const bool is_large = power_of_two >= least_loss_scale || 1 / power_of_two >= least_loss_scale;
  if (!is_large || !(std::abs(factors[0] / power_of_two - 1) < close))
    return match(PatternId::constant_factor, factor_evidence(seen, factors[0]));
  const std::string scale =
      power_of_two > 1 ? fmt::format("{:.0f}", power_of_two) : fmt::format("1/{:.0f}", 1 / power_of_two);
  return Match{{PatternId::loss_scale, {scale}}, factor_evidence(seen, factors[0])};
}

Guess constant_offset(const Inspection& seen) {
  if (!seen.wrong.contains(names::loss)) return {};
  const auto fits = [&](double offset) {
    std::vector<double> losses = seen.expected.at(names::loss).values();
    for (double& loss : losses) loss += offset;
    return std::isfinite(offset) &&
           seen.explains(names::loss, Tensor::of(Dtype::float64, {std::ssize(losses)}, losses));
  };
  const double offset = seen.got.at(names::loss).get(0) - seen.expected.at(names::loss).get(0);
  if (!std::isfinite(offset)) return {};
  if (fits(-std::numbers::ln2)) return Match{{PatternId::probability_doubled, {"doubled"}}};
  if (fits(std::numbers::ln2)) return Match{{PatternId::probability_doubled, {"halved"}}};
  // Far enough from the budget that two errors do not agree by chance.
  constexpr double many_budgets = 1000;
  const bool is_clear = seen.evidence.excess(names::loss, seen.sampled[0])[0] > many_budgets;
  const bool has_several =
      seen.sampled.size() > 1 && seen.got.at(names::loss).get(0) != seen.got.at(names::loss).get(1);
  if (!is_clear || !has_several || !fits(offset)) return {};
  return match(PatternId::constant_offset, fmt::format("it is the reference {:+.6g}", offset));
}

}  // namespace losscheck::hypotheses
