// The token-and-duration transducer. Its tokens go through the joiner's stages, and its durations through these.
//
// For each duration d, node (t, u) has a blank arc to (t + d, u) and a symbol arc to (t + d, u + 1). Each weighs its
// token's weight times the duration's. A blank must move on, and only a blank may land on frame T.
#include "kernels/lattices/jump_lattice.h"
#include "kernels/ops/deep_joiner.h"

namespace losscheck::kernels::LOSSCHECK_BUILD {
namespace {

/// A `Lattice` of jump_lattice.h, with a move for each duration.
template <typename Real>
struct TdtLattice {
  TransducerLattice<Real> tokens;
  Extended<Real>* duration_weights;  ///< [D, B, cells]
  Real* duration_flows;              ///< [D, B, cells]
  int64_t plane;                     ///< B * cells
  int duration_count;                ///< D

  [[nodiscard]] __device__ int moves() const { return duration_count; }
  [[nodiscard]] __device__ int duration(int i) const { return tokens.batch.durations[i]; }

  [[nodiscard]] __device__ Extended<Real> arriving(int64_t b, const Sequence& sequence, int t, int u) const {
    Extended<Real> sum = t == 0 && u == 0 ? Extended<Real>::one() : Extended<Real>::zero();
    if (t == sequence.frames && u < sequence.symbols) return sum;
    for (int i = 0; i < duration_count; ++i) {
      const int from = t - duration(i);
      if (from < 0) break;  // The durations ascend.
      if (from < t) {
        const int64_t cell = tokens.layout(b, from, u);
        sum = sum + tokens.alpha[cell] * tokens.arcs[cell].blank * duration_weights[i * plane + cell];
      }
      if (u > 0 && t < sequence.frames) {
        const int64_t cell = tokens.layout(b, from, u - 1);
        sum = sum + tokens.alpha[cell] * tokens.arcs[cell].symbol * duration_weights[i * plane + cell];
      }
    }
    return sum;
  }

  /// The weight of all ways to the end that leave (t, u) with duration i.
  [[nodiscard]] __device__ Arcs<Real> onward(int64_t b, const Sequence& sequence, int t, int u, int i) const {
    const int to = t + duration(i);
    const int64_t cell = tokens.layout(b, t, u);
    const Arcs<Real> arcs = tokens.arcs[cell];
    const Extended<Real> weight = duration_weights[i * plane + cell];
    Arcs<Real> ways{.blank = Extended<Real>::zero(), .symbol = Extended<Real>::zero()};
    if (to > t && to <= sequence.frames) ways.blank = arcs.blank * weight * tokens.beta[tokens.layout(b, to, u)];
    if (u < sequence.symbols && to < sequence.frames) {
      ways.symbol = arcs.symbol * weight * tokens.beta[tokens.layout(b, to, u + 1)];
    }
    return ways;
  }

  __device__ void record(int64_t cell, int i, Real flow) const { duration_flows[i * plane + cell] = flow; }
};

/// A node's duration weights are the softmax of its row of `inputs` [B, T, U+1, D].
template <typename Storage, typename Real>
__global__ void tdt_duration_scores(TdtLattice<Real> lattice, RowPlan plan, Rows<Storage> inputs) {
  const Batch& batch = lattice.tokens.batch;
  const JoinerRow own = own_joiner_row(batch, plan, batch.positions());
  const int64_t row = own.inside ? inputs.offset(own.b, own.t, own.r) : no_row;
  const Normaliser<Real> normaliser = normalise_rows(plan, inputs, row);
  if (!own.inside) return;
  if (!normaliser.is_valid()) batch.mark_invalid(own.b);
  const int64_t cell = lattice.tokens.layout(own.b, own.t, own.u);
  for (int i = 0; i < lattice.duration_count; ++i) {
    lattice.duration_weights[i * lattice.plane + cell] = normaliser.weight(inputs.load(row, i));
  }
}

/// grad[i] = grad_loss * (node * probability - used), where `used` is the occupancy of both arcs with duration i, and
/// `node` that of all the node's arcs. `grad` is [B, T, U+1, D].
template <typename Storage, typename Real>
__global__ void tdt_duration_gradient(TdtLattice<Real> lattice, RowPlan plan, Rows<Storage> grad,
                                      LossWeights<Real> grad_loss) {
  const TransducerLattice<Real>& tokens = lattice.tokens;
  const JoinerRow own = own_joiner_row(tokens.batch, plan, tokens.batch.positions());
  if (own.index < 0) return;
  const Sequence& sequence = tokens.batch.sequences[own.b];
  const ArcValues<Real> counts =
      own.inside && sequence.has_paths != 0 ? tokens.counts(own.b, own.t, own.u) : ArcValues<Real>{0, 0};
  const Real node = counts.blank + counts.symbol;
  for (int i = 0; i < lattice.duration_count; ++i) {
    Real value = own.inside && sequence.invalid != 0 ? canonical_nan<Real>() : 0;
    if (node > 0) {
      const int64_t cell = i * lattice.plane + tokens.layout(own.b, own.t, own.u);
      const Real used = occupancy_of(lattice.duration_flows[cell], tokens.cut(own.b, own.t, own.u));
      value = grad_loss(own.b) * fma(node, to_plain(lattice.duration_weights[cell]), -used);
    }
    grad.at(grad.offset(own.b, own.t, own.r), i) = to_output<Storage>(value);
  }
}

/// The same arcs, for a deep sequence.
template <typename Storage>
struct TdtGraph {
  using Real = Working<Storage>;

