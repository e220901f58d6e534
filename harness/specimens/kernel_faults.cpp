// Faults in kernels that run on the emulator. Each kernel redoes one stage of the textbook.
#include "harness/specimens/faults.h"
#include "harness/specimens/faulty_kernels.h"

namespace losscheck {
namespace {

namespace emulated = kernels::on_emulator;
namespace faulty = emulated::faulty;

int thread_for_each_position(Index symbols) {
  return static_cast<int>(emulated::divide_up(symbols + 1, emulated::warp_size) * emulated::warp_size);
}

/// One sequence's rows of two outputs, as the kernels take them.
class ArcRows {
 public:
  ArcRows(const Tensor& blanks, const Tensor& symbols, Index b)
      : blanks_(slice_of(blanks, b)), symbols_(slice_of(symbols, b)), padded_symbols_(symbols.shape().back()) {}

  [[nodiscard]] faulty::ArcTable table() const {
    return {.blanks = blanks_.data(), .symbols = symbols_.data(), .padded_symbols = padded_symbols_};
  }

 private:
  std::vector<double> blanks_;
  std::vector<double> symbols_;
  Index padded_symbols_;
};

template <bool WholeBlockWaits>
void store_losses(Tampering& run, int threads) {
  std::vector<int> symbols;
  for_each_loss(run, [&](Index b) { symbols.push_back(static_cast<int>(run.problem.symbols(b))); });
  if (symbols.empty()) return;
  Tensor& loss = run.outputs.at(names::loss);
  const std::vector<double> totals = loss.values();
  std::vector<double> stored(totals.size());
  emulated::launch(faulty::store_loss<WholeBlockWaits>, loss.size(), threads, nullptr, symbols.data(), totals.data(),
                   stored.data());
  loss.write(0, stored);
}

void store_losses_from_any_block(Tampering& run) {
  store_losses<true>(run, thread_for_each_position(run.problem.sizes().symbols));
}

void store_losses_without_waiting(Tampering& run) {
  store_losses<false>(run, std::min(thread_for_each_position(run.problem.sizes().symbols), faulty::largest_block));
}

/// The kernel takes CTC on logits, for the sequences that have a path and fit a block.
void sweep_with_one_barrier(Tampering& run) {
  const Problem& problem = run.problem;
  if (problem.op != Op::ctc || !problem.options.normalize) return;
  const Arrays stages = textbook(problem, Quirk::none, true);
  for_each_loss(run, [&](Index b) {
    const int threads = thread_for_each_position(problem.symbols(b));
    if (threads > faulty::largest_block || !std::isfinite(stages.at(names::loss).get(b))) return;
    const ArcRows scores(stages.at(names::blank_score), stages.at(names::symbol_score), b);
    const std::vector<Index> labels = problem.labels(b);
    double log_total = 0;
    emulated::launch(faulty::ctc_log_total, 1, threads, nullptr, scores.table(), labels.data(),
                     static_cast<int>(problem.frames(b)), static_cast<int>(problem.symbols(b)), &log_total);
    if (std::isfinite(log_total)) run.outputs.at(names::loss).set(b, std::max(-log_total, 0.0));
  });
}

template <typename Real>
using SumKernel = void (*)(faulty::ArcTable occupancy, int symbols, Real* sums);

/// Divides each frame of CTC's gradient by the sum of its occupancies, which cancels the lattice's drift.
template <typename Real>
void cancel_drift_with(Tampering& run, SumKernel<Real> kernel) {
  const Sizes sizes = run.problem.sizes();
  Tensor& grad = run.outputs.at(names::grad);
  for_each_loss(run, [&](Index b) {
    const Index frames = run.problem.frames(b);
    if (frames == 0) return;
    const ArcRows occupancy(run.outputs.at(names::blank_occupancy), run.outputs.at(names::symbol_occupancy), b);
    std::vector<Real> sums(frames);
    emulated::launch(kernel, frames, emulated::warp_size, nullptr, occupancy.table(),
                     static_cast<int>(run.problem.symbols(b)), sums.data());
    for (Index t = 0; t < frames; ++t) {
      if (sums[t] == 0) continue;
      const Index first = (b * sizes.frames + t) * sizes.classes;
      for (Index i = first; i < first + sizes.classes; ++i) grad.set(i, grad.get(i) / sums[t]);
    }
  });
}

std::function<void(Tampering&)> cancel_drift(SumKernel<float> in_float, SumKernel<double> in_double) {
  return [=](Tampering& run) {
    if (run.problem.op != Op::ctc) return;
    if (run.problem.dtype() == Dtype::float64) {
      cancel_drift_with(run, in_double);
    } else {
      cancel_drift_with(run, in_float);
    }
  };
}

}  // namespace

std::vector<Fault> kernel_faults() {
  return {
      {.name = "launch_limit",
       .check = "accuracy",
       .description = "a kernel has a thread for each position, so more than 1,024 are an error",
       .after = store_losses_from_any_block},
      {.name = "short_shuffle",
       .check = "accuracy",
       .description = "a kernel sums CTC's occupancies over only 16 lanes of a warp",
       .after = cancel_drift(faulty::sum_by_shuffles<float>, faulty::sum_by_shuffles<double>)},
      {.name = "missing_barrier",
       .check = "accuracy",
       .description = "a kernel for CTC's alpha lets one warp overwrite what the next has yet to read",
       .after = sweep_with_one_barrier},
      {.name = "race",
       .check = "repeatability",
       .description = "past one warp of positions, a kernel may store the loss before another warp has written it",
       .after = store_losses_without_waiting},
      {.name = "float_atomics",
       .check = "repeatability",
       .description = "a kernel sums CTC's occupancies with atomics, so the gradient's low bits vary",
       .after = cancel_drift(faulty::sum_by_atomics<float>, faulty::sum_by_atomics<double>)},
  };
}

}  // namespace losscheck
