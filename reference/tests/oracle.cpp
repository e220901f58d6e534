#include "reference/tests/oracle.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "reference/tests/tape.h"

namespace losscheck::reference {
namespace {

using Variable = Tape::Variable;
using Row = std::vector<Variable>;

struct Arc {
  Index to;
  Variable score;
  bool is_symbol;
  Index cell;  ///< Its place in the occupancies, as (b * T + t) * (U + 1) + u.
};

class Oracle {
 public:
  explicit Oracle(const Problem& problem) : problem_(problem), options_(problem.options), sizes_(problem.sizes()) {
    for (const auto& [name, tensor] : problem.inputs) {
      if (name != "logits" && name != "am" && name != "lm") continue;
      for (const double value : tensor.values()) inputs_[name].push_back(tape_.constant(value));
    }
    if (options_.am_only_scale == 0) return;
    unigram_.assign(sizes_.classes, Tape::log_zero);
    for (Index r = 0; r < sizes_.batch * (sizes_.symbols + 1); ++r) {
      unigram_ = combine(unigram_, tape_.log_softmax(row("lm", r)),
                         [&](Variable a, Variable b) { return tape_.log_add(a, b); });
    }
  }

  Arrays run(bool list_paths) {
    Arrays outputs;
    for (const ArraySpec& array : spec(problem_.op).outputs) {
      if (array.role != Role::stage) outputs[array.name] = Tensor(Dtype::float64, array.shape(sizes_));
    }
    std::vector<std::pair<Variable, double>> weighted;
    std::vector<std::pair<Variable, double>> plain;
    for (Index b = 0; b < sizes_.batch; ++b) {
      const Variable total = sum_paths(b, list_paths);
      const double loss = (-tape_.value(total) * (1 + options_.fastemit_lambda)).toDouble();
      outputs.at("loss").set(b, total == Tape::log_zero && options_.zero_infinity ? 0 : loss);
      weighted.emplace_back(total, options_.clamp > 0 ? -1 : -problem_.grad_loss(b));
      plain.emplace_back(total, 1);
    }
    store_gradients(tape_.derivatives(weighted), outputs);
    const std::vector<Tape::Real> occupancies = tape_.derivatives(plain);
    for (const Arc& arc : all_arcs_) {
      Tensor& tensor = outputs.at(arc.is_symbol ? "symbol_occupancy" : "blank_occupancy");
      const Index cell = arc.cell - (arc.is_symbol ? arc.cell / (sizes_.symbols + 1) : 0);
      tensor.set(cell, (tensor.get(cell) + occupancies[arc.score]).toDouble());
    }
    return outputs;
  }

 private:
  [[nodiscard]] Row row(const std::string& name, Index index) const {
    const Index size = problem_[name].shape().back();
    return {inputs_.at(name).begin() + index * size, inputs_.at(name).begin() + (index + 1) * size};
  }

  static Row combine(Row one, const Row& other, const std::function<Variable(Variable, Variable)>& pair) {
    std::ranges::transform(one, other, one.begin(), pair);
    return one;
  }

  Row simple_scores(Index b, Index t, Index u) {
    const Row am = row("am", b * sizes_.frames + t);
    const Row lm = row("lm", b * (sizes_.symbols + 1) + u);
    const auto plus = [&](Variable x, Variable y) { return tape_.add(x, y); };
    Row scores(sizes_.classes, tape_.constant(0));
    const auto mix = [&](const Tape::Real& scale, const Row& logits) {
      scores =
          combine(scores, tape_.log_softmax(logits), [&](Variable x, Variable y) { return tape_.add(x, y, scale); });
    };
    if (options_.am_only_scale + options_.lm_only_scale != 1)
      mix(Tape::Real(1) - options_.am_only_scale - options_.lm_only_scale, combine(am, lm, plus));
    if (options_.lm_only_scale != 0) mix(options_.lm_only_scale, lm);
    if (options_.am_only_scale != 0) mix(options_.am_only_scale, combine(am, unigram_, plus));
    return scores;
  }

  /// The log-scores of node (t, u): its classes, then its durations.
  Row scores_at(Index b, Index t, Index u) {
    if (problem_.op == Op::rnnt_simple) return simple_scores(b, t, u);
    const Index width = problem_.op == Op::ctc ? 1 : problem_["logits"].shape()[2];
    const Index r = u - problem_.window_start(b, t);
    if (r < 0 || r >= width) return Row(sizes_.classes, Tape::log_zero);
    Row logits = row("logits", (b * sizes_.frames + t) * width + r);
    if (!options_.normalize) return logits;
    if (options_.hat) {
      const Row gate = tape_.log_softmax({std::exchange(logits[options_.blank], Tape::log_zero), tape_.constant(0)});
      Row scores = tape_.log_softmax(logits);
      for (Variable& score : scores) score = tape_.add(score, gate[1]);
      scores[options_.blank] = gate[0];
      return scores;
    }
    Row scores = tape_.log_softmax({logits.begin(), logits.begin() + sizes_.classes});
    std::ranges::copy(tape_.log_softmax({logits.begin() + sizes_.classes, logits.end()}), std::back_inserter(scores));
    return scores;
  }

  /// Each arc gets a variable of its own, whose derivative is its occupancy.
  void add_arc(Index from, Index to, Variable score, const Tape::Real& bonus, bool is_symbol, Index cell) {
    const Variable boosted = tape_.add(score, tape_.constant(bonus), 1, is_symbol ? 1 + options_.fastemit_lambda : 1);
    if (boosted != Tape::log_zero) arcs_[from].push_back(all_arcs_.emplace_back(Arc{to, boosted, is_symbol, cell}));
  }

