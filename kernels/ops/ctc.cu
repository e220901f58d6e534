// CTC's first and last stage: logits to weights, and flows to the gradient.
#include "kernels/lattices/deep_ctc.h"
#include "kernels/ops/log_scores.h"

namespace losscheck::kernels::LOSSCHECK_BUILD {
namespace {

/// A lane's own frame, as its group needs to know it.
struct Frame {
  int64_t index;  ///< b * T + t
  int b;
  int slots;  ///< 0 in padding.
};

/// weights[b, t, slot] = softmax(logits[b, t])[the slot's class]. `logits` is [B, T, V], and `normalisers` [B, T].
template <typename Storage, typename Real>
__global__ void ctc_scores(CtcLattice<Real> lattice, RowPlan plan, Rows<Storage> logits, Normaliser<Real>* normalisers,
                           bool log_scores) {
  const Batch& batch = lattice.batch;
  Frame own{.index = plan.owned_row(), .b = 0, .slots = 0};
  int64_t own_row = no_row;
  if (own.index >= 0) {
    const auto [b, t] = split(own.index, batch.frames);
    if (t < batch.sequences[b].frames) {
      own = {.index = own.index, .b = static_cast<int>(b), .slots = batch.sequences[b].slots};
      own_row = logits.offset(b, t);
    }
  }
  const RowSum<Real> own_sum = sum_rows(plan, logits, own_row);
  const Normaliser<Real> own_normaliser = own_sum.normaliser(log_scores);
  if (own_row != no_row) {
    normalisers[own.index] = own_normaliser;
    if (!own_normaliser.is_valid()) batch.mark_invalid(own.b);
    if (log_scores) inspect_log_scores<Storage>(batch.sequences[own.b], own_sum, batch.classes);
  }

  for_each_pass(plan, own_row != no_row, [&](RowPass pass) {
    const Frame frame = shuffle(own, pass.owner);
    const int64_t row = shuffle(own_row, pass.owner);
    const Normaliser<Real> normaliser = shuffle(own_normaliser, pass.owner);
    for (int slot = pass.member; slot < frame.slots; slot += plan.group()) {
      const int v = batch.class_of_slot[int64_t{frame.b} * batch.slots + slot];
      lattice.weights[frame.index * batch.slots + slot] = normaliser.weight(logits.load(row, v));
      if (!lattice.loss_only) lattice.slot_flows[frame.index * batch.slots + slot] = 0;
    }
  });
}

/// grad[b, t, v] = grad_loss[b] * (probability - used), where `used` is the occupancy of the states of class v.
/// The first term is written for the whole row, and then the classes that have a slot are replaced.
/// `logits` and `grad` are [B, T, V], and `normalisers` [B, T].
template <typename Storage, typename Real>
__global__ void ctc_gradient(CtcLattice<Real> lattice, RowPlan plan, Rows<Storage> logits, Rows<Storage> grad,
                             const Normaliser<Real>* normalisers, LossWeights<Real> grad_loss, bool log_scores) {
  const Batch& batch = lattice.batch;
  Frame own{.index = plan.owned_row(), .b = 0, .slots = 0};
  auto own_term = SoftmaxTerm<Real>::constant(no_row, 0);
  if (own.index >= 0) {
    const auto [b, t] = split(own.index, batch.frames);
    const Sequence& sequence = batch.sequences[b];
    const bool inside = t < sequence.frames;
    own_term =
        SoftmaxTerm<Real>::constant(grad.offset(b, t), inside && sequence.invalid != 0 ? canonical_nan<Real>() : 0);
    if (inside && sequence.has_paths != 0) {
      own = {.index = own.index, .b = static_cast<int>(b), .slots = sequence.slots};
      const Normaliser<Real> normaliser = normalisers[own.index];
      if (!log_scores) {
        own_term = {.input = logits.offset(b, t),
                    .output = own_term.output,
                    .shift = normaliser.shift,
                    .scale = normaliser.scale,
                    .factor = grad_loss(b)};
      }
    }
  }

  for_each_pass(plan, own.index >= 0, [&](RowPass pass) {
    const Frame frame = shuffle(own, pass.owner);
    const SoftmaxTerm<Real> term = shuffle(own_term, pass.owner);
    write_softmax_term(plan, logits, grad, term, pass.member, Format<Real>::infinity);
    for (int slot = pass.member; slot < frame.slots; slot += plan.group()) {
      const FlowSum flow = lattice.slot_flows[frame.index * batch.slots + slot];
      if (flow == 0) continue;
      // The stored weight stands in for the logit, which may be overwritten by now.
      const Real probability = log_scores ? 0 : to_plain(lattice.weights[frame.index * batch.slots + slot]);
      const Real used = occupancy_of(from_fixed<Real>(flow), lattice.frame_flows[frame.index]);
      const int v = batch.class_of_slot[int64_t{frame.b} * batch.slots + slot];
      grad.at(term.output, v) = to_output<Storage>(grad_loss(frame.b) * (probability - used));
    }
  });
}

template <typename Storage>
class Ctc final : public Loss {
  using Real = Working<Storage>;

 public:
  Ctc(const losscheck_problem& problem, Arena& arena)
      : problem_(problem),
        lattice_(problem, arena),
        plan_(problem.batch * problem.frames, problem.classes),
        normalisers_(arena.take<Normaliser<Real>>({plan_.rows})) {}

  void forward(void* loss, std::int32_t* status, void* stream) const override {
    const Rows<Storage> logits = rows("logits", problem_.logits);
    lattice_.batch.prepare(problem_, status, stream);
    launch_threads(ctc_scores<Storage, Real>, plan_.threads(), stream, lattice_, plan_, logits, normalisers_,
                   problem_.log_scores != 0);
    const LossOutput<Real> output(problem_, loss);
    lattice_.solve(output, stream);
    const CtcInputs<Storage> inputs{.logits = logits, .normalisers = normalisers_};
    inputs.solve_deep(lattice_, {.output = output, .status = status}, stream);
  }

  void backward(const Gradients& gradients, void* stream) const override {
    launch_threads(ctc_gradient<Storage, Real>, plan_.threads(), stream, lattice_, plan_,
                   rows("logits", problem_.logits), rows("grad", gradients.grad), normalisers_,
                   loss_weights<Real>(gradients.grad_loss, problem_.batch), problem_.log_scores != 0);
  }

  void read_stage(losscheck_stage stage, void* values, void* stream) const override {
    lattice_.read_stage(stage, static_cast<Real*>(values), stream);
  }

 private:
  Rows<Storage> rows(const char* name, const losscheck_array& array) const {
    return Argument(name, array, {problem_.batch, problem_.frames, problem_.classes}).template rows<Storage>();
  }

  const losscheck_problem& problem_;
  CtcLattice<Real> lattice_;
  RowPlan plan_;
  Normaliser<Real>* normalisers_;  ///< [B, T]
};

}  // namespace

void use_ctc(const losscheck_problem& problem, Arena& arena, LossUser user) {
  use_loss<Ctc>("logits", problem.logits.dtype, problem, arena, user);
}

}  // namespace losscheck::kernels::LOSSCHECK_BUILD
