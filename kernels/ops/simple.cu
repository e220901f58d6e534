#include "kernels/ops/simple.h"

namespace losscheck::kernels::LOSSCHECK_BUILD {
namespace {

template <typename Storage, typename Real = Working<Storage>>
Simple<Storage> lay_out(const losscheck_problem& problem, Arena& arena) {
  const TransducerLattice<Real> lattice(problem, arena);
  const Batch& batch = lattice.batch;
  const auto side = [&](int rows) {
    return Side<Storage>{.inputs = {},
                         .probabilities = arena.take<Real>({batch.size, rows, batch.classes}),
                         .logs = arena.take<RowLogs<Real>>({batch.size, rows}),
                         .rows = rows};
  };
  const double smoothing = problem.lm_only_scale + problem.am_only_scale;
  const int64_t kept = lattice.loss_only ? 0 : batch.size;
  const int64_t smoothed = problem.am_only_scale != 0 ? batch.size : 0;
  return {
      .lattice = lattice,
      .am = side(batch.frames),
      .lm = side(batch.positions()),
      .joint_scale = to_two_float<Real>(1 - smoothing),
      .lm_scale = to_two_float<Real>(problem.lm_only_scale),
      .am_scale = to_two_float<Real>(problem.am_only_scale),
      .pairs = arena.take<Pair<Real>>({batch.size, batch.frames, batch.positions()}),
      .counts = arena.take<ArcValues<Real>>({kept, batch.frames, batch.positions()}),
      .pair_weights = arena.take<Real>({kept, batch.frames, batch.positions()}),
      .frame_nodes = arena.take<Real>({kept, batch.frames}),
      .frame_counts = arena.take<Real>({kept, batch.frames, batch.slots}),
      .position_counts = arena.take<ArcValues<Real>>({kept, batch.positions()}),
      .unigram_parts = arena.take<Extended<Real>>({smoothed, batch.classes}),
      .log_unigram = arena.take<TwoFloat<Real>>({batch.classes}),
      .acoustic_normalisers = arena.take<TwoFloat<Real>>({smoothed, batch.frames}),
      .unigram_gradient_parts = arena.take<Real>({smoothed, batch.classes}),
      .unigram_gradient = arena.take<Real>({batch.classes}),
      .unigram_projections = arena.take<Real>({smoothed, batch.positions()}),
  };
}

template <typename Storage>
class SimpleLoss final : public Loss {
  using Real = Working<Storage>;

 public:
  SimpleLoss(const losscheck_problem& problem, Arena& arena)
      : problem_(problem), simple_(lay_out<Storage>(problem, arena)) {}

  void forward(void* loss, std::int32_t* status, void* stream) const override {
    const Simple<Storage> simple = with_inputs();
    simple.lattice.batch.prepare(problem_, status, stream);
    simple.fill_arcs(stream);
    const LossOutput<Real> output(problem_, loss);
    simple.lattice.solve(output, stream);
    simple.solve_deep(problem_, {.output = output, .status = status}, stream);
  }

  void backward(const Gradients& gradients, void* stream) const override {
    with_inputs().write_gradients(rows("grad", gradients.grad, simple_.am),
                                  rows("grad_lm", gradients.grad_lm, simple_.lm),
                                  loss_weights<Real>(gradients.grad_loss, problem_.batch), stream);
  }

  void read_stage(losscheck_stage stage, void* values, void* stream) const override {
    simple_.lattice.read_stage(stage, static_cast<Real*>(values), stream);
  }

 private:
  Rows<Storage> rows(const char* name, const losscheck_array& array, const Side<Storage>& side) const {
    return Argument(name, array, {problem_.batch, side.rows, problem_.classes}).template rows<Storage>();
  }

  [[nodiscard]] Simple<Storage> with_inputs() const {
    Simple<Storage> simple = simple_;
    simple.am.inputs = rows("am", problem_.am, simple.am);
    simple.lm.inputs = rows("lm", problem_.lm, simple.lm);
    return simple;
  }

  const losscheck_problem& problem_;
  Simple<Storage> simple_;
};

}  // namespace

void use_simple(const losscheck_problem& problem, Arena& arena, LossUser user) {
  use_loss<SimpleLoss>("am", problem.am.dtype, problem, arena, user);
}

}  // namespace losscheck::kernels::LOSSCHECK_BUILD
