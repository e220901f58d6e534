#include "cases/transform.h"
#include "harness/diagnosis/hypotheses.h"

namespace losscheck::hypotheses {
namespace {

/// Whether the wrong elements start at an index along `axis` where a warp, a block or a vector load ends.
Guess boundary_on(Axis axis, Index lowest, Index length) {
  constexpr Index warp_size = 32;
  constexpr Index vector_size = 4;
  static const std::map<Axis, PatternId> patterns{
      {Axis::batch, PatternId::from_sequence},     {Axis::frames, PatternId::from_frame},
      {Axis::positions, PatternId::from_position}, {Axis::symbols, PatternId::from_position},
      {Axis::classes, PatternId::from_class},      {Axis::classes_and_durations, PatternId::from_class}};
  if (lowest < warp_size || !patterns.contains(axis)) return {};
  if (patterns.at(axis) == PatternId::from_class && lowest == length / vector_size * vector_size)
    return match(PatternId::only_vector_tail);
  if (!std::has_single_bit(static_cast<std::uint64_t>(lowest))) return {};
  return Match{{patterns.at(axis), {std::to_string(lowest)}}};
}

}  // namespace

Guess only_padding(const Inspection& seen) {
  return seen.all_wrong_are(&Wrong::in_padding) ? match(PatternId::only_in_padding) : Guess();
}

Guess nan_off_paths(const Inspection& seen) {
  if (!seen.all_wrong_are(&Wrong::nan) || seen.is_loss_wrong()) return {};
  const auto has_a_path = [&](Index b) { return !seen.evidence.subject.has_no_path(b); };
  if (!std::ranges::all_of(seen.bad.all, has_a_path)) return {};
  Index nan = 0;
  Index off_paths = 0;
  bool starts_off_paths = true;
  bool is_whole_rows = true;
  for (const std::string& name : seen.wrong_gradients()) {
    if (seen.wrong.at(name).in_padding > 0) return {};
    const Index columns = seen.got.at(name).shape().back();
    for (Index b = 0; b < std::ssize(seen.sampled); ++b) {
      if (seen.sample.grad_loss(b) == 0) continue;
      const std::vector<double> got = slice_of(seen.got.at(name), b);
      const std::vector<double> right = slice_of(seen.expected.at(name), b);
      const Index nan_before = nan;
      for (Index i = 0; i < std::ssize(got); ++i) {
        if (!std::isnan(got[i]) || std::isnan(right[i])) continue;
        // No path goes through a row whose gradient is all 0, nor through a class whose own is.
        const bool is_unreached =
            std::ranges::count(std::span(right).subspan(i - i % columns, columns), 0.0) == columns;
        if (nan == nan_before) starts_off_paths &= is_unreached;
        is_whole_rows &= is_unreached;
        ++nan;
        if (right[i] == 0) ++off_paths;
      }
    }
  }
  if (nan == 0) return {};
  const std::string mask = has_non_finite(seen.sample, Region::sequences) ? ", behind a logit of -inf" : "";
  if (off_paths == nan) {
    return match(PatternId::nan_off_paths, is_whole_rows ? "the NaNs are at nodes that no path reaches" + mask
                                                         : "the NaNs are in classes whose probability is 0");
  }
  if (!starts_off_paths) return {};
  return match(PatternId::nan_from_unreached,
               "the first is at an unreachable node" + mask + ", and later nodes inherit it");
}

Guess past_boundary(const Inspection& seen) {
  const OpSpec& op = spec(seen.problem.op);
  const char* gradient = op.main_gradient().name.c_str();
  for (const char* name : {names::symbol_occupancy, names::blank_occupancy, gradient, names::loss}) {
    if (!seen.wrong.contains(name)) continue;
    const ArraySpec& array = *op.find(name);
    const Shape shape = array.shape(seen.sizes);
    for (std::size_t i = shape.size(); i-- > 0;) {
      if (Guess found = boundary_on(array.axes[i], seen.wrong.at(name).lowest[i], shape[i])) return found;
    }
  }
  return {};
}

// With fewer frames or classes, it would say little that one of them is wrong.
Guess one_slice(const Inspection& seen) {
  constexpr Index fewest = 3;
  if (seen.is_loss_wrong() || seen.wrong_gradients() != std::vector<std::string>{names::grad}) return {};
  const Wrong& wrong = seen.wrong.at(names::grad);
  const Problem& problem = seen.problem;
  const Blanks blanks = problem.blanks();
  if (seen.sizes.classes >= fewest && blanks.contains(wrong.lowest.back()) && blanks.contains(wrong.highest.back()))
    return match(PatternId::only_blank_gradient);
  const Shape strides = dense_strides(problem[names::logits].shape());
  const auto all_wrong_in = [&](Index b, const std::function<bool(Index frame, Index row)>& is_there) {
    const std::vector<double> excess = seen.evidence.excess(names::grad, b);
    for (Index i = 0; i < std::ssize(excess); ++i) {
      if (excess[i] > 1 && !is_there(i / strides[1], i % strides[1] / strides[2])) return false;
    }
    return true;
  };
  const auto is_in_last_frame = [&](Index b) {
    return all_wrong_in(b, [&](Index t, Index /*row*/) { return t == problem.frames(b) - 1; });
  };
  const auto is_in_last_position = [&](Index b) {
    return all_wrong_in(b, [&](Index t, Index row) { return problem.window_start(b, t) + row == problem.symbols(b); });
  };
  const std::vector<Index>& bad = seen.bad.all;
  if (std::ranges::none_of(bad, [&](Index b) { return seen.problem.frames(b) >= fewest; })) return {};
  if (std::ranges::all_of(bad, is_in_last_frame)) return match(PatternId::only_last_frame);
  if (wrong.highest[1] == 0) return match(PatternId::only_first_frame);
  const bool has_positions = spec(problem.op).lattice.has_row_per_node &&
                             std::ranges::any_of(bad, [&](Index b) { return problem.symbols(b) > 0; });
  return has_positions && std::ranges::all_of(bad, is_in_last_position) ? match(PatternId::only_last_position)
                                                                        : Guess();
}

}  // namespace losscheck::hypotheses
