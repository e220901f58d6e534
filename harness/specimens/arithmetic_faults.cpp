// Faults in what is computed.
#include <algorithm>
#include <cmath>

#include "cases/transform.h"
#include "harness/specimens/faults.h"

namespace losscheck {
namespace {

using Hook = std::function<void(Tampering&)>;

/// A hook that runs for each sequence of a loss.
Hook each(const std::function<void(Tampering&, Index)>& visit) {
  return [visit](Tampering& run) { for_each_loss(run, [&](Index b) { visit(run, b); }); };
}

void scale_gradient(Tampering& run, Index b, double factor) {
  change_gradient(run, b, [&](double value) { return value * factor; });
}

bool is_infeasible(const Tampering& run, Index b) { return std::isinf(run.outputs.at(names::loss).get(b)); }

void drop_softmax_term(Tampering& run) {
  const Problem& problem = run.problem;
  if ((problem.op != Op::ctc && problem.op != Op::rnnt) || !changed_options(problem.options).empty()) return;
  Problem scores = problem;
  Tensor& logits = scores.inputs[names::logits] = problem[names::logits].as(Dtype::float64).clone();
  std::vector<double> row(logits.shape().back());
  for (Index first = 0; first < logits.size(); first += std::ssize(row)) {
    logits.read(first, row);
    const double largest = std::ranges::max(row);
    double sum = 0;
    for (const double value : row) sum += std::exp(value - largest);
    for (double& value : row) value -= largest + std::log(sum);
    logits.write(first, row);
  }
  scores.options.normalize = false;
  run.outputs[names::grad] = textbook(scores, Quirk::none, false).at(names::grad);
}

void drop_vector_tail(Tampering& run) {
  if (!run.outputs.contains(names::grad)) return;
  Tensor& grad = run.outputs.at(names::grad);
  const Index classes = grad.shape().back();
  constexpr Index widest_scalar_row = 32;
  constexpr Index vector_width = 4;
  if (classes <= widest_scalar_row) return;
  const Index tail = classes % vector_width;
  for (Index end = classes; end <= grad.size(); end += classes) grad.fill(end - tail, tail, 0);
}

void wrap_sequences(Tampering& run) {
  constexpr Index period = 256;
  Tensor& values = run.problem.inputs.at(spec(run.problem.op).inputs.front().name);
  const Index wrapped = period * dense_strides(values.shape())[0];
  for (Index i = wrapped; i < values.size(); ++i) values.set(i, values.get(i - wrapped));
}

void never_rise(Tampering& run) {
  if (run.problem.op != Op::prune_ranges) return;
  const Sizes sizes = run.problem.sizes();
  std::vector<Index> starts;
  for (Index frame = 0; frame < sizes.batch * sizes.frames; ++frame) {
    const Index start = run.outputs.at(names::ranges).integer(frame * sizes.width);
    starts.push_back(frame % sizes.frames < run.problem.frames(frame / sizes.frames) - 1 ? start / 2 : start);
  }
  run.outputs[names::ranges] = ranges_from_starts(starts, sizes.batch, sizes.frames, sizes.width);
}

std::vector<Fault> edge_faults() {
  return {
      {.name = "empty_target_zero",
       .check = "accuracy",
       .description = "the loss of an empty target is 0",
       .after = each([](Tampering& run, Index b) {
         if (run.given.symbols(b) == 0) run.outputs.at(names::loss).set(b, 0);
       })},
      {.name = "one_frame_gradient",
       .check = "accuracy",
       .description = "a sequence of one frame gets no gradient",
       .after = each([](Tampering& run, Index b) {
         if (run.given.frames(b) == 1) scale_gradient(run, b, 0);
       })},
      {.name = "symbols_capped",
       .check = "accuracy",
       .description = "a transducer drops the symbols past its number of frames",
       .before = each([](Tampering& run, Index b) {
         const Index frames = run.given.frames(b);
         const bool over =
             frames > 0 && frames < run.given.symbols(b) && run.given.symbols(b) <= run.given.sizes().symbols;
         if (over && run.given.op == Op::rnnt)
           run.problem.inputs.at(names::target_lengths).set(b, static_cast<double>(frames));
       })},
      {.name = "no_frames_neighbour",
       .check = "accuracy",
       .description = "a sequence with no frames damages the one before it",
       .after = each([](Tampering& run, Index b) {
         if (b > 0 && run.given.frames(b) == 0) scale_gradient(run, b - 1, 2);
       })},
      {.name = "lengths_ignored",
       .check = "accuracy",
       .description = "every sequence runs to the padded number of frames",
       .before = each([](Tampering& run, Index b) {
         const Index padded = run.given.sizes().frames;
         if (run.given.frames(b) > 0 && run.given.frames(b) < padded)
           run.problem.inputs.at(names::input_lengths).set(b, static_cast<double>(padded));
       })},
      {.name = "infeasible_zero",
       .check = "accuracy",
       .description = "an infeasible sequence has loss 0, unasked",
       .before = [](Tampering& run) { run.problem.options.zero_infinity = spec(run.problem.op).is_loss(); }},
      {.name = "infeasible_gradient",
       .check = "accuracy",
       .description = "an infeasible sequence has a live gradient",
       .after = each([](Tampering& run, Index b) {
         if (is_infeasible(run, b) && run.given.frames(b) > 0) change_gradient(run, b, [](double) { return 0.125; });
       })},
      {.name = "zero_times_infinity",
       .check = "accuracy",
       .description = "an infeasible sequence with weight 0 has a NaN gradient",
       .after = each([](Tampering& run, Index b) {
         if (is_infeasible(run, b) && run.given.grad_loss(b) == 0) scale_gradient(run, b, HUGE_VAL);
       })},
      {.name = "skips_repeats",
       .check = "accuracy",
       .description = "CTC needs no blank between equal labels",
       .quirk = Quirk::skips_repeats},
      {.name = "repeats_overwrite",
       .check = "accuracy",
       .description = "equal CTC labels overwrite each other's gradient",
       .quirk = Quirk::counts_overwrite},
      {.name = "beta_misses_end",
       .check = "accuracy",
       .description = "CTC's beta starts from the final blank alone",
       .quirk = Quirk::beta_misses_end},
      {.name = "band_breaks",
       .check = "pipeline",
       .description = "the pruning windows lag, so that the band has no path",
       .after = never_rise},
  };
}

std::vector<Fault> size_faults() {
  return {
      {.name = "first_block_only",
       .check = "accuracy",
       .description = "positions from 1,024 on get no occupancy",
       .quirk = Quirk::counts_first_block},
      {.name = "softmax_first_block",
       .check = "accuracy",
       .description = "the softmax sums only 1,024 classes",
       .quirk = Quirk::softmax_first_block},
      {.name = "vector_tail",
       .check = "accuracy",
       .description = "classes after the last full vector get no gradient",
       .after = drop_vector_tail},
      {.name = "offset_wraps",
       .check = "accuracy",
       .description = "an offset wraps, so sequence 256 reads the logits of sequence 0",
       .before = wrap_sequences},
      {.name = "failure_as_zero",
       .check = "accuracy",
       .description = "past 4,096 classes it fails, and returns zeros",
       .after =
           [](Tampering& run) {
             if (run.given.sizes().classes <= 4096) return;
             for (auto& entry : run.outputs) entry.second.fill(0, entry.second.size(), 0);
           }},
      {.name = "backend_switch",
       .check = "accuracy",
       .description = "with full lengths, CTC takes a path whose gradient is a batch mean",
       .after = each([](Tampering& run, Index b) {
         const Sizes sizes = run.given.sizes();
         const bool full = std::ranges::count(run.given[names::input_lengths].values(), sizes.frames) == sizes.batch;
         if (full && run.given.op == Op::ctc) scale_gradient(run, b, 1 / static_cast<double>(sizes.batch));
       })},
  };
}

std::vector<Fault> number_faults() {
  return {
      {.name = "probability_floor",
       .check = "accuracy",
       .description = "probabilities are floored at the smallest normal number",
       .quirk = Quirk::probability_floor},
      {.name = "coarse_log_add",
       .check = "accuracy",
       .description = "log-add drops a term that is 5 nats down",
       .quirk = Quirk::coarse_log_add},
      {.name = "narrow_lattice",
       .check = "accuracy",
       .description = "float64 problems are computed in float32",
       .before =
           [](Tampering& run) {
             if (spec(run.given.op).is_loss()) run.problem = with_dtype(run.problem, Dtype::float32);
           }},
      {.name = "negative_loss",
       .check = "invariants",
       .description = "a loss near 0 comes out below it",
       .after = each([](Tampering& run, Index b) {
         if (run.given.frames(b) > 0)
           change_loss(run, b, [](double loss) { return loss > 0 && loss < 1e-4 ? loss - 2e-4 : loss; });
       })},
      {.name = "masked_nan",
       .check = "accuracy",
       .description = "a class at -inf gets a NaN gradient",
       .after =
           [](Tampering& run) {
             if (!run.outputs.contains(names::grad)) return;
             for (Index i = 0; i < run.given[names::logits].size(); ++i) {
               if (run.given[names::logits].get(i) == -HUGE_VAL) run.outputs.at(names::grad).set(i, std::nan(""));
             }
           }},
      {.name = "half_loss",
       .check = "accuracy",
       .description = "the loss of half-precision logits is rounded to half precision",
       .after =
           [](Tampering& run) {
             if (run.outputs.contains(names::loss))
               run.outputs[names::loss] = run.outputs.at(names::loss).as(run.given.dtype());
           }},
      {.name = "gradient_per_mille",
       .check = "accuracy",
       .description = "the gradient is one part in a thousand too large",
       .after = each([](Tampering& run, Index b) { scale_gradient(run, b, 1.001); })},
  };
}

std::vector<Fault> convention_faults() {
  return {
      {.name = "grad_loss_ignored",
       .check = "accuracy",
       .description = "grad_loss is taken to be 1",
       .before = [](Tampering& run) { run.problem.inputs.erase(names::grad_loss); }},
      {.name = "grad_loss_twice",
       .check = "accuracy",
       .description = "grad_loss is applied twice",
       .after = each([](Tampering& run, Index b) { scale_gradient(run, b, run.given.grad_loss(b)); })},
      {.name = "log_prob_gradient",
       .check = "invariants",
       .description = "the gradient is that of the log-probabilities",
       .after = drop_softmax_term},
      {.name = "no_softmax",
       .check = "accuracy",
       .description = "the logits are taken to be log-probabilities",
       .before =
           [](Tampering& run) {
             if (run.given.op == Op::ctc) run.problem.options.normalize = false;
           }},
      {.name = "divided_by_length",
       .check = "accuracy",
       .description = "loss and gradient are divided by the target's length",
       .after = each([](Tampering& run, Index b) {
         const double factor = 1 / static_cast<double>(std::max<Index>(run.given.symbols(b), 1));
         scale_gradient(run, b, factor);
         change_loss(run, b, [&](double loss) { return loss * factor; });
       })},
      {.name = "fastemit_loss_only",
       .check = "accuracy",
       .description = "FastEmit scales the loss but not the gradient",
       .before = [](Tampering& run) { run.problem.options.fastemit_lambda = 0; },
       .after = each([](Tampering& run, Index b) {
         change_loss(run, b, [&](double loss) { return loss * (1 + run.given.options.fastemit_lambda); });
       })},
      {.name = "delay_from_padding",
       .check = "accuracy",
       .description = "the delay penalty is centred on the padded length",
       .quirk = Quirk::delay_from_padding},
  };
}

}  // namespace

std::vector<Fault> arithmetic_faults() {
  std::vector<Fault> faults;
  for (const auto part : {edge_faults, size_faults, number_faults, convention_faults})
    std::ranges::move(part(), std::back_inserter(faults));
  return faults;
}

}  // namespace losscheck
