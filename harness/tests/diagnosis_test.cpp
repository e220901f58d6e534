// Each hypothesis alone, on an answer with its mistake and on one with another.
#include <catch.h>
#include <numbers>

#include "cases/files/reduction.h"
#include "cases/generate/random.h"
#include "cases/transform.h"
#include "harness/diagnosis/hypotheses.h"
#include "harness/diagnosis/nearby.h"
#include "harness/tests/scripted.h"

namespace losscheck {
namespace {

namespace h = hypotheses;
using Mistake = std::function<Arrays(Problem)>;

Arrays solved(const Problem& problem) { return reference::evaluate(with_dtype(problem, Dtype::float64)).outputs; }

/// Ragged and weighted, with the blank in the middle, and no label at either end.
Problem ordinary_problem(Op op, Options options) {
  Recipe recipe;
  recipe.op = op;
  recipe.options = options;
  recipe.options.blank = 6;
  recipe.sizes = {.batch = 3, .frames = 9, .symbols = 3, .classes = 9};
  recipe.given = {{names::targets, Tensor::of(Dtype::int32, {3, 3}, {2, 3, 4, 4, 2, 3, 3, 2, 2})},
                  {names::input_lengths, Tensor::of(Dtype::int32, {3}, {9, 7, 8})},
                  {names::target_lengths, Tensor::of(Dtype::int32, {3}, {2, 3, 2})},
                  {names::grad_loss, Tensor::of(Dtype::float64, {3}, {1.7, -0.6, 2.3})}};
  return generate(recipe, 0, Dtype::float32);
}

Mistake solving(const std::function<void(Problem&)>& change) {
  return [=](Problem problem) {
    change(problem);
    return solved(problem);
  };
}

Mistake with_setting(const char* name, const Scalar& value) {
  return solving([=](Problem& problem) { set_option(problem.options, name, value); });
}

Mistake with_input(const char* name, const std::vector<double>& values) {
  return solving([=](Problem& problem) {
    problem.inputs[name] = Tensor::of(problem[name].dtype(), problem[name].shape(), values);
  });
}

/// `change` gets each value of one output, with its place.
Mistake changing(const char* output, const std::function<double(double, const Shape&)>& change) {
  return [=](const Problem& problem) {
    Arrays outputs = solved(problem);
    Tensor& tensor = outputs.at(output);
    for (Index i = 0; i < tensor.size(); ++i) tensor.set(i, change(tensor.get(i), unravel(i, tensor.shape())));
    return outputs;
  };
}

Mistake scaling(const char* output, double factor) {
  return changing(output, [=](double value, const Shape& /*place*/) { return factor * value; });
}

Mistake only_in(const char* output, const Mistake& mistake) {
  return [=](const Problem& problem) {
    Arrays outputs = solved(problem);
    outputs[output] = mistake(problem).at(output);
    return outputs;
  };
}

Mistake with_scores(const std::function<void(std::span<double>)>& change) {
  return solving([=](Problem& problem) { problem = with_rows(*as_log_scores(problem), change); });
}

Arrays clamped_after_weights(Problem problem) {
  const double clamp = std::exchange(problem.options.clamp, 0);
  return changing(names::grad, [=](double value, const Shape&) { return std::clamp(value, -clamp, clamp); })(problem);
}

Arrays without_final_blank(const Problem& problem) {
  const Problem scores = *as_log_scores(problem);
  const Shape strides = dense_strides(problem[names::logits].shape());
  return changing(names::loss, [&](double loss, const Shape& place) {
    const Index b = place[0];
    const Index row = b * strides[0] + (problem.frames(b) - 1) * strides[1] + problem.symbols(b) * strides[2];
    return loss + scores[names::logits].get(row + problem.options.blank);
  })(problem);
}

Arrays with_noisy_gradient(const Problem& problem) {
  Random random(0);
  return changing(names::grad,
                  [&](double value, const Shape&) { return value * (1 + 5e-4 * random.normal()); })(problem);
}

Arrays with_half_gradient(const Problem& problem) {
  Arrays outputs = solved(problem);
  outputs[names::grad] = outputs.at(names::grad).as(Dtype::bfloat16);
  return outputs;
}

struct Row {
  const char* pattern;
  h::Guess (*hypothesis)(const Inspection&);
  Mistake mistake;
  Op op = Op::ctc;
  Options options{};
};

std::vector<Row> usual_mistakes() {
  const auto second_softmax = [](Problem& problem) {
    problem = with_rows(*as_log_scores(problem), [](std::span<double> row) {
      for (double& score : row) score = std::exp(score);
    });
    problem.options.normalize = true;
  };
  const auto in_slice = [](std::size_t axis, Index index) {
    return changing(names::grad,
                    [=](double value, const Shape& place) { return place[axis] == index ? value / 2 : value; });
  };
  const auto loss_is = [](double loss) { return changing(names::loss, [=](double, const Shape&) { return loss; }); };
  const auto loss_plus = [](double more) {
    return changing(names::loss, [=](double loss, const Shape&) { return loss + more; });
  };
  const auto view_for_transpose = [](Problem& problem) {
    problem.inputs[names::logits] = problem[names::logits].reshaped({9, 3, 9}).transposed({1, 0, 2});
  };
  const auto sum_of_eight = [](std::span<double> row) {
    const double log_sum = std::log1p(-std::exp(row[8]));
    for (double& score : row) score -= log_sum;
  };
  const Mistake not_centred = changing(names::loss, [](double loss, const Shape& place) {
    return loss + 0.1 * std::array{2 * 4.0, 3 * 3.0, 2 * 3.5}[place[0]];
  });
  const auto to_base_ten = [](std::span<double> row) {
    for (double& score : row) score /= std::numbers::ln10;
  };
  const Options fastemit{.fastemit_lambda = 0.1};
  const Options smoothed{.lm_only_scale = 0.25, .am_only_scale = 0.1};
  return {
      {"as_if_option_off:fastemit_lambda", h::option_off, with_setting("fastemit_lambda", 0.0), Op::rnnt, fastemit},
      {"option_only_in_gradient:fastemit_lambda", h::option_half_applied,
       only_in(names::loss, with_setting("fastemit_lambda", 0.0)), Op::rnnt, fastemit},
      {"option_only_in_loss:fastemit_lambda", h::option_half_applied,
       only_in(names::grad, with_setting("fastemit_lambda", 0.0)), Op::rnnt, fastemit},
      {"as_if_option_on:rnnt_type=modified", h::option_on, with_setting("rnnt_type", "modified"), Op::rnnt},
      {"as_if_option_on:sigma", h::option_with_other_value, with_setting("sigma", 0.037), Op::tdt},
      {"as_if_other_value:fastemit_lambda", h::option_with_other_value, with_setting("fastemit_lambda", 0.2), Op::rnnt,
       fastemit},
      {"as_if_options_swapped:lm_only_scale,am_only_scale", h::options_swapped,
       solving([](Problem& problem) { std::swap(problem.options.lm_only_scale, problem.options.am_only_scale); }),
       Op::rnnt_simple, smoothed},
      {"as_if_option_on:clamp", h::other_clamp, with_setting("clamp", 0.05), Op::rnnt},
      {"clamp_after_weight", h::other_clamp, clamped_after_weights, Op::rnnt, {.clamp = 0.1}},
      {"as_if_blank:first_class", h::other_blank, with_setting("blank", Index{0})},
      {"as_if_blank:last_class", h::other_blank, with_setting("blank", Index{8}), Op::tdt},
      {"as_if_labels_shifted", h::shifted_labels, with_input(names::targets, {1, 2, 3, 3, 1, 2, 2, 1, 1})},
      {"as_if_no_padding", h::other_lengths, with_input(names::input_lengths, {9, 9, 9})},
      {"as_if_padded_labels", h::other_lengths, with_input(names::target_lengths, {3, 3, 3}), Op::rnnt},
      {"as_if_one_fewer:frames", h::other_lengths, with_input(names::input_lengths, {8, 6, 7})},
      {"as_if_no_softmax", h::softmax_left_out, with_setting("normalize", Index{0})},
      {"as_if_softmax", h::softmax_left_out, with_setting("normalize", Index{1}), Op::rnnt, {.normalize = false}},
      {"as_if_softmax_twice", h::other_softmax, solving(second_softmax)},
      {"as_if_no_final_blank", h::other_ends, without_final_blank, Op::rnnt},
      {"as_if_targets_reversed", h::misread_targets, with_input(names::targets, {3, 2, 4, 3, 2, 4, 2, 3, 2})},
      {"as_if_targets_packed", h::misread_targets, with_input(names::targets, {2, 3, 4, 4, 4, 2, 3, 3, 2}), Op::rnnt},
      {"as_if_out_of_order:input_lengths", h::mixed_up_sequences, with_input(names::input_lengths, {9, 8, 7})},
      {"as_if_of_first_sequence:targets", h::mixed_up_sequences,
       with_input(names::targets, {2, 3, 4, 2, 3, 4, 2, 3, 4})},
      {"as_if_other_length:frames", h::any_other_length, with_input(names::input_lengths, {4, 6, 5})},
      {"as_if_axes_viewed", h::misread_logits, solving(view_for_transpose)},
      {"as_if_durations:indices", h::misread_durations, with_input(names::durations, {0, 1, 2, 3}), Op::tdt},
      {"as_if_partial_softmax:first_classes", h::partial_softmax, with_scores(sum_of_eight)},
      {"as_if_other_centre:first_frame", h::other_centre, not_centred, Op::rnnt, {.delay_penalty = 0.1}},
      {"as_if_other_base:10", h::other_scores, with_scores(to_base_ten)},
      {"probability_for_loss", h::probability,
       changing(names::loss, [](double loss, const Shape&) { return std::exp(-loss); })},
      {"gradient_clipped", h::clipped,
       changing(names::grad, [](double value, const Shape&) { return std::clamp(value, -0.2, 0.2); })},
      {"as_if_unweighted", h::other_weights, with_input(names::grad_loss, {1, 1, 1})},
      {"as_if_unsigned_weights", h::other_weights, with_input(names::grad_loss, {1.7, 0.6, 2.3})},
      {"as_if_first_weight", h::other_weights, with_input(names::grad_loss, {1.7, 1.7, 1.7})},
      {"gradient_for_log_probs", h::gradient_terms, with_scores([](std::span<double>) {}), Op::rnnt},
      {"known_factor:1/batch_size", h::named_factor, scaling(names::grad, 1.0 / 3)},
      {"known_factor:1/all_symbols", h::named_factor, scaling(names::loss, 1.0 / 7)},
      {"known_factor:-1", h::named_factor, scaling(names::grad, -1)},
      {"loss_scale:65536", h::constant_factor, scaling(names::grad, 65536)},
      {"constant_factor", h::constant_factor, scaling(names::grad, 1.01)},
      {"probability_doubled:doubled", h::constant_offset, loss_plus(-std::numbers::ln2)},
      {"constant_offset", h::constant_offset, loss_plus(0.3)},
      {"zero_loss", h::zero_loss, loss_is(0)},
      {"negative_loss", h::negative, loss_is(-3e33)},
      {"infinite_loss", h::not_finite, loss_is(HUGE_VAL)},
      {"zero_gradient", h::zero_gradient, scaling(names::grad, 0)},
      {"small_values_dropped", h::cut_off,
       changing(names::grad, [](double value, const Shape&) { return std::abs(value) < 1e-3 ? 0 : value; }), Op::rnnt},
      {"only_blank_gradient", h::one_slice, in_slice(2, 6)},
      {"only_first_frame", h::one_slice, in_slice(1, 0)},
      {"only_as_precise_as:bfloat16", h::rounded_outputs, with_half_gradient},
      {"only_as_precise_as:float16", h::rounded_inputs,
       solving([](Problem& problem) { problem = with_dtype(problem, Dtype::float16); })},
      {"half_precision_stage", h::rounded_stage, with_noisy_gradient},
  };
}

/// What one hypothesis, and then the whole table, make of an answer.
std::pair<std::string, std::string> guesses(const Problem& problem, h::Guess (*hypothesis)(const Inspection&),
                                            const Arrays& outputs, const std::optional<ReducedLoss>& reduced = {}) {
  Subject subject(problem, true);
  const Tolerance standard;
  const Evidence evidence{.subject = subject, .tolerance = standard, .outputs = outputs, .reduced_loss = reduced};
  const BadSequences bad = find_bad_sequences(evidence);
  const h::Guess guess = hypothesis(Inspection(evidence, bad));
  return {guess ? id_of(guess->pattern) : "", id_of(diagnose(evidence).pattern)};
}

std::pair<std::string, std::string> both(const std::string& pattern) { return {pattern, pattern}; }

}  // namespace

TEST_CASE("each usual mistake is named, and no hypothesis fits a mistake that is not usual") {
  const Row row = GENERATE(from_range(usual_mistakes()));
  INFO(row.pattern);
  const Problem problem = ordinary_problem(row.op, row.options);
  CHECK(guesses(problem, row.hypothesis, row.mistake(problem)) == both(row.pattern));

  Problem other = problem;
  Tensor& scores = other.inputs.at(spec(row.op).inputs.front().name);
  scores = scores.clone();
  scores.set(problem.options.blank, 2.5);
  CHECK(guesses(problem, row.hypothesis, solved(other)) ==
        std::pair<std::string, std::string>("", "wrong_loss_and_gradient"));
}

TEST_CASE("a floor, a cap and an overflow are told apart on a large loss") {
  Problem problem = with_rows(ordinary_problem(Op::rnnt, {}), [](std::span<double> row) { row[0] += 3e4; });
  const auto floor_at = [](std::span<double> row) {
    for (double& score : row) score = std::max(score, std::log(1e-7));
  };
  problem = with_dtype(problem, Dtype::float32);
  const auto losses = [](const Arrays& outputs) { return Arrays{{names::loss, outputs.at(names::loss)}}; };
  const auto all = [](double loss) {
    return Arrays{{names::loss, Tensor::of(Dtype::float32, {3}, {loss, loss, loss})}};
  };
  CHECK(guesses(problem, h::floored, losses(with_scores(floor_at)(problem))) == both("floored_probabilities:1e-07"));
  CHECK(guesses(problem, h::capped, all(1000)) == both("capped_loss"));
  CHECK(guesses(problem, h::capped, all(1234.5)) == std::pair<std::string, std::string>("", "wrong_loss"));
  const Problem deep = case_problem("huge_loss/tdt/bits=55");
  const Arrays near_cap{{names::loss, Tensor::of(Dtype::float32, {1}, {9999.88})}};
  CHECK(guesses(deep, h::capped, near_cap) == both("capped_loss"));
  CHECK(guesses(problem, h::overflowed, all(HUGE_VAL)) == std::pair<std::string, std::string>("", "infinite_loss"));
  CHECK(guesses(with_dtype(problem, Dtype::float16), h::overflowed, all(HUGE_VAL)) == both("loss_overflows"));
}

TEST_CASE("a reduced loss is tried under other reductions, and for other mistakes") {
  const Problem problem = ordinary_problem(Op::ctc, {});
  const auto reduced = [&](const Arrays& outputs, Reduction applied) {
    const std::vector<double> losses = outputs.at(names::loss).values();
    const double sum =
        std::inner_product(losses.begin(), losses.end(), reduction_weights(problem, applied).begin(), 0.0);
    return ReducedLoss{Tensor::of(Dtype::float32, {}, {sum}), reduction_weights(problem, Reduction::mean)};
  };
  CHECK(guesses(problem, h::other_reduction, {}, reduced(solved(problem), Reduction::mean_volume)) ==
        both("as_if_reduction:mean_volume"));
  CHECK(guesses(problem, h::other_blank, {}, reduced(with_setting("blank", Index{0})(problem), Reduction::mean)) ==
        both("as_if_blank:first_class"));
}

TEST_CASE("slips in the lattice are named, on two frames that can be worked out on paper") {
  // Three equal classes. One label has three paths, and the same label twice has one path if it needs no blank.
  Problem problem = case_problem("uniform/ctc");
  const auto loss = [](double probability) {
    return Arrays{{names::loss, Tensor::of(Dtype::float64, {1}, {-std::log(probability)})}};
  };
  problem.inputs.at(names::logits).set(1, std::log(4.0));
  problem.inputs.at(names::logits).set(3, std::log(3.0));
  CHECK(guesses(problem, h::best_path, loss(4.0 / 6 * 3 / 5)).first == "as_if_best_path");
  CHECK(guesses(problem, h::other_moves, loss(4.0 / 6 * 3 / 5 + 1.0 / 6 / 5)) == both("as_if_other_moves:no_stay"));
  problem.inputs[names::targets] = Tensor::of(Dtype::int32, {1, 2}, {1, 1});
  problem.inputs[names::target_lengths] = Tensor::of(Dtype::int32, {1}, {2});
  CHECK(guesses(problem, h::skipped_repeats, loss(4.0 / 6 / 5)) == both("as_if_skips_repeats"));
  CHECK(guesses(problem, h::misread_targets, loss(4.0 / 6 / 5 + 4.0 / 6 * 3 / 5 + 1.0 / 6 / 5)).first ==
        "as_if_repeats_merged");
}

TEST_CASE("a last blank that passes the last frame is named") {
  // One frame, no symbols, three equal classes and durations of 0, 1 and 2: the one right path has 1/3 of 1/3.
  Recipe recipe;
  recipe.op = Op::tdt;
  recipe.logits = Logits::constant;
  recipe.given = {{names::durations, Tensor::of(Dtype::int32, {3}, {0, 1, 2})}};
  const Arrays outputs{{names::loss, Tensor::of(Dtype::float64, {1}, {-std::log(2.0 / 9)})}};
  CHECK(guesses(generate(recipe, 0, Dtype::float64), h::other_moves, outputs).first == "as_if_other_moves:overshoot");
}

TEST_CASE("NaN is traced to the nodes that no path reaches") {
  Problem problem = ordinary_problem(Op::rnnt, {});
  problem.inputs.at(names::logits).set(problem[names::targets].integer(0), -HUGE_VAL);
  const auto nan_at = [](Index last_frame) {
    return changing(names::grad, [=](double value, const Shape& place) {
      return place[0] == 0 && place[1] <= last_frame && place[2] == 1 ? std::nan("") : value;
    });
  };
  CHECK(guesses(problem, h::nan_off_paths, nan_at(0)(problem)) == both("nan_off_paths"));
  CHECK(guesses(problem, h::nan_off_paths, nan_at(4)(problem)) == both("nan_from_unreached"));
}

TEST_CASE("an error near 1 is never called rounding, however wide the budget") {
  const Problem problem = case_problem("drift/ctc");
  CHECK(guesses(problem, h::marginal,
                changing(names::loss, [](double loss, const Shape&) { return loss * 1.02; })(problem))
            .first.empty());
  const Problem small = ordinary_problem(Op::ctc, {});
  CHECK(guesses(small, h::marginal, changing(names::loss, [](double loss, const Shape&) {
                  return loss + 5e-5;
                })(small)) == both("near_budget"));
}

}  // namespace losscheck
