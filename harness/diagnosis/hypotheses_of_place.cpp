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

Guess unwritten(const Survey& survey) {
  const int poison = survey.evidence.poison;
  if (poison == 0) return {};
  // Arithmetic on NaN poison gives the same bytes again, so only in padding do they show that nothing was written.
  const bool only_padding = survey.all_wrong_are(&Wrong::in_padding);
  const bool untouched = survey.all_wrong_are(&Wrong::poisoned) && (poison != nan_poison || only_padding);
  if (!untouched) return match(PatternId::depends_on_memory);
  return match(PatternId::never_written,
               only_padding ? "the padding still holds the poison" : "the wrong elements still hold the poison");
}

Guess only_padding(const Survey& survey) {
  return survey.all_wrong_are(&Wrong::in_padding) ? match(PatternId::only_in_padding) : Guess();
}

Guess past_boundary(const Survey& survey) {
  const OpSpec& op = spec(survey.problem.op);
  const char* gradient = op.main_gradient().name.c_str();
  for (const char* name : {names::symbol_occupancy, names::blank_occupancy, gradient, names::loss}) {
    if (!survey.wrong.contains(name)) continue;
    const ArraySpec& array = *op.find(name);
    const Shape shape = array.shape(survey.sizes);
    for (std::size_t i = shape.size(); i-- > 0;) {
      if (Guess found = boundary_on(array.axes[i], survey.wrong.at(name).lowest[i], shape[i])) return found;
    }
  }
  return {};
}

}  // namespace losscheck::hypotheses
