#include "kernels/ops/joiner.h"

#include "kernels/ops/log_scores.h"

namespace losscheck::kernels::LOSSCHECK_BUILD {
namespace {

/// Fills in each node's two arcs and its record, from `logits` [B, T, width, V].
template <typename Storage, typename Real = Working<Storage>>
__global__ void joiner_scores(Joiner<Storage> joiner, Rows<Storage> logits) {
  const TransducerLattice<Real>& lattice = joiner.lattice;
  const Batch& batch = lattice.batch;
  const JoinerRow own = own_joiner_row(batch, joiner.plan, joiner.width);
  const int64_t row = own.inside ? logits.offset(own.b, own.t, own.r) : no_row;
  const RowSum<Real> sum = sum_rows(joiner.plan, logits, row, joiner.hat ? batch.blank : -1);
  if (!own.inside) return;

  Sequence& sequence = batch.sequences[own.b];
  if (joiner.log_scores) inspect_log_scores<Storage>(sequence, sum, batch.classes);
  const Normaliser<Real> normaliser = sum.normaliser(joiner.log_scores);
  const Real blank = logits.load(row, batch.blank);
  const Real label = own.u < sequence.symbols ? logits.load(row, batch.label(own.b, own.u)) : -Format<Real>::infinity;
  const Normaliser<Real> gate = joiner.hat ? gate_normaliser(blank) : normaliser;
  if (!normaliser.is_valid() || !gate.is_valid()) batch.mark_invalid(own.b);

  Arcs<Real> arcs{.blank = gate.weight(blank, joiner.discount),
                  .symbol = normaliser.weight(label, joiner.discount + lattice.delay_bonus(sequence.frames, own.t))};
  if (joiner.hat) arcs.symbol = normalised(arcs.symbol * gate.weight(0));
  lattice.arcs[lattice.layout(own.b, own.t, own.u)] = arcs;
  if (!joiner.keeps_records) return;
  const ArcValues<Real> probability{.blank = gate.probability(blank), .symbol = normaliser.probability(label)};
  joiner.records[own.index] = {.normaliser = normaliser,
                               .probability = joiner.log_scores ? ArcValues<Real>{0, 0} : probability};
}

/// grad[v] = grad_loss * clamp(node * probability[v] - counts[v]), where `node` is the sum of the row's two counts.
/// Under HAT the softmax covers only the labels, and so is weighed by the label's count alone.
/// The first term is written for the whole row, and then the blank and the label are replaced.
/// `logits` and `grad` are [B, T, width, V].
template <typename Storage, typename Real = Working<Storage>>
__global__ void joiner_gradient(Joiner<Storage> joiner, Rows<Storage> logits, Rows<Storage> grad,
                                LossWeights<Real> grad_loss) {
  const Batch& batch = joiner.lattice.batch;
  const JoinerRow own = own_joiner_row(batch, joiner.plan, joiner.width);
  const bool invalid = own.inside && batch.sequences[own.b].invalid != 0;
  auto term = SoftmaxTerm<Real>::constant(own.index >= 0 ? grad.offset(own.b, own.t, own.r) : no_row,
                                          invalid ? canonical_nan<Real>() : 0);

  ArcValues<Real> counts{0, 0};
  if (own.inside && batch.sequences[own.b].has_paths != 0) counts = joiner.lattice.counts(own.b, own.t, own.u);
  const Real node = counts.blank + counts.symbol;
  ArcValues<Real> replaced{0, 0};
  int label = -1;
  // A row that no path visits has a zero gradient, and its logits are not read again.
  if (node > 0) {
    const RowRecord<Real> record = joiner.records[own.index];
    const Real factor = grad_loss(own.b);
    const Real softmax_share = joiner.hat ? counts.symbol : node;
    const auto finish = [&](Real value) { return factor * max_of(min_of(value, joiner.limit), -joiner.limit); };
    replaced = {.blank = finish(fma(node, record.probability.blank, -counts.blank)),
                .symbol = finish(fma(softmax_share, record.probability.symbol, -counts.symbol))};
    if (counts.symbol > 0) label = batch.label(own.b, own.u);
    if (!joiner.log_scores) {
      term = {.input = logits.offset(own.b, own.t, own.r),
              .output = term.output,
              .shift = record.normaliser.shift,
              .scale = softmax_share * record.normaliser.scale,
              .factor = factor};
    }
  }

  for_each_pass(joiner.plan, own.index >= 0, [&](RowPass pass) {
    write_softmax_term(joiner.plan, logits, grad, shuffle(term, pass.owner), pass.member, joiner.limit);
    if (pass.own_group < 0 || node == 0) return;
    grad.at(term.output, batch.blank) = to_output<Storage>(replaced.blank);
    if (label >= 0) grad.at(term.output, label) = to_output<Storage>(replaced.symbol);
  });
}

}  // namespace

template <typename Storage>
Joiner<Storage>::Joiner(const losscheck_problem& problem, Arena& arena)
    : lattice(problem, arena),
      width(problem.op == LOSSCHECK_RNNT_PRUNED ? static_cast<int>(problem.width) : lattice.batch.positions()),
      plan(0, problem.classes),
      keeps_records(!lattice.loss_only || extra_blanks(problem) > 0),
      records(arena.take<RowRecord<Real>>({keeps_records ? problem.batch : 0, problem.frames, width})),
      discount(to_two_float<Real>(-problem.sigma)),
      limit(problem.clamp > 0 ? static_cast<Real>(problem.clamp) : Format<Real>::infinity),
      log_scores(problem.log_scores != 0),
      hat(problem.hat != 0) {
  plan = RowPlan(problem.batch * problem.frames * width, problem.classes);  // The arena has ruled out an overflow.
}

template <typename Storage>
Rows<Storage> Joiner<Storage>::rows(const losscheck_problem& problem, const char* name,
                                    const losscheck_array& array) const {
  const int64_t inputs = problem.classes + extra_inputs(problem);
  Rows<Storage> view = Argument(name, array, {problem.batch, problem.frames, width, inputs}).template rows<Storage>();
  view.packed = view.packed && problem.classes % pack_size == 0;
  return view;
}

template <typename Storage>
void Joiner<Storage>::fill_arcs(const Rows<Storage>& logits, void* stream) const {
  launch_threads(joiner_scores<Storage>, plan.threads(), stream, *this, logits);
}

template <typename Storage>
void Joiner<Storage>::write_gradient(const Rows<Storage>& logits, const Rows<Storage>& grad,
                                     LossWeights<Real> grad_loss, void* stream) const {
  launch_threads(joiner_gradient<Storage>, plan.threads(), stream, *this, logits, grad, grad_loss);
}

template struct Joiner<Half>;
template struct Joiner<Bfloat>;
template struct Joiner<float>;
template struct Joiner<double>;

}  // namespace losscheck::kernels::LOSSCHECK_BUILD
