#include "kernels/lattices/batch.h"

namespace losscheck::kernels::LOSSCHECK_BUILD {
namespace {

struct IntegerInputs {
  Indices targets;         ///< [B, U]
  Indices input_lengths;   ///< [B]
  Indices target_lengths;  ///< [B]
  Indices ranges;          ///< [B, T, width]
  Indices durations;       ///< [duration_count]
  int width;               ///< R, or 0 if the op is not pruned.
  int duration_count;
  int extra_blanks;
  Durations duration_kind;
};

/// This and the next two are called by a whole block, and return the status bits that the calling thread found.
__device__ int copy_labels(const Batch& batch, const IntegerInputs& inputs, int64_t b, int symbols) {
  int faults = 0;
  for (int u = thread_index(); u < symbols; u += block_size()) {
    const int64_t label = inputs.targets(b, u);
    const bool is_blank = label <= batch.blank && label >= batch.blank - inputs.extra_blanks;
    if (label < 0 || label >= batch.classes || is_blank) faults = LOSSCHECK_BAD_TARGET;
    batch.labels[b * batch.symbols + u] = static_cast<int>(label);
  }
  return faults;
}

__device__ int copy_windows(const Batch& batch, const IntegerInputs& inputs, int64_t b, int frames) {
  int faults = 0;
  for (int64_t i = thread_index(); i < int64_t{frames} * inputs.width; i += block_size()) {
    const auto [t, r] = split(i, inputs.width);
    if (!is_valid_range(inputs.ranges, b, t, r, batch.symbols)) faults = LOSSCHECK_BAD_RANGE;
    if (r == 0) batch.window_starts[b * batch.frames + t] = static_cast<int>(inputs.ranges(b, t, 0));
  }
  return faults;
}

__device__ int copy_durations(const Batch& batch, const IntegerInputs& inputs, int64_t b) {
  int faults = 0;
  const bool must_ascend = inputs.duration_kind == Durations::of_extra_inputs;
  const int64_t shortest = inputs.duration_kind == Durations::of_extra_blanks ? 1 : 0;
  for (int i = thread_index(); i < inputs.duration_count; i += block_size()) {
    const int64_t duration = inputs.durations(i);
    const bool out_of_order = must_ascend && i > 0 && duration <= inputs.durations(i - 1);
    if (duration < shortest || out_of_order) faults = LOSSCHECK_BAD_DURATION;
    // Every duration past the last frame has the same effect, and this one cannot overflow.
    const int64_t limited = lesser<int64_t>(duration, batch.frames + 1);
    // Even a bad duration must not lead out of the lattice.
    if (b == 0) batch.durations[i] = static_cast<int>(greater(limited, shortest));
  }
  return faults;
}

__device__ void clear_slots(const Batch& batch, int64_t b) {
  for (int v = thread_index(); v < batch.classes; v += block_size()) {
    batch.slot_of_class[b * batch.classes + v] = v == batch.blank ? 0 : Batch::no_slot;
  }
}

/// The first thread to meet a label gives it the next slot. `slot_count` is shared by the block.
__device__ void claim_slots(const Batch& batch, int64_t b, int symbols, int& slot_count) {
  for (int u = thread_index(); u < symbols; u += block_size()) {
    const int label = batch.label(b, u);
    int* slot = &batch.slot_of_class[b * batch.classes + label];
    if (atomicCAS(slot, Batch::no_slot, 0) != Batch::no_slot) continue;
    const int claimed = atomicAdd(&slot_count, 1);
    atomicAdd(slot, claimed);
    batch.class_of_slot[b * batch.slots + claimed] = label;
  }
}

struct PrepareStorage {
  int faults;
  int slots;
};

/// One block to a sequence.
__global__ void prepare_batch(Batch batch, IntegerInputs inputs, float delay_penalty, std::int32_t* status) {
  auto& shared = shared_storage<PrepareStorage>();
  const int64_t b = blockIdx.x;
  const int64_t frames = inputs.input_lengths(b);
  const int64_t symbols = inputs.target_lengths(b);
  const int bad_lengths = length_faults(frames, batch.frames, symbols, batch.symbols);
  if (thread_index() == 0) shared = {.faults = bad_lengths, .slots = 1};
  __syncthreads();  // Publishes the counters.

  int faults = copy_durations(batch, inputs, b);
  if (bad_lengths == 0) {
    faults |= copy_labels(batch, inputs, b, static_cast<int>(symbols));
    faults |= copy_windows(batch, inputs, b, static_cast<int>(frames));
  }
  if (faults != 0) atomicOr(&shared.faults, faults);
  if (batch.slots > 0) clear_slots(batch, b);
  __syncthreads();  // Publishes the faults and the empty slots.

  const bool usable = shared.faults == 0;
  if (usable && batch.slots > 0) claim_slots(batch, b, static_cast<int>(symbols), shared.slots);
  __syncthreads();  // Publishes the number of slots.

  if (thread_index() != 0) return;
  if (batch.slots > 0) batch.class_of_slot[b * batch.slots] = batch.blank;
  Sequence sequence{};
  sequence.frames = usable ? static_cast<int>(frames) : 0;
  sequence.symbols = usable ? static_cast<int>(symbols) : 0;
  sequence.slots = shared.slots;
  sequence.status = shared.faults;
  // The bonus of early symbols could cancel a mask, or the penalty of late ones, in the total.
  const float largest_bonus = delay_penalty * static_cast<float>(sequence.frames) / 2;
  if (largest_bonus * static_cast<float>(sequence.symbols) > deep_score) sequence.marks = Sequence::deep;
  batch.sequences[b] = sequence;
  if (status != nullptr) status[b] = shared.faults;
}

}  // namespace

Batch::Batch(const losscheck_problem& problem, Arena& arena)
    : size(problem.batch),
      frames(static_cast<int>(problem.frames)),
      symbols(static_cast<int>(problem.symbols)),
      classes(static_cast<int>(problem.classes)),
      blank(static_cast<int>(problem.blank)),
      slots(problem.op == LOSSCHECK_CTC || problem.op == LOSSCHECK_RNNT_SIMPLE ? lesser(classes, symbols + 1) : 0),
      sequences(arena.take<Sequence>({size})),
      labels(arena.take<int>({size, symbols})),
      window_starts(problem.op == LOSSCHECK_RNNT_PRUNED ? arena.take<int>({size, frames}) : nullptr),
      durations(arena.take<int>({problem.duration_count})),
      slot_of_class(arena.take<int>({size, slots > 0 ? classes : 0})),
      class_of_slot(arena.take<int>({size, slots})) {}

void Batch::prepare(const losscheck_problem& problem, std::int32_t* status, void* stream) const {
  const int width = problem.op == LOSSCHECK_RNNT_PRUNED ? static_cast<int>(problem.width) : 0;
  const int duration_count = has_durations(problem) ? static_cast<int>(problem.duration_count) : 0;
  const IntegerInputs inputs{.targets = Argument("targets", problem.targets, {size, symbols}).indices(),
                             .input_lengths = Argument("input_lengths", problem.input_lengths, {size}).indices(),
                             .target_lengths = Argument("target_lengths", problem.target_lengths, {size}).indices(),
                             .ranges = Argument("ranges", problem.ranges, {size, frames, width}).indices(),
                             .durations = Argument("durations", problem.durations, {duration_count}).indices(),
                             .width = width,
                             .duration_count = duration_count,
                             .extra_blanks = static_cast<int>(extra_blanks(problem)),
                             .duration_kind = op_row(problem).durations};
  // A thread for each label, for each two ranges and for each eight classes, up to the largest block.
  constexpr int most_warps = 32;
  const int64_t work = symbols + int64_t{frames} * width / 2 + (slots > 0 ? classes / 8 : 0);
  const auto warps = static_cast<int>(lesser<int64_t>(work / warp_size + 1, most_warps));
  launch(prepare_batch, size, warps * warp_size, stream, *this, inputs, static_cast<float>(problem.delay_penalty),
         status);
}

}  // namespace losscheck::kernels::LOSSCHECK_BUILD
