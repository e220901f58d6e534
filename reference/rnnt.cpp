// RNN-T on a joiner's logits, full or pruned.
#include "reference/transducer.h"

namespace losscheck::reference {
namespace {

/// A row's distribution: a softmax or, under `hat`, a gate for the blank and a softmax over the other classes.
class JoinerRow {
 public:
  explicit JoinerRow(const Sequence& sequence)
      : sequence_(sequence),
        logits_(sequence.problem[names::logits]),
        blank_(sequence.options.blank),
        hat_(sequence.options.hat),
        classes_(sequence.sizes.classes, sequence.options.normalize) {}

  bool load(Index first) {
    classes_.load(logits_, first, hat_ ? blank_ : -1);
    if (hat_) gate_.assign(Eigen::Array2d(logits_.get(first + blank_), 0));
    return classes_.is_valid() && gate_.is_valid();
  }

  [[nodiscard]] Scaled blank_weight() const { return hat_ ? gate_.weight(0) : classes_.weight(blank_); }
  [[nodiscard]] Scaled label_weight(Index v) const {
    return hat_ ? gate_.weight(1) * classes_.weight(v) : classes_.weight(v);
  }

  /// The softmax term of the gradient.
  void expected_counts(double blanks, double labels, Eigen::ArrayXd& expected) const {
    expected = (hat_ ? labels : blanks + labels) * classes_.probabilities();
    sequence_.observe_row(blanks + labels, classes_.offset(), classes_.probabilities());
    if (!hat_) return;
    expected[blank_] = (blanks + labels) * gate_.probabilities()[0];
    sequence_.observe_row(blanks + labels, gate_.offset(), gate_.probabilities());
  }

 private:
  const Sequence& sequence_;
  const Tensor& logits_;
  Index blank_;
  bool hat_;
  Softmax classes_;
  Softmax gate_{2};
};

/// Calls `visit(t, u, first element)` for each row that is not padding.
template <typename Visitor>
void for_each_row(const Sequence& sequence, const Visitor& visit) {
  const Index width = sequence.problem[names::logits].shape()[2];
  for (Index t = 0; t < sequence.frames; ++t) {
    const Index start = sequence.problem.window_start(sequence.index, t);
    const Index rows = std::min(width, sequence.symbols + 1 - start);
    for (Index r = 0; r < rows; ++r) {
      visit(t, start + r, ((sequence.index * sequence.sizes.frames + t) * width + r) * sequence.sizes.classes);
    }
  }
}

}  // namespace

void solve_rnnt(Sequence& sequence) {
  JoinerRow row(sequence);
  Grid<Scaled> blank(sequence.frames, sequence.symbols + 1);
  Grid<Scaled> label(sequence.frames, sequence.symbols + 1);
  bool valid = true;
  for_each_row(sequence, [&](Index t, Index u, Index first) {
    if (!valid) return;
    valid = row.load(first);
    if (!valid) return;
    blank(t, u) = row.blank_weight();
    if (u < sequence.symbols) label(t, u) = row.label_weight(sequence.labels[u]);
  });
  if (!valid) return sequence.finish_invalid();

  const std::optional<Counts> counts = solve_rnnt_lattice(sequence, std::move(blank), std::move(label));
  if (!counts) return;

  GradientWriter writer(sequence.answer, names::grad);
  Eigen::ArrayXd expected;
  Eigen::ArrayXd used;
  for_each_row(sequence, [&](Index t, Index u, Index first) {
    const double blanks = counts->blank(t, u);
    const double labels = counts->label(t, u);
    if (blanks + labels == 0) return;
    row.load(first);
    row.expected_counts(blanks, labels, expected);
    used.setZero(sequence.sizes.classes);
    used[sequence.options.blank] = blanks;
    if (u < sequence.symbols) used[sequence.labels[u]] = labels;
    writer.write(first, expected, used, blanks + labels, sequence.grad_loss, sequence.options.clamp);
  });
}

}  // namespace losscheck::reference
