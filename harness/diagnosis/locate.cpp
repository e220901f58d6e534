// Finds the first stage, and the first cell in the order of computation, at which a candidate leaves the reference.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "harness/diagnosis/diagnosis.h"

namespace losscheck {
namespace {

constexpr double outside = std::numeric_limits<double>::quiet_NaN();
constexpr double roundings_in_a_score = 8;

struct Cell {
  std::string view;
  Index frame;
  Index column;
};

class SequenceViews {
 public:
  SequenceViews(const Evidence& evidence, Index b)
      : evidence_(evidence),
        problem_(evidence.subject.problem),
        b_(b),
        frames_(problem_.frames(b)),
        symbols_(problem_.symbols(b)) {
    if (!spec(problem_.op).is_loss() || frames_ == 0 || std::isnan(evidence.subject.expected().at(names::loss).get(b)))
      return;
    for (const char* name : {names::blank_score, names::symbol_score, names::alpha, names::beta}) {
      if (evidence.stages.contains(name)) add_stage(name);
    }
    for (const char* name : {names::blank_occupancy, names::symbol_occupancy}) {
      if (evidence.outputs.contains(name)) add_output(name, name);
    }
    const std::string& gradient = spec(problem_.op).main_gradient().name;
    if (evidence.outputs.contains(gradient)) add_output("gradient", gradient);
  }

  /// The first cell over budget in any of the named views. beta is computed from the far corner back.
  [[nodiscard]] std::optional<Cell> first_bad(const std::vector<std::string>& names) const {
    std::optional<Cell> first;
    for (const std::string& name : names) {
      if (!views.contains(name)) continue;
      const Tensor& tensor = views.at(name).over_budget;
      const std::vector<double> excess = tensor.values();
      for (Index step = 0; step < std::ssize(excess); ++step) {
        const Index i = name == names::beta ? std::ssize(excess) - 1 - step : step;
        if (!(excess[i] > 1)) continue;
        const Cell cell{name, i / tensor.shape()[1], i % tensor.shape()[1]};
        if (!first || std::pair(cell.frame, cell.column) < std::pair(first->frame, first->column)) first = cell;
        break;
      }
    }
    return first;
  }

  std::map<std::string, LatticeView> views;

 private:
  LatticeView& add_view(const std::string& name, const char* columns, const Shape& shape) {
    LatticeView& view = views[name] = {columns, Tensor(Dtype::float64, shape), Tensor(Dtype::float64, shape),
                                       Tensor(Dtype::float32, shape)};
    for (Tensor* tensor : {&view.reference, &view.candidate, &view.over_budget})
      tensor->fill(0, tensor->size(), outside);
    return view;
  }

  /// The sequence's own frames and columns of an array with three axes.
  [[nodiscard]] Shape own_shape(const std::string& name) const {
    Sizes own = problem_.sizes();
    own.frames = frames_;
    own.symbols = symbols_;
    const Shape shape = spec(problem_.op).find(name)->shape(own);
    return {shape[1], shape[2]};
  }

  [[nodiscard]] bool is_in_band(Index t, Index u) const {
    if (!problem_.has_windows() || t == frames_) return true;
    const Index r = u - problem_.window_start(b_, t);
    return r >= 0 && r < problem_[names::ranges].shape()[2];
  }

  void add_stage(const std::string& name) {
    const Arrays& stages = evidence_.subject.stages();
    if (evidence_.stages.at(name).shape() != stages.at(name).shape()) return;
    const bool is_lattice = name == names::alpha || name == names::beta;
    const Shape shape = own_shape(name);
    LatticeView& view = add_view(name, spec(problem_.op).find(name)->has(Axis::states) ? "state" : "position", shape);
    const std::vector<double> expected = slice_of(stages.at(name), b_);
    const std::vector<double> got = slice_of(evidence_.stages.at(name), b_);
    // A kernel may skip cells that no whole path goes through.
    const bool feasible = std::isfinite(evidence_.subject.expected().at(names::loss).get(b_));
    const char* other_sweep = name == names::alpha ? names::beta : names::alpha;
    const std::vector<double> partner = is_lattice ? slice_of(stages.at(other_sweep), b_) : expected;
    const double drift = evidence_.subject.budget(evidence_.tolerance).drift[b_];
    const double steps = is_lattice ? static_cast<double>(frames_ + symbols_) : 0;
    const DtypeFacts& working = facts(working_dtype(problem_.dtype()));
    for (Index cell = 0; cell < view.reference.size(); ++cell) {
      if (!is_in_band(cell / shape[1], cell % shape[1])) continue;
      const Index i = cell / shape[1] * stages.at(name).shape()[2] + cell % shape[1];
      const bool matters = !is_lattice || !feasible || partner[i] > -HUGE_VAL;
      const double allowed =
          drift + working.unit_roundoff * (roundings_in_a_score + steps) * (1 + std::abs(expected[i]));
      view.reference.set(cell, expected[i]);
      view.candidate.set(cell, got[i]);
      view.over_budget.set(cell, matters ? error_over_budget(got[i], expected[i], allowed, working.largest) : 0);
    }
  }

