// The token-and-duration transducer. Its tokens go through the joiner's stages, and its durations through these.
//
// For each duration d, node (t, u) has a blank arc to (t + d, u) and a symbol arc to (t + d, u + 1). Each weighs its
// token's weight times the duration's. A blank must move on, and only a blank may land on frame T.
#include "kernels/joiner.h"

namespace losscheck::kernels::LOSSCHECK_BUILD {
namespace {

constexpr int most_tdt_threads = 512;

template <typename Real>
struct TdtLattice {
  TransducerLattice<Real> tokens;
  Extended<Real>* duration_weights;  ///< [D, B, cells]
  Real* duration_flows;              ///< Likewise.
  int64_t plane;
  int duration_count;

  [[nodiscard]] __device__ Extended<Real> arriving(int64_t b, const Sequence& sequence, int t, int u) const {
    Extended<Real> sum = t == 0 && u == 0 ? Extended<Real>::one() : Extended<Real>::zero();
    if (t == sequence.frames && u < sequence.symbols) return sum;
    for (int i = 0; i < duration_count && tokens.batch.durations[i] <= t; ++i) {
      const int from = t - tokens.batch.durations[i];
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
    const int to = t + tokens.batch.durations[i];
    const int64_t cell = tokens.layout(b, t, u);
    const Arcs<Real> arcs = tokens.arcs[cell];
    const Extended<Real> duration = duration_weights[i * plane + cell];
    Arcs<Real> ways{Extended<Real>::zero(), Extended<Real>::zero()};
    if (to > t && to <= sequence.frames) ways.blank = arcs.blank * duration * tokens.beta[tokens.layout(b, to, u)];
    if (u < sequence.symbols && to < sequence.frames) {
      ways.symbol = arcs.symbol * duration * tokens.beta[tokens.layout(b, to, u + 1)];
    }
    return ways;
  }

  [[nodiscard]] __device__ Extended<Real> leaving(int64_t b, const Sequence& sequence, int t, int u) const {
    Extended<Real> sum = t == sequence.frames && u == sequence.symbols ? Extended<Real>::one() : Extended<Real>::zero();
    for (int i = 0; t < sequence.frames && i < duration_count; ++i) {
      const Arcs<Real> ways = onward(b, sequence, t, u, i);
      sum = sum + (ways.blank + ways.symbol);
    }
    return sum;
  }
};

/// Block b computes sequence b's alpha, and block B + b its beta, one anti-diagonal at a time.
template <typename Real>
__global__ void __launch_bounds__(most_tdt_threads) tdt_sweep(TdtLattice<Real> lattice, LossOutput<Real> output) {
  const TransducerLattice<Real>& tokens = lattice.tokens;
  const bool backward = blockIdx.x >= tokens.batch.size;
  const int64_t b = blockIdx.x - (backward ? tokens.batch.size : 0);
  const Sequence sequence = tokens.batch.sequences[b];
  if (!backward) tokens.clear_cuts(b);
  auto* const swept = backward ? tokens.beta : tokens.alpha;
  const int last = sequence.frames + sequence.symbols;
  for (int step = 0; step <= last; ++step) {
    const int diagonal = backward ? last - step : step;
    for (int u = greater(diagonal - sequence.frames, 0) + thread_index(); u <= lesser(diagonal, sequence.symbols);
         u += block_size()) {
      const int t = diagonal - u;
      swept[tokens.layout(b, t, u)] =
          normalised(backward ? lattice.leaving(b, sequence, t, u) : lattice.arriving(b, sequence, t, u));
    }
    __syncthreads();  // Publishes this anti-diagonal.
  }
  if (backward || thread_index() != 0) return;
  tokens.totals[b] = tokens.alpha[tokens.layout(b, sequence.frames, sequence.symbols)];
  output.store(tokens.batch.sequences[b], b, tokens.totals[b]);
}

/// A frame's cut is the arcs that span its end.
template <typename Real>
__global__ void tdt_flows(TdtLattice<Real> lattice) {
  const TransducerLattice<Real>& tokens = lattice.tokens;
  const auto [b, t, u, has_arcs] = tokens.own_node();
  if (!has_arcs || tokens.batch.sequences[b].has_paths == 0) return;
  const int64_t cell = tokens.layout(b, t, u);
  const Extended<Real> alpha = tokens.alpha[cell];
  ArcValues<Real> sum{0, 0};
  for (int i = 0; i < lattice.duration_count; ++i) {
    const Arcs<Real> ways = lattice.onward(b, tokens.batch.sequences[b], t, u, i);
    const ArcValues<Real> flow{flow_of(alpha * ways.blank, tokens.totals[b]),
                               flow_of(alpha * ways.symbol, tokens.totals[b])};
    sum = {sum.blank + flow.blank, sum.symbol + flow.symbol};
    lattice.duration_flows[i * lattice.plane + cell] = flow.blank + flow.symbol;
    const FlowSum crossing = to_fixed(flow.blank + flow.symbol);
    for (int spanned = 0; crossing != 0 && spanned < tokens.batch.durations[i]; ++spanned) {
      atomicAdd(&tokens.cut(b, t + spanned, u), crossing);
    }
  }
  tokens.flows[cell] = sum;
}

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

template <typename Storage>
class Tdt final : public Loss {
  using Real = Working<Storage>;

 public:
  Tdt(const losscheck_problem& problem, Arena& arena)
      : problem_(problem),
        joiner_(problem, arena),
        lattice_{joiner_.lattice, nullptr, nullptr, problem.batch * joiner_.lattice.layout.cells_per_sequence(),
                 static_cast<int>(problem.duration_count)},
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
    launch(tdt_sweep<Real>, problem_.batch * (tokens.loss_only ? 1 : 2),
           lesser(tokens.layout.tiles * warp_size, most_tdt_threads), stream, lattice_,
           LossOutput<Real>(problem_, loss));
    if (!tokens.loss_only) launch_threads(tdt_flows<Real>, tokens.node_threads(), stream, lattice_);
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
