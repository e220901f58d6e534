// A row's gradient is grad_loss * (n * softmax - c), where n is the occupancy of the row's node, and c for each class
// that of the arcs which use it. c is 0 outside the blank and the labels. So the other classes
// give n, and n gives the occupancies c that the candidate must have had.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "harness/diagnosis/diagnosis.h"

namespace losscheck {
namespace {

class Recovery {
 public:
  Recovery(const Evidence& evidence, Index b)
      : problem_(evidence.subject.problem),
        b_(b),
        has_row_per_frame_(!spec(problem_.op).lattice.has_row_per_node),
        classes_(problem_.sizes().classes),
        labels_(problem_.labels(b)),
        logits_(slice_of(problem_[names::logits], b)),
        gradient_(slice_of(evidence.outputs.at(names::grad), b)),
        allowed_(slice_of(evidence.subject.budget(evidence.tolerance).allowed.at(names::grad), b)) {}

  std::pair<std::string, std::string> read() {
    const Index width = has_row_per_frame_ ? 1 : problem_[names::logits].shape()[2];
    for (Index t = 0; t < problem_.frames(b_); ++t) {
      crossing_ = 0;
      slack_ = 0;
      const Index start = problem_.window_start(b_, t);
      const Index rows = std::min(width, problem_.symbols(b_) + 1 - start);
      for (Index r = 0; r < rows; ++r) {
        const Index u = start + r;
        std::vector<Index> used{problem_.options.blank};
        if (has_row_per_frame_)
          used.insert(used.end(), labels_.begin(), labels_.end());
        else if (u < problem_.symbols(b_))
          used.push_back(labels_[u]);
        if (!add_row((t * width + r) * classes_, used)) {
          return {"gradient",
                  fmt::format("no occupancies give the gradient of frame {}: its softmax term is wrong", t)};
        }
      }
      if (std::abs(crossing_ - 1) > slack_) {
        return {
            "beta or occupancy",
            fmt::format("the occupancies that the gradient implies sum to {:.6g} in frame {}, not to 1", crossing_, t)};
      }
    }
    return {"beta or occupancy",
            "the occupancies that the gradient implies sum to 1 in each frame, but are spread wrongly"};
  }

 private:
  /// Returns false if no n and c fit the row.
  bool add_row(Index first, const std::vector<Index>& used) {
    const double weight = problem_.grad_loss(b_);
    std::vector<double> softmax(&logits_[first], &logits_[first] + classes_);
    const double largest = std::ranges::max(softmax);
    double sum = 0;
    for (double& value : softmax) {
      value = std::exp(value - largest);
      sum += value;
    }
    std::vector<bool> is_used(classes_);
    for (const Index v : used) is_used[v] = true;

    double unused_mass = 0;
    double unused_gradient = 0;
    double row_sum = 0;
    double row_slack = 0;
    for (Index v = 0; v < classes_; ++v) {
      unused_mass += is_used[v] ? 0 : softmax[v] / sum;
      unused_gradient += is_used[v] ? 0 : gradient_[first + v] / weight;
      row_sum += gradient_[first + v] / weight;
      row_slack += allowed_[first + v] / std::abs(weight);
    }
    if (!std::isfinite(row_sum)) return false;
    // Every path uses a frame's one row. A node's occupancy follows from the classes that no arc uses, if there are
    // any.
    double node = 1;
    double node_slack = 0;
    if (!has_row_per_frame_) {
      node = unused_mass > 0 ? unused_gradient / unused_mass : 0;
      node_slack = unused_mass > 0 ? row_slack / unused_mass : HUGE_VAL;
    }
    for (Index v = 0; v < classes_; ++v) {
      const double count = node * softmax[v] / sum - gradient_[first + v] / weight;
      if (!is_used[v] && std::abs(count) > 2 * row_slack) return false;
      // What crosses the end of the frame: every arc, or in a regular transducer the blanks.
      if (has_row_per_frame_ || problem_.options.rnnt_type == Topology::modified || v == problem_.options.blank)
        crossing_ += count;
    }
    slack_ += 2 * (row_slack + node_slack);
    return has_row_per_frame_ || std::abs(row_sum) <= 2 * row_slack;
  }

  const Problem& problem_;
  Index b_;
  bool has_row_per_frame_;
  Index classes_;
  std::vector<Index> labels_;
  std::vector<double> logits_;
  std::vector<double> gradient_;
  std::vector<double> allowed_;
  double crossing_ = 0;
  double slack_ = 0;
};

}  // namespace

std::pair<std::string, std::string> read_gradient(const Evidence& evidence, Index sequence) {
  const Problem& problem = evidence.subject.problem;
  const bool has_paths = std::isfinite(evidence.subject.expected().at(names::loss).get(sequence));
  // It takes whole rows of logits, and arcs that cross one frame at a time.
  const bool has_plain_rows = problem.inputs.contains(names::logits) && problem.durations().empty();
  if (!problem.keeps(Law::plain_gradient) || !has_paths || !has_plain_rows || problem.grad_loss(sequence) == 0)
    return {"gradient or earlier", ""};
  return Recovery(evidence, sequence).read();
}

}  // namespace losscheck
