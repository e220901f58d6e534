#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "harness/specimens/textbook.h"

namespace losscheck {

/// The textbook's first and last stage: one sequence's log-scores, row by row, and the gradient from their counts.
template <typename Real>
class TextbookScores {
  using Row = std::vector<Real>;
  static constexpr Real log_zero = -std::numeric_limits<Real>::infinity();

 public:
  TextbookScores(const Problem& problem, Quirk quirk)
      : problem_(problem),
        options_(problem.options),
        sizes_(problem.sizes()),
        quirk_(quirk),
        row_size_(problem[spec(problem.op).inputs.front().name].shape().back()),
        width_(rows_per_frame(problem)),
        lm_scale_(static_cast<Real>(options_.lm_only_scale)),
        am_scale_(static_cast<Real>(options_.am_only_scale)),
        joint_scale_(static_cast<Real>(1 - (options_.lm_only_scale + options_.am_only_scale))),
        log_unigram_(sizes_.classes, log_zero),
        unigram_gradient_(sizes_.classes) {
    if (am_scale_ != 0) sum_unigram();
    unigram_valid_ = valid_;
  }

  /// Returns false if a row holds NaN or +inf.
  bool load(Index b) {
    b_ = b;
    valid_ = unigram_valid_ || problem_.frames(b) == 0;
    starts_.clear();
    for (Index t = 0; t < problem_.frames(b); ++t) starts_.push_back(problem_.window_start(b, t));
    scores_.assign(starts_.size() * width_ * row_size_, log_zero);
    counts.assign(scores_.size(), 0);
    for_each_row([&](Index t, Index r, Index first) {
      std::ranges::copy(problem_.op == Op::rnnt_simple ? smoothed_row(t, r) : joiner_row(t, r), &scores_[first]);
    });
    return valid_;
  }

  /// Where class v of node (t, u) is kept, or -1 outside the frame's window.
  [[nodiscard]] Index index(Index t, Index u, Index v) const {
    const Index r = u - starts_[t];
    return r < 0 || r >= width_ ? -1 : (t * width_ + r) * row_size_ + v;
  }
  Real operator[](Index index) const { return scores_[index]; }

  void write_gradient(Arrays& outputs) {
    const auto weight = static_cast<Real>(problem_.grad_loss(b_));
    for_each_row([&](Index t, Index r, Index first) {
      const Row used(&counts[first], &counts[first] + row_size_);
      if (std::ranges::count(used, 0) == row_size_) return;
      if (problem_.op == Op::rnnt_simple) return add_simple_gradient(outputs, t, r, used, weight);
      Row gradient = joiner_gradient(t, r, first, used);
      const auto clamp = static_cast<Real>(options_.clamp);
      if (clamp > 0) {
        for (Real& value : gradient) value = std::clamp(value, -clamp, clamp);
      }
      add(outputs.at(names::grad), logits_row(t, r), gradient, weight);
    });
  }

  /// Adds the gradient through the unigram, once all sequences are done.
  void finish(Arrays& outputs) {
    if (am_scale_ == 0 || !unigram_valid_) return;
    for (Index row = 0; row < sizes_.batch * width_; ++row) {
      const Row scores = log_softmax(read(names::lm, row));
      Row used(sizes_.classes);
      for (Index v = 0; v < sizes_.classes; ++v)
        used[v] = scores[v] == log_zero ? 0 : -unigram_gradient_[v] * std::exp(scores[v] - log_unigram_[v]);
      add(outputs.at(names::grad_lm), row, softmax_gradient(scores, used), 1);
    }
  }

  /// [T, width, row size]: how often each score is used. The lattice fills these in.
  Row counts;

 private:
  static Index rows_per_frame(const Problem& problem) {
    if (!spec(problem.op).lattice.has_row_per_node) return 1;
    return problem.has_windows() ? problem.sizes().width : problem.sizes().symbols + 1;
  }

  /// log_unigram[v] = log of the sum of softmax(lm)[v] over every row of the batch, padding included.
  void sum_unigram() {
    for (Index row = 0; row < sizes_.batch * width_; ++row) {
      const Row scores = log_softmax(read(names::lm, row));
      for (Index v = 0; v < sizes_.classes; ++v) {
        if (scores[v] == log_zero) continue;
        const Real larger = std::max(scores[v], log_unigram_[v]);
        log_unigram_[v] = larger + std::log(std::exp(scores[v] - larger) + std::exp(log_unigram_[v] - larger));
      }
    }
  }

  /// Calls `visit(t, r, index of the row's first score)` for each row that is not padding.
  template <typename Visitor>
  void for_each_row(const Visitor& visit) {
    const Index symbols = problem_.symbols(b_);
    for (Index t = 0; t < std::ssize(starts_); ++t) {
      const Index rows = std::min(width_, symbols + 1 - starts_[t]);
      for (Index r = 0; r < rows; ++r) visit(t, r, (t * width_ + r) * row_size_);
    }
  }
  [[nodiscard]] Index logits_row(Index t, Index r) const { return (b_ * sizes_.frames + t) * width_ + r; }

  Row read(const char* name, Index row) {
    std::vector<double> values(row_size_);
    problem_[name].read(row * row_size_, values);
    valid_ = valid_ && std::ranges::all_of(values, [](double value) { return value < HUGE_VAL; });
    return {values.begin(), values.end()};
  }

  static void add(Tensor& tensor, Index row, const Row& terms, Real factor) {
    std::vector<double> values(terms.size());
    tensor.read(row * std::ssize(terms), values);
    for (std::size_t v = 0; v < terms.size(); ++v) values[v] = static_cast<Real>(values[v]) + factor * terms[v];
    tensor.write(row * std::ssize(terms), values);
  }

