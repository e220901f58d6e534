#include "reference/reference.h"

#include <tbb/parallel_for.h>

#include "reference/sequence.h"

namespace losscheck::reference {
namespace {

Answer zero_answer(const Problem& problem, const Request& request) {
  Answer answer;
  const Sizes sizes = problem.sizes();
  answer.unresolved.resize(sizes.batch);
  for (const ArraySpec& array : spec(problem.op).outputs) {
    Shape shape = array.shape(sizes);
    if (array.role == Role::gradient) {
      if (!request.gradient) continue;
      answer.outputs[array.name] = Tensor(request.gradient_dtype, shape);
      if (!request.magnitudes) continue;
      answer.magnitudes[array.name] = Tensor(working_dtype(problem.dtype()), shape);
      shape.pop_back();
      answer.row_weights[array.name] = Tensor(Dtype::float64, shape);
    } else if (!array.optional || (array.role == Role::stage ? request.stages : request.occupancies)) {
      const Dtype real = array.role == Role::copy ? request.gradient_dtype : Dtype::float64;
      answer.outputs[array.name] = Tensor(array.dtype(real), shape);
    }
  }
  return answer;
}

template <void (*Solve)(Sequence&)>
void solve_each(const Problem& problem, const Request& request, Answer& answer) {
  for_each_sequence(problem, [&](Index b) {
    Sequence sequence(problem, request, answer, b);
    Solve(sequence);
  });
}

}  // namespace

void for_each_sequence(const Problem& problem, const std::function<void(Index)>& work) {
  constexpr Index inputs_worth_a_thread = 4096;
  const Index batch = problem.sizes().batch;
  if (problem[spec(problem.op).inputs.front().name].size() >= inputs_worth_a_thread)
    return tbb::parallel_for(Index{0}, batch, work);
  for (Index b = 0; b < batch; ++b) work(b);
}

Answer evaluate(const Problem& problem, const Request& request) {
  static const std::map<Op, void (*)(const Problem&, const Request&, Answer&)> solvers{
      {Op::ctc, solve_each<solve_ctc>}, {Op::rnnt, solve_each<solve_rnnt>},
      {Op::rnnt_simple, solve_simple},  {Op::rnnt_pruned, solve_each<solve_rnnt>},
      {Op::tdt, solve_each<solve_tdt>}, {Op::rnnt_multi_blank, solve_each<solve_multi_blank>},
      {Op::prune_ranges, solve_ranges}, {Op::prune_gather, solve_gather},
  };
  Answer answer = zero_answer(problem, request);
  solvers.at(problem.op)(problem, request, answer);
  return answer;
}

}  // namespace losscheck::reference
