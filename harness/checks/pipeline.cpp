// The pruned pipeline. Each step gets the candidate's own outputs of the step before, and is judged on those.
#include <fmt/format.h>

#include <cmath>

#include "harness/checks/checks.h"

namespace losscheck {
namespace {

class Pipeline {
 public:
  explicit Pipeline(Trial& trial) : trial_(trial), simple_(trial.problem), sizes_(simple_.sizes()) {}

  bool run() {
    const Arrays& first = trial_.baseline().outputs();
    if (!first.contains("blank_occupancy") || !first.contains("symbol_occupancy")) return false;
    const auto ranges =
        step("ranges", problem_of(Op::prune_ranges, {{"blank_occupancy", first.at("blank_occupancy")},
                                                     {"symbol_occupancy", first.at("symbol_occupancy")}}));
    if (!ranges) return false;
    const Tensor windows = ranges->outputs().at("ranges").as(Dtype::int32);
    const Tensor zeros(simple_.dtype(), {sizes_.batch, sizes_.frames, windows.shape()[2], sizes_.classes});
    const auto gather = [&](const std::string& label, const Tensor& upstream) {
      return step(label, problem_of(Op::prune_gather,
                                    {{"ranges", windows}, {"grad_am_pruned", upstream}, {"grad_lm_pruned", upstream}}));
    };
    const auto gathered = gather("gather", zeros);
    if (!gathered || !gathered->outputs().contains("lm_pruned")) return true;

    const auto pruned = step(
        "pruned loss", problem_of(Op::rnnt_pruned, {{"logits", joined(gathered->outputs())}, {"ranges", windows}}));
    if (!pruned) return true;
    require_laws(*pruned);
    if (pruned->outputs().contains("grad") && pruned->subject->is_ordinary())
      gather("the gather's gradient", pruned->outputs().at("grad").as(simple_.dtype()));
    return true;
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

  std::optional<Run> step(const std::string& label, const Problem& problem) {
    const Candidate::Traits& traits = trial_.candidate.traits();
    std::optional<Run> run =
        trial_.call(label, trial_.subject.variant(label + " by " + traits.spec, [&] { return problem; }));
    if (run) trial_.require_accurate(*run);
    return run;
  }

  /// The joiner is a sum. It also notes how much that sum rounded.
  Tensor joined(const Arrays& gathered) {
    std::vector<double> sums = gathered.at("am_pruned").values();
    const std::vector<double> lm = gathered.at("lm_pruned").values();
    for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += lm[i];
    Tensor logits = Tensor::of(simple_.dtype(), gathered.at("am_pruned").shape(), sums);
    for (const double sum : sums)
      joiner_rounding_ = std::fmax(joiner_rounding_, std::abs(sum) * facts(simple_.dtype()).unit_roundoff);
    return logits;
  }

  void require_laws(const Run& pruned) {
    const Options& options = simple_.options;
    if (options.lm_only_scale != 0 || options.am_only_scale != 0 || options.zero_infinity) return;
    const Index width = pruned.episode.problem.sizes().width;
    const auto allowed = [&](Subject& subject, Index b) {
      return subject.budget(trial_.settings.tolerance).allowed.at("loss").get(b);
    };
    for (Index b = 0; b < sizes_.batch; ++b) {
      const double full = trial_.baseline().outputs().at("loss").get(b);
      const double loss = pruned.outputs().at("loss").get(b);
      const auto scores = static_cast<double>(simple_.frames(b) + simple_.symbols(b));
      const double slack = allowed(trial_.subject, b) + allowed(*pruned.subject, b) + 2 * scores * joiner_rounding_;
      const auto require = [&](bool holds, const char* law) {
        if (!holds)
          trial_.diverge(pruned, "broken_law",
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

bool check_pipeline(Trial& trial) {
  return trial.problem.op == Op::rnnt_simple && trial.problem.options.range_width > 0 && Pipeline(trial).run();
}

}  // namespace losscheck
