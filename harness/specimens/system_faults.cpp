// Faults in how memory, threads and bad input are handled.
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <cstring>
#include <mutex>
#include <thread>

#include "cases/transform.h"
#include "harness/specimens/faults.h"
#include "kernels/emulator/emulator.h"

namespace losscheck {
namespace {

double workspace_value(const Tampering& run) {
  double value = 0;
  std::memcpy(&value, run.arrays.at("workspace").data, sizeof value);
  return value;
}

Tensor& main_input(Tampering& run) { return run.problem.inputs.at(spec(run.given.op).inputs.front().name); }

std::byte* main_input_address(const Tampering& run) {
  return run.arrays.at(spec(run.given.op).inputs.front().name).data;
}

/// Moves each gradient element by up to a few ulps, as another order of summation would.
void jitter(Tampering& run, Index b, std::uint64_t state) {
  const double ulp = 2 * facts(working_dtype(run.given.dtype())).unit_roundoff;
  change_gradient(run, b, [&](double value) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    return value * (1 + ulp * static_cast<double>(state >> 63U));
  });
}

/// Reads the main input as if it were dense, from `data` on.
void read_dense(Tampering& run, const std::byte* data) {
  std::copy_n(data, main_input(run).byte_count(), main_input(run).data());
}

void clamp_input(Tampering& run, const char* name, double low, double high) {
  if (!run.problem.inputs.contains(name)) return;
  Tensor& tensor = run.problem.inputs.at(name);
  for (Index i = 0; i < tensor.size(); ++i) tensor.set(i, std::min(std::max(tensor.get(i), low), high));
}

/// Replaces the labels that `is_bad` picks with one that is valid.
void repair_labels(Tampering& run, const std::function<bool(Index)>& is_bad) {
  if (!spec(run.given.op).is_loss()) return;
  Tensor& targets = run.problem.inputs.at(names::targets);
  for (Index i = 0; i < targets.size(); ++i) {
    if (is_bad(targets.integer(i))) targets.set(i, run.given.options.blank == 0 ? 1 : 0);
  }
}

std::vector<Fault> memory_faults() {
  return {
      {.name = "stale_workspace",
       .check = "memory",
       .description = "the loss is added to a workspace that is never cleared",
       .after =
           [](Tampering& run) {
             for_each_loss(
                 run, [&](Index b) { change_loss(run, b, [&](double loss) { return loss + workspace_value(run); }); });
           }},
      {.name = "stale_maximum",
       .check = "memory",
       .description = "a running maximum starts from whatever the workspace holds",
       .after =
           [](Tampering& run) {
             for_each_loss(run, [&](Index b) {
               change_loss(run, b, [&](double loss) { return loss + std::fmax(workspace_value(run), 0); });
             });
           }},
      {.name = "padding_unwritten",
       .check = "memory",
       .description = "the gradient's padding is never written",
       .after = [](Tampering& run) { run.writes_padding = false; }},
      {.name = "buffer_overrun",
       .check = "memory",
       .description = "it writes one byte past the loss",
       .after =
           [](Tampering& run) {
             if (!run.outputs.contains(names::loss)) return;
             const RawArray& loss = run.arrays.at(names::loss);
             if (loss.data != nullptr) loss.data[loss.shape[0] * facts(loss.dtype).bytes] = std::byte{0};
           }},
      {.name = "input_overwritten",
       .check = "memory",
       .description = "it uses the logits as scratch space",
       .after =
           [](Tampering& run) {
             if (run.outputs.contains(names::grad) && main_input_address(run) != nullptr)
               *main_input_address(run) ^= std::byte{1};
           }},
      {.name = "padding_read",
       .check = "padding",
       .description = "padded frames are masked by multiplying them by 0",
       .after =
           [](Tampering& run) {
             if (!run.outputs.contains(names::grad)) return;
             const Tensor& logits = run.given[names::logits];
             for_each_padding(run.given, spec(run.given.op).inputs.front(), [&](Index first, Index count) {
               double masked = 0;
               for (Index i = first; i < first + count; ++i) masked += 0 * logits.get(i);
               change_loss(run, unravel(first, logits.shape())[0], [&](double loss) { return loss + masked; });
             });
           }},
      {.name = "padded_label_read",
       .check = "padding",
       .description = "the label just past the target changes the loss if it is the blank",
       .after =
           [](Tampering& run) {
             for_each_loss(run, [&](Index b) {
               const Index padded = run.given.sizes().symbols;
               if (run.given.symbols(b) == padded ||
                   run.given[names::targets].integer(b * padded + run.given.symbols(b)) != run.given.options.blank)
                 return;
               change_loss(run, b, [](double loss) { return loss + 0.01; });
             });
           }},
      {.name = "out_of_memory",
       .check = "accuracy",
       .description = "it copies the logits so often that a long batch does not fit",
       .before =
           [](Tampering& run) {
             if (main_input(run).size() > 50000) throw std::bad_alloc();
           }},
      {.name = "strides_ignored",
       .check = "layout",
       .description = "the logits are read as if they were contiguous",
       .before = [](Tampering& run) { read_dense(run, main_input_address(run)); }},
      {.name = "alignment_assumed",
       .check = "layout",
       .description = "a vector load rounds the logits' address down",
       .before =
           [](Tampering& run) {
             const std::byte* data = main_input_address(run);
             const std::uintptr_t excess = reinterpret_cast<std::uintptr_t>(data) % 16;
             if (excess != 0) read_dense(run, data - excess);
           }},
      {.name = "host_targets_crash",
       .check = "layout",
       .description = "targets on the host crash it",
       .before =
           [](Tampering& run) {
             if (!run.arrays.contains(names::targets)) return;
             const std::byte* targets = run.arrays.at(names::targets).data;
             // The emulator would read host memory, where a GPU faults.
             if (targets != nullptr && !kernels::emulator::device_can_reach(targets)) std::abort();
           },
       .crashes = true},
      {.name = "empty_batch_crash",
       .check = "accuracy",
       .description = "an empty batch crashes it",
       .before =
           [](Tampering& run) {
             if (run.given.sizes().batch == 0) std::abort();
           },
       .crashes = true},
  };
}

std::vector<Fault> order_faults() {
  return {
      {.name = "process_dependent",
       .check = "repeatability",
       .description = "the order of a sum is chosen anew in each process",
       .after =
           [](Tampering& run) {
             for_each_loss(run, [&](Index b) { jitter(run, b, getpid() * 0x9e3779b97f4a7c15U); });
           }},
      {.name = "cached_lengths",
       .check = "repeatability",
       .description = "lengths are cached, with the shapes as the key",
       .before =
           [](Tampering& run) {
             static std::mutex mutex;
             static std::pair<Shape, Tensor> cache;
             if (run.given.op != Op::ctc) return;
             const std::scoped_lock lock(mutex);
             if (cache.first != main_input(run).shape())
               cache = {main_input(run).shape(), run.problem[names::input_lengths]};
             run.problem.inputs[names::input_lengths] = cache.second;
           }},
      {.name = "neighbour_leak",
       .check = "batch",
       .description = "a thousandth of each loss leaks into the next, shorter sequence",
       .after =
           [](Tampering& run) {
             for_each_loss(run, [&](Index b) {
               if (b == 0 || run.given.frames(b) >= run.given.frames(b - 1)) return;
               change_loss(run, b, [&](double loss) { return loss + run.outputs.at(names::loss).get(b - 1) / 1000; });
             });
           }},
      {.name = "shared_scratch",
       .check = "concurrency",
       .description = "all threads share one scratch buffer",
       .after =
           [](Tampering& run) {
             static std::atomic<double> scratch;
             if (!run.outputs.contains(names::loss) || run.outputs.at(names::loss).size() == 0) return;
             scratch = run.outputs.at(names::loss).get(0);
             constexpr std::chrono::milliseconds wait_for_device{2};
             std::this_thread::sleep_for(wait_for_device);
             run.outputs.at(names::loss).set(0, scratch);
           }},
  };
}

std::vector<Fault> input_faults() {
  return {
      {.name = "label_unchecked",
       .check = "bad_input",
       .description = "a label past the vocabulary is used",
       .before =
           [](Tampering& run) { repair_labels(run, [&](Index label) { return label >= run.given.sizes().classes; }); }},
      {.name = "blank_label_accepted",
       .check = "bad_input",
       .description = "the blank is accepted as a label",
       .before =
           [](Tampering& run) { repair_labels(run, [&](Index label) { return label == run.given.options.blank; }); }},
      {.name = "length_unchecked",
       .check = "bad_input",
       .description = "a length past its axis is used",
       .before =
           [](Tampering& run) {
             clamp_input(run, names::input_lengths, -HUGE_VAL, static_cast<double>(run.given.sizes().frames));
           }},
      {.name = "range_unchecked",
       .check = "bad_input",
       .description = "a window past the last position is used",
       .before =
           [](Tampering& run) {
             if (!run.given.inputs.contains(names::ranges)) return;
             const Sizes sizes = run.given.sizes();
             Tensor& ranges = run.problem.inputs.at(names::ranges);
             for (Index i = 0; i < ranges.size(); ++i) {
               ranges.set(i, static_cast<double>(
                                 std::min(ranges.integer(i), sizes.symbols + 1 - sizes.width + i % sizes.width)));
             }
           }},
  };
}

}  // namespace

std::vector<Fault> system_faults() {
  std::vector<Fault> faults;
  for (const auto part : {memory_faults, order_faults, input_faults})
    std::ranges::move(part(), std::back_inserter(faults));
  return faults;
}

}  // namespace losscheck
