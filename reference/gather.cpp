// The gather that feeds a pruned joiner: am_pruned[t, r] = am[t] and lm_pruned[t, r] = lm[ranges[t, r]].
#include "reference/sequence.h"

namespace losscheck::reference {
namespace {

/// Gathers `side` ("am" or "lm") for one sequence. `source_row(t, r)` is the row that (t, r) copies.
template <typename SourceRow>
void gather_side(const Problem& problem, const Request& request, Answer& answer, Index b, const std::string& side,
                 const SourceRow& source_row) {
  const Sizes sizes = problem.sizes();
  const Tensor& source = problem[side];
  const Tensor& upstream = problem["grad_" + side + "_pruned"];
  Tensor& pruned = answer.outputs.at(side + "_pruned");
  const Index rows = source.shape()[1];
  Grid<double> positive = Grid<double>::Zero(request.gradient ? rows : 0, sizes.classes);
  Grid<double> negative = positive;
  Eigen::ArrayXd values(sizes.classes);
  for (Index slot = 0; slot < sizes.frames * sizes.width; ++slot) {
    const Index row = source_row(slot / sizes.width, slot % sizes.width);
    const Index first = (b * sizes.frames * sizes.width + slot) * sizes.classes;
    source.read((b * rows + row) * sizes.classes, as_span(values));
    pruned.write(first, as_span(values));
    if (!request.gradient) continue;
    upstream.read(first, as_span(values));
    positive.row(row) += (values < 0).select(0, values).transpose();
    negative.row(row) -= (values < 0).select(values, 0).transpose();
  }
  if (!request.gradient) return;
  GradientWriter writer(answer, "grad_" + side);
  for (Index row = 0; row < rows; ++row)
    writer.write((b * rows + row) * sizes.classes, positive.row(row), negative.row(row), 0, 1);
}

}  // namespace

void solve_gather(const Problem& problem, const Request& request, Answer& answer) {
  for_each_sequence(problem, [&](Index b) {
    gather_side(problem, request, answer, b, names::am, [](Index t, Index /*r*/) { return t; });
    gather_side(problem, request, answer, b, names::lm,
                [&](Index t, Index r) { return problem.window_start(b, t) + r; });
  });
}

}  // namespace losscheck::reference