  /// A joiner's gradient has a row in each cell: the view shows its worst element if that is wrong, else the blank.
  void add_output(const std::string& view_name, const std::string& name) {
    const Shape& padded = evidence_.outputs.at(name).shape();
    const bool has_rows = padded.size() == 4;
    const Index depth = has_rows ? padded[3] : 1;
    const Shape shape = own_shape(has_rows ? names::blank_occupancy : name);
    LatticeView& view = add_view(view_name, view_name == "gradient" && !has_rows ? "class" : "position", shape);
    const std::vector<double> expected = slice_of(evidence_.subject.expected().at(name), b_);
    const std::vector<double> got = slice_of(evidence_.outputs.at(name), b_);
    const std::vector<double> excess = evidence_.excess(name, b_);
    for (Index cell = 0; cell < view.reference.size(); ++cell) {
      const Index t = cell / shape[1];
      if (!is_in_band(t, cell % shape[1])) continue;
      const Index first = (t * padded[2] + cell % shape[1] - (has_rows ? problem_.window_start(b_, t) : 0)) * depth;
      const Index worst = std::max_element(&excess[first], &excess[first] + depth) - excess.data();
      const Index blank = first + (has_rows ? problem_.options.blank : 0);
      const Index shown = excess[worst] > 1 && excess[blank] <= 1 ? worst : blank;
      view.reference.set(cell, expected[shown]);
      view.candidate.set(cell, got[shown]);
      view.over_budget.set(cell, excess[worst]);
    }
  }

  const Evidence& evidence_;
  const Problem& problem_;
  Index b_;
  Index frames_;
  Index symbols_;
};

struct Location {
  std::string stage;
  std::optional<Cell> cell;
  std::string remark{};
  bool is_only_an_output = false;  ///< The fault may lie in any stage before it.
};

/// Without the candidate's inner values, only the first output that is wrong is known. `is_explained` says that the
/// pattern names the mistake, so that the gradient need not be read.
Location first_bad_stage(const Evidence& evidence, const SequenceViews& views, Index b, bool is_explained) {
  if (!spec(evidence.subject.problem.op).is_loss()) return {spec(evidence.subject.problem.op).name, {}};
  const bool loss_is_wrong = evidence.outputs.contains(names::loss) && evidence.excess(names::loss, b)[0] > 1;
  if (const auto cell = views.first_bad({names::blank_score, names::symbol_score})) return {"scores", cell};
  if (const auto cell = views.first_bad({names::alpha})) return {"alpha", cell};
  if (const auto cell = views.first_bad({names::beta})) return {"beta", cell};
  const bool has_lattice = views.views.contains(names::alpha);
  if (loss_is_wrong && has_lattice) return {"loss", {}, "the lattice is right"};
  if (const auto cell = views.first_bad({names::blank_occupancy, names::symbol_occupancy}))
    return {has_lattice ? "occupancy" : "occupancy or earlier", cell};

  const auto cell = views.first_bad({"gradient"});
  if (loss_is_wrong) return {.stage = "loss", .cell = {}, .is_only_an_output = true};
  if (views.views.contains(names::blank_occupancy)) return {"gradient", cell, "the occupancies are right"};
  const std::string remark = is_explained || !cell ? "" : read_gradient(evidence, b);
  return {.stage = "gradient", .cell = cell, .remark = remark, .is_only_an_output = true};
}

}  // namespace

void locate(const Evidence& evidence, const BadSequences& bad, Diagnosis& diagnosis) {
  const Index first = bad.all.front();
  SequenceViews views(evidence, first);
  const bool is_explained = sort_of(diagnosis.pattern.id) == PatternSort::mistake;
  Location location = first_bad_stage(evidence, views, first, is_explained);
  diagnosis.stage = location.stage;
  diagnosis.location = fmt::format("first {}: {}, in sequence {}",
                                   location.is_only_an_output ? "wrong output" : "bad stage", location.stage, first);
  if (const auto& cell = location.cell) {
    diagnosis.location +=
        fmt::format(", frame {}, {} {}", cell->frame, views.views.at(cell->view).columns, cell->column);
  }
  if (!location.remark.empty()) diagnosis.location += "; " + location.remark;

  if (bad.worst != first) {
    const SequenceViews worst(evidence, bad.worst);
    location = first_bad_stage(evidence, worst, bad.worst, true);
    views.views = worst.views;
  }
  diagnosis.views = std::move(views.views);
  if (!location.cell) return;
  diagnosis.view = location.cell->view;
  diagnosis.frame = location.cell->frame;
  diagnosis.column = location.cell->column;
}

}  // namespace losscheck
