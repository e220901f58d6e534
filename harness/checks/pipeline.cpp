// The pruned pipeline. Each step gets the candidate's own outputs of the step before, and is judged on those.
#include <fmt/format.h>

#include <cmath>

#include "harness/checks/checks.h"

namespace losscheck {
namespace {

class Pipeline {
 public:
  explicit Pipeline(Trial& trial) : trial_(trial), simple_(trial.problem), sizes_(simple_.sizes()) {}

  void run() {
    const Arrays& first = trial_.baseline().outputs();
    if (!first.contains(names::blank_occupancy) || !first.contains(names::symbol_occupancy)) return;
    const auto ranges =
        step({"ranges", "ranges"},
             problem_of(Op::prune_ranges, {{"blank_occupancy", first.at("blank_occupancy")},
                                           {names::symbol_occupancy, first.at(names::symbol_occupancy)}}));
    if (!ranges) return;
    const Tensor windows = ranges->outputs().at(names::ranges).as(Dtype::int32);
    const Tensor zeros(simple_.dtype(), {sizes_.batch, sizes_.frames, windows.shape()[2], sizes_.classes});
    const auto gather = [&](const Step& which, const Tensor& upstream) {
      return step(which, problem_of(Op::prune_gather, {{names::ranges, windows},
                                                       {names::grad_am_pruned, upstream},
                                                       {names::grad_lm_pruned, upstream}}));
    };
    const auto gathered = gather({"gather", "gather"}, zeros);
    if (!gathered || !gathered->outputs().contains(names::lm_pruned)) return;

    const auto pruned =
        step({"pruned_loss", "pruned loss"},
             problem_of(Op::rnnt_pruned, {{names::logits, joined(gathered->outputs())}, {names::ranges, windows}}));
    if (!pruned) return;
    const bool are_losses_right = !trial_.was_reported(trial_.subject) && !trial_.was_reported(*pruned->subject);
    if (are_losses_right) require_laws(*pruned);
    if (pruned->outputs().contains(names::grad) && pruned->subject->has_finite_losses())
      gather({"gather_gradient", "the gather's gradient"}, pruned->outputs().at(names::grad).as(simple_.dtype()));
  }

 private:
  /// `inputs`, and from the simple problem whichever other inputs and options the op takes.
  [[nodiscard]] Problem problem_of(Op op, Arrays inputs) const {
    Options options{.blank = simple_.options.blank};
    for (const auto& [name, value] : changed_options(simple_.options)) {
      if (std::ranges::count(spec(op).options, name) > 0) set_option(options, name, value);
    }
    for (const ArraySpec& array : spec(op).inputs) {
      if (simple_.inputs.contains(array.name)) inputs.emplace(array.name, simple_[array.name]);
    }
    return {op, options, inputs};
  }

  /// Returns nothing if a wrong answer of the step before has left no valid problem.
  std::optional<Call> step(const Step& which, const Problem& problem) {
    try {
      validate(problem);
    } catch (const InputError&) {
      if (trial_.flagged.empty()) throw;
      return std::nullopt;
    }
    // Named after its inputs, which differ between candidates and may differ between runs.
    Subject& subject = trial_.subject.variant(which.id + fingerprint(problem.inputs), [&] { return problem; });
    std::optional<Call> call = trial_.call(which, subject);
    if (call) trial_.require_accurate(*call);
    return call;
  }

  /// The joiner is a sum. It also notes how much that sum rounded.
  Tensor joined(const Arrays& gathered) {
    std::vector<double> sums = gathered.at(names::am_pruned).values();
    const std::vector<double> lm = gathered.at(names::lm_pruned).values();
    for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += lm[i];
    Tensor logits = Tensor::of(simple_.dtype(), gathered.at(names::am_pruned).shape(), sums);
    for (const double sum : sums)
      joiner_rounding_ = std::fmax(joiner_rounding_, std::abs(sum) * facts(simple_.dtype()).unit_roundoff);
    return logits;
  }

  void require_laws(const Call& pruned) {
    const Options& options = simple_.options;
    if (options.lm_only_scale != 0 || options.am_only_scale != 0 || options.zero_infinity) return;
    const Index width = pruned.problem.sizes().width;
    const auto allowed = [&](Subject& subject, Index b) {
      return subject.budget(trial_.settings.tolerance).allowed.at(names::loss).get(b);
    };
    for (Index b = 0; b < sizes_.batch; ++b) {
      const double full = trial_.baseline().outputs().at(names::loss).get(b);
      const double loss = pruned.outputs().at(names::loss).get(b);
      const auto scores = static_cast<double>(simple_.frames(b) + simple_.symbols(b));
      const double slack = allowed(trial_.subject, b) + allowed(*pruned.subject, b) + 2 * scores * joiner_rounding_;
      const auto require = [&](bool holds, const char* law) {
        if (!holds)
          trial_.flag(pruned, FindingKind::broken_law,
                      fmt::format("{}: sequence {} has {:.9g} pruned, and {:.9g} in full", law, b, loss, full));
      };
      if (std::isnan(full) || simple_.frames(b) == 0) continue;
      require(!(loss < full - slack), "pruning cannot lower the loss");
      require(width <= sizes_.symbols || !(loss > full + slack), "at full width pruning changes nothing");
      require(width > 1 || options.rnnt_type != Topology::constrained || simple_.symbols(b) == 0 || loss == HUGE_VAL,
              "a constrained path cannot emit at width 1");
    }
  }

  Trial& trial_;
  const Problem& simple_;
  Sizes sizes_;
  double joiner_rounding_ = 0;
};

}  // namespace

void check_pipeline(Trial& trial) { Pipeline(trial).run(); }

}  // namespace losscheck