  DeepJoinerScores<Storage> scores;
  Rows<Storage> durations;  ///< [B, T, U+1, D]
  RowPlan plan;
  Real* duration_flows;  ///< [D, B, cells]
  int64_t plane;         ///< B * cells
  double sigma;

  struct Row {
    WideArcs tokens;
    Normaliser<Real> normaliser;  ///< Of the durations.
  };

  [[nodiscard]] __device__ Row row(DeepNode node) const {
    const WideArcs tokens = scores(node);
    const Wide discount{-sigma, 0};
    const int64_t own_row = node.has_arcs ? durations.offset(node.b, node.t, node.u) : no_row;
    return {.tokens = {.blank = tokens.blank + discount, .symbol = tokens.symbol + discount},
            .normaliser = normalise_rows(plan.for_all_lanes(), durations, own_row)};
  }
  [[nodiscard]] __device__ int moves() const { return plan.classes; }
  [[nodiscard]] __device__ Move move(DeepNode node, const Row& own, int i) const {
    const Batch& batch = scores.joiner.lattice.batch;
    const int frames = batch.sequences[node.b].frames;
    const int to = node.t + batch.durations[i];
    const Wide duration = own.normaliser.wide_score(durations.load(durations.offset(node.b, node.t, node.u), i));
    WideArcs arcs;
    if (to > node.t && to <= frames) arcs.blank = own.tokens.blank + duration;
    if (to < frames) arcs.symbol = own.tokens.symbol + duration;
    return {.scores = arcs, .blank_frame = to, .symbol_frame = to};
  }
  __device__ void record(int64_t cell, int i, double flow) const {
    duration_flows[i * plane + cell] = static_cast<Real>(flow);
  }
};

template <typename Storage>
class Tdt final : public Loss {
  using Real = Working<Storage>;

 public:
  Tdt(const losscheck_problem& problem, Arena& arena)
      : problem_(problem),
        joiner_(problem, arena),
        lattice_{.tokens = joiner_.lattice,
                 .duration_weights = nullptr,
                 .duration_flows = nullptr,
                 .plane = problem.batch * joiner_.lattice.layout.cells_per_sequence(),
                 .duration_count = static_cast<int>(problem.duration_count)},
        plan_(joiner_.plan.rows, problem.duration_count) {
    lattice_.duration_weights = arena.take<Extended<Real>>({problem.duration_count, lattice_.plane});
    lattice_.duration_flows = arena.take<Real>({problem.duration_count, lattice_.plane});
  }

  void forward(void* loss, std::int32_t* status, void* stream) const override {
    const TransducerLattice<Real>& tokens = lattice_.tokens;
    const Rows<Storage> logits = joiner_.rows(problem_, "logits", problem_.logits);
    tokens.batch.prepare(problem_, status, stream);
    joiner_.fill_arcs(logits, stream);
    launch_threads(tdt_duration_scores<Storage, Real>, plan_.threads(), stream, lattice_, plan_, durations_of(logits));
    const LossOutput<Real> output(problem_, loss);
    solve_jumps(lattice_, output, stream);

    const TdtGraph<Storage> graph{.scores = {.joiner = joiner_, .logits = logits},
                                  .durations = durations_of(logits),
                                  .plan = plan_,
                                  .duration_flows = lattice_.duration_flows,
                                  .plane = lattice_.plane,
                                  .sigma = problem_.sigma};
    launch_deep(deep_transducer<Real, TdtGraph<Storage>>, tokens.batch, stream, tokens, graph,
                DeepOutput<Real>{.output = output, .status = status});
  }

  void backward(const Gradients& gradients, void* stream) const override {
    const Rows<Storage> grad = joiner_.rows(problem_, "grad", gradients.grad);
    const LossWeights<Real> grad_loss = loss_weights<Real>(gradients.grad_loss, problem_.batch);
    joiner_.write_gradient(joiner_.rows(problem_, "logits", problem_.logits), grad, grad_loss, stream);
    launch_threads(tdt_duration_gradient<Storage, Real>, plan_.threads(), stream, lattice_, plan_, durations_of(grad),
                   grad_loss);
  }

  void read_stage(losscheck_stage stage, void* values, void* stream) const override {
    lattice_.tokens.read_stage(stage, static_cast<Real*>(values), stream);
  }

 private:
  /// From a view of each row's V classes to one of the D inputs that follow them.
  [[nodiscard]] Rows<Storage> durations_of(Rows<Storage> rows) const {
    if (plan_.rows > 0) rows.data += problem_.classes * rows.class_stride;
    return rows;
  }

  const losscheck_problem& problem_;
  Joiner<Storage> joiner_;
  TdtLattice<Real> lattice_;
  RowPlan plan_;
};

}  // namespace

void use_tdt(const losscheck_problem& problem, Arena& arena, LossUser user) {
  use_loss<Tdt>("logits", problem.logits.dtype, problem, arena, user);
}

}  // namespace losscheck::kernels::LOSSCHECK_BUILD