  void add_ctc_frame(Index b, Index t, const std::vector<Index>& labels) {
    const Row scores = scores_at(b, t, 0);
    const Index states = 2 * std::ssize(labels) + 1;
    const auto class_of = [&](Index s) { return s % 2 == 0 ? options_.blank : labels[s / 2]; };
    for (Index from = 0; from < states; ++from) {
      for (Index to = from; to < std::min(from + 3, states); ++to) {
        if (to == from + 2 && class_of(to) == class_of(from)) continue;
        add_arc(t * states + from, (t + 1) * states + to, scores[class_of(to)], 0, to % 2 == 1,
                (b * sizes_.frames + t) * (sizes_.symbols + 1) + to / 2);
      }
    }
  }

  void add_transducer_frame(Index b, Index t, const std::vector<Index>& labels) {
    const Index frames = problem_.frames(b);
    const Index symbols = std::ssize(labels);
    std::vector<Row> scores;
    for (Index u = 0; u <= symbols; ++u) scores.push_back(scores_at(b, t, u));
    for (Index u = 0; u <= symbols; ++u) {
      const auto arc = [&](Index advance, Index emitted, Variable score, const Tape::Real& bonus) {
        const Index from = t * (symbols + 1) + u;
        add_arc(from, from + advance * (symbols + 1) + emitted, score, bonus, emitted == 1,
                (b * sizes_.frames + t) * (sizes_.symbols + 1) + u);
      };
      const Variable blank = scores[u][options_.blank];
      const Variable label = u < symbols ? scores[u][labels[u]] : Tape::log_zero;
      if (problem_.op == Op::rnnt_multi_blank) {
        arc(0, 1, label, -options_.sigma);
        arc(1, 0, blank, -options_.sigma);
        for (Index i = 0; i < sizes_.durations; ++i) {
          const Index d = problem_["big_blank_durations"].integer(i);
          if (t + d <= frames) arc(d, 0, scores[u][options_.blank - 1 - i], -options_.sigma);
        }
        continue;
      }
      for (Index i = 0; i < sizes_.durations; ++i) {
        const Index d = problem_["durations"].integer(i);
        const Variable duration = scores[u][sizes_.classes + i];
        if (d > 0 && (t + d < frames || (t + d == frames && u == symbols)))
          arc(d, 0, tape_.add(blank, duration), -options_.sigma);
        if (t + d < frames) arc(d, 1, tape_.add(label, duration), -options_.sigma);
      }
      if (problem_.op == Op::tdt) continue;
      arc(1, 0, blank, 0);
      const bool pays_blank = options_.rnnt_type == Topology::constrained && u < symbols;
      arc(options_.rnnt_type == Topology::regular ? 0 : 1, 1,
          pays_blank ? tape_.add(label, scores[u + 1][options_.blank]) : label,
          options_.delay_penalty * (Tape::Real(frames - 1) / 2 - t));
    }
  }

  Variable sum_paths(Index b, bool list_paths) {
    const bool is_ctc = problem_.op == Op::ctc;
    const std::vector<Index> labels = problem_.labels(b);
    const Index nodes = (problem_.frames(b) + 1) * ((is_ctc ? 2 : 1) * std::ssize(labels) + 1);
    arcs_.assign(nodes, {});
    for (Index t = 0; t < problem_.frames(b); ++t)
      is_ctc ? add_ctc_frame(b, t, labels) : add_transducer_frame(b, t, labels);

    Row arriving(nodes, Tape::log_zero);
    const std::function<void(Index, Variable)> walk = [&](Index node, Variable score) {
      arriving[node] = tape_.log_add(arriving[node], score);
      for (const Arc& arc : arcs_[node]) walk(arc.to, tape_.add(score, arc.score));
    };
    if (list_paths)
      walk(0, tape_.constant(0));
    else
      arriving[0] = tape_.constant(0);
    for (Index node = 0; !list_paths && node < nodes; ++node) {
      for (const Arc& arc : arcs_[node])
        arriving[arc.to] = tape_.log_add(arriving[arc.to], tape_.add(arriving[node], arc.score));
    }
    return is_ctc && !labels.empty() ? tape_.log_add(arriving[nodes - 1], arriving[nodes - 2]) : arriving.back();
  }

  void store_gradients(const std::vector<Tape::Real>& derivatives, Arrays& outputs) const {
    for (const auto& [name, variables] : inputs_) {
      Tensor& gradient = outputs.at(name == "logits" ? "grad" : "grad_" + name);
      for (Index i = 0; i < gradient.size(); ++i) {
        const double value = derivatives[variables[i]].toDouble();
        gradient.set(i, options_.clamp > 0 ? std::clamp(value, -options_.clamp, options_.clamp) *
                                                 problem_.grad_loss(i * sizes_.batch / gradient.size())
                                           : value);
      }
    }
  }

  const Problem& problem_;
  const Options& options_;
  Sizes sizes_;
  Tape tape_;
  std::map<std::string, Row> inputs_;
  Row unigram_;
  std::vector<std::vector<Arc>> arcs_;  ///< Out of each node of the current sequence.
  std::vector<Arc> all_arcs_;
};

}  // namespace

Arrays oracle(const Problem& problem, bool list_paths) { return Oracle(problem).run(list_paths); }

}  // namespace losscheck::reference