  static Row sum_of(Row one, const Row& other) {
    std::ranges::transform(one, other, one.begin(), std::plus<>());
    return one;
  }

  [[nodiscard]] Row log_softmax(Row row) const {
    const Real largest = std::ranges::max(row);
    if (largest == log_zero) return row;
    const Index summed =
        quirk_ == Quirk::softmax_first_block ? std::min<Index>(1024, std::ssize(row)) : std::ssize(row);
    Real sum = 0;
    for (Index v = 0; v < summed; ++v) sum += std::exp(row[v] - largest);
    const Real log_sum = std::log(sum);
    const Real floor = quirk_ == Quirk::probability_floor ? std::log(std::numeric_limits<Real>::min()) : log_zero;
    for (Real& value : row) value = std::max(value - largest - log_sum, floor);
    return row;
  }

  /// gradient[v] = sum(used) * exp(scores[v]) - used[v]
  static Row softmax_gradient(Row scores, const Row& used) {
    const Real total = std::accumulate(used.begin(), used.end(), Real{0});
    for (std::size_t v = 0; v < scores.size(); ++v) scores[v] = total * std::exp(scores[v]) - used[v];
    return scores;
  }

  /// HAT's two parts: the gate (blank, not blank), and the other classes.
  std::pair<Row, Row> hat_parts(Row row) const {
    const Row gate = log_softmax({row[options_.blank], 0});
    row[options_.blank] = log_zero;
    return {gate, log_softmax(row)};
  }

  /// Applies `part(first, last)` to a row's classes, and to any inputs after them.
  template <typename Part>
  Row by_part(const Part& part) const {
    Row row = part(0, sizes_.classes);
    if (row_size_ > sizes_.classes) std::ranges::copy(part(sizes_.classes, row_size_), std::back_inserter(row));
    return row;
  }

  Row joiner_row(Index t, Index r) {
    Row row = read(names::logits, logits_row(t, r));
    if (!options_.normalize) return row;
    if (!options_.hat)
      return by_part([&](Index first, Index last) { return log_softmax({row.begin() + first, row.begin() + last}); });
    auto [gate, others] = hat_parts(row);
    for (Real& value : others) value += gate[1];
    others[options_.blank] = gate[0];
    return others;
  }

  Row joiner_gradient(Index t, Index r, Index start, Row used) {
    if (!options_.normalize) return softmax_gradient(Row(row_size_, log_zero), used);
    if (!options_.hat) {
      return by_part([&](Index first, Index last) {
        return softmax_gradient({scores_.begin() + start + first, scores_.begin() + start + last},
                                {used.begin() + first, used.begin() + last});
      });
    }
    const auto [gate, others] = hat_parts(read(names::logits, logits_row(t, r)));
    const Real blanks = used[options_.blank];
    used[options_.blank] = 0;
    Row gradient = softmax_gradient(others, used);
    gradient[options_.blank] = softmax_gradient(gate, {blanks, std::accumulate(used.begin(), used.end(), Real{0})})[0];
    return gradient;
  }

  /// The joint, lm-only and am-only log-scores. One whose scale is 0 stays empty.
  std::array<Row, 3> simple_parts(Index t, Index u) {
    const Row am = read(names::am, b_ * sizes_.frames + t);
    const Row lm = read(names::lm, b_ * width_ + u);
    return {joint_scale_ == 0 ? Row() : log_softmax(sum_of(am, lm)), lm_scale_ == 0 ? Row() : log_softmax(lm),
            am_scale_ == 0 ? Row() : log_softmax(sum_of(am, log_unigram_))};
  }

  Row smoothed_row(Index t, Index u) {
    const std::array scales{joint_scale_, lm_scale_, am_scale_};
    const std::array<Row, 3> parts = simple_parts(t, u);
    Row row(row_size_);
    for (std::size_t part = 0; part < parts.size(); ++part) {
      for (std::size_t v = 0; v < parts[part].size(); ++v) row[v] += scales[part] * parts[part][v];
    }
    return row;
  }

  void add_simple_gradient(Arrays& outputs, Index t, Index u, const Row& used, Real weight) {
    const auto [joint, lm_only, am_only] = simple_parts(t, u);
    const auto add_am = [&](const Row& terms, Real scale) {
      add(outputs.at(names::grad_am), b_ * sizes_.frames + t, terms, weight * scale);
    };
    const auto add_lm = [&](const Row& terms, Real scale) {
      add(outputs.at(names::grad_lm), b_ * width_ + u, terms, weight * scale);
    };
    add_am(softmax_gradient(joint, used), joint_scale_);
    add_lm(softmax_gradient(joint, used), joint_scale_);
    add_lm(softmax_gradient(lm_only, used), lm_scale_);
    const Row acoustic = softmax_gradient(am_only, used);
    add_am(acoustic, am_scale_);
    for (std::size_t v = 0; v < acoustic.size(); ++v) unigram_gradient_[v] += weight * am_scale_ * acoustic[v];
  }

  const Problem& problem_;
  const Options& options_;
  Sizes sizes_;
  Quirk quirk_;
  Index row_size_;  ///< V, and TDT's D durations.
  Index width_;     ///< Rows to a frame.
  Real lm_scale_;
  Real am_scale_;
  Real joint_scale_;
  Row log_unigram_;       ///< [V]
  Row unigram_gradient_;  ///< [V]
  bool unigram_valid_ = true;
  bool valid_ = true;
  Index b_ = 0;
  std::vector<Index> starts_;  ///< [T]: the first position of each frame's window.
  Row scores_;                 ///< [T, width, row size]
};

}  // namespace losscheck
