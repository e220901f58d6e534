// Full and pruned RNN-T: a joiner's stages around the transducer lattice.
#include "kernels/ops/deep_joiner.h"

namespace losscheck::kernels::LOSSCHECK_BUILD {
namespace {

template <typename Storage>
class Rnnt final : public Loss {
  using Real = Working<Storage>;

 public:
  Rnnt(const losscheck_problem& problem, Arena& arena) : problem_(problem), joiner_(problem, arena) {}

  void forward(void* loss, std::int32_t* status, void* stream) const override {
    const Rows<Storage> logits = joiner_.rows(problem_, "logits", problem_.logits);
    joiner_.lattice.batch.prepare(problem_, status, stream);
    if (problem_.op == LOSSCHECK_RNNT_PRUNED) joiner_.lattice.clear_arcs(stream);
    joiner_.fill_arcs(logits, stream);
    const LossOutput<Real> output(problem_, loss);
    joiner_.lattice.solve(output, stream);

    const Batch& batch = joiner_.lattice.batch;
    using Graph = RnntGraph<DeepJoinerScores<Storage>>;
    const Graph graph{.scores = {.joiner = joiner_, .logits = logits},
                      .sequences = batch.sequences,
                      .topology = problem_.topology,
                      .delay_penalty = problem_.delay_penalty};
    const DeepOutput<Real> deep_output{.output = output, .status = status};
    launch_deep(deep_transducer<Real, Graph>, batch, stream, joiner_.lattice, graph, deep_output);
  }

  void backward(const Gradients& gradients, void* stream) const override {
    joiner_.write_gradient(joiner_.rows(problem_, "logits", problem_.logits),
                           joiner_.rows(problem_, "grad", gradients.grad),
                           loss_weights<Real>(gradients.grad_loss, problem_.batch), stream);
  }

  void read_stage(losscheck_stage stage, void* values, void* stream) const override {
    joiner_.lattice.read_stage(stage, static_cast<Real*>(values), stream);
  }

 private:
  const losscheck_problem& problem_;
  Joiner<Storage> joiner_;
};

}  // namespace

void use_rnnt(const losscheck_problem& problem, Arena& arena, LossUser user) {
  use_loss<Rnnt>("logits", problem.logits.dtype, problem, arena, user);
}

}  // namespace losscheck::kernels::LOSSCHECK_BUILD
