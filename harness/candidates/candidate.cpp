#include "harness/candidates/candidate.h"

#include <future>
#include <latch>

namespace losscheck {

std::vector<Outcome> Candidate::run_together(const std::vector<Problem>& problems, const Conditions& conditions) {
  std::latch ready(std::ssize(problems));
  std::vector<std::future<Outcome>> running;
  running.reserve(problems.size());
  for (const Problem& problem : problems) {
    running.push_back(std::async(std::launch::async, [&] {
      ready.arrive_and_wait();
      return run(problem, conditions);
    }));
  }
  std::vector<Outcome> outcomes;
  outcomes.reserve(running.size());
  for (std::future<Outcome>& outcome : running) outcomes.push_back(outcome.get());
  return outcomes;
}

Timing Candidate::time(const Problem& /*problem*/, const Conditions& /*conditions*/, double /*seconds*/) {
  return {.note = "it cannot be timed"};
}

Contract Candidate::contract_for(Op op, const Contract& given) const {
  Contract asked = traits_.is_users ? given : Contract{.assumptions = given.assumptions};
  const std::vector<Contract>& declared = traits_.contracts;
  if (declared.empty()) return asked;
  const auto own = std::ranges::find(declared, spec(op).name, &Contract::op);
  const Contract& its = own == declared.end() ? declared.front() : *own;
  // Beside an op that the code declares, --op is only a filter.
  if (!its.op.empty()) asked.op = its.op;
  return asked.with(its);
}

Attributes foreign_options(const Problem& problem) {
  Attributes options = changed_options(problem.options);
  if (spec(problem.op).starts_pipeline) options.erase("range_width");
  return options;
}

Problem with_grad_loss(Problem problem) {
  if (!spec(problem.op).is_loss() || problem.inputs.contains(names::grad_loss)) return problem;
  const Index batch = problem.sizes().batch;
  problem.inputs[names::grad_loss] = Tensor::of(working_dtype(problem.dtype()), {batch}, std::vector<double>(batch, 1));
  return problem;
}

std::vector<double> repeat_timing(double seconds, const std::function<double()>& once) {
  constexpr double warm_up_share = 0.2;
  constexpr std::size_t most_calls = 500;
  const auto repeat = [&](double wanted_seconds, std::size_t fewest_calls) {
    std::vector<double> times;
    double total = 0;
    while (times.size() < fewest_calls || (total < wanted_seconds && times.size() < most_calls)) {
      times.push_back(once());
      total += times.back();
    }
    return times;
  };
  repeat(warm_up_share * seconds, 1);
  return repeat(seconds, 3);
}

}  // namespace losscheck
