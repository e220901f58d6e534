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

  std::string read() {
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
        const Row row = add_row((t * width + r) * classes_, used);
        if (row == Row::unreadable) return "";
        if (row == Row::not_a_softmax)
          return fmt::format("in frame {}, the classes that no arc uses are not in proportion to their softmax", t);
      }
      if (std::abs(crossing_ - 1) > slack_) {
        constexpr double visible = 1e-3;
        const double miss = crossing_ - 1;
        const std::string sum = std::abs(miss) > visible
                                    ? fmt::format("{:.4g}", crossing_)
                                    : fmt::format("1 {} {:.2g}", miss > 0 ? '+' : '-', std::abs(miss));
        return fmt::format("the occupancies that the gradient implies sum to {} in frame {}", sum, t);
      }
    }
    return is_determined_ ? "the occupancies that the gradient implies sum to 1 in each frame, but are spread wrongly"
                          : "";
  }

 private:
  enum class Row { read, unreadable, not_a_softmax };

  Row add_row(Index first, const std::vector<Index>& used) {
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
    if (!std::isfinite(row_sum)) return Row::unreadable;
    // A node's occupancy follows from the classes that no arc uses. Without those, a frame's one row is taken to
    // have 1.
    double node = has_row_per_frame_ ? 1 : 0;
    double node_slack = has_row_per_frame_ ? 0 : HUGE_VAL;
    if (unused_mass > 0) {
      node = unused_gradient / unused_mass;
      node_slack = row_slack / unused_mass;
    }
    // Without a softmax term, a frame's row can be read in two ways.
    if (has_row_per_frame_ && std::abs(node) <= node_slack) return Row::unreadable;
    constexpr double loose = 0.01;
    is_determined_ &= unused_mass > 0 && node_slack < loose;
    for (Index v = 0; v < classes_; ++v) {
      const double count = node * softmax[v] / sum - gradient_[first + v] / weight;
      if (!is_used[v] && std::abs(count) > 2 * row_slack) return Row::not_a_softmax;
      // What crosses the end of the frame: every arc, or in a regular transducer the blanks.
      if (has_row_per_frame_ || problem_.options.rnnt_type == Topology::modified || v == problem_.options.blank)
        crossing_ += count;
    }
    slack_ += 2 * (row_slack + node_slack);
    return Row::read;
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
  bool is_determined_ = true;
};

}  // namespace

std::string read_gradient(const Evidence& evidence, Index sequence) {
  const Problem& problem = evidence.subject.problem;
  const bool has_paths = std::isfinite(evidence.subject.expected().at(names::loss).get(sequence));
  // It takes whole rows of logits, and arcs that cross one frame at a time.
  const bool has_whole_rows = problem.inputs.contains(names::logits) && problem.durations().empty();
  if (!problem.keeps(Law::plain_gradient) || !has_paths || !has_whole_rows || problem.grad_loss(sequence) == 0)
    return "";
  return Recovery(evidence, sequence).read();
}

}  // namespace losscheck
