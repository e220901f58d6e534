#include "harness/diagnosis/contrast.h"

#include <fmt/format.h>

#include <algorithm>

#include "harness/diagnosis/features.h"
#include "reports/text.h"

namespace losscheck {
namespace {

/// Whether so many sequences, picked at random from the batch, would seldom be just these.
bool is_no_coincidence(Index picked, Index batch) {
  constexpr double fewest_choices = 50;
  double choices = 1;
  for (Index i = 0; i < std::min(picked, batch - picked) && choices < fewest_choices; ++i)
    choices = choices * static_cast<double>(batch - i) / static_cast<double>(i + 1);
  return picked > 1 && choices >= fewest_choices;
}

/// True for an edge that is so often the cause that it is worth naming without a right sequence to compare.
bool speaks_for_itself(PatternId trigger, PatternId pattern) {
  if (trigger == PatternId::only_masked_class) return pattern == PatternId::unexpected_nan;
  return trigger == PatternId::only_no_frames || trigger == PatternId::only_no_path ||
         trigger == PatternId::only_no_symbols;
}

/// "frames" or "symbols", with the greatest length that is right, if every wrong one is greater.
std::optional<Pattern> longer_than_the_rest(const Problem& problem, const std::vector<bool>& is_wrong) {
  for (const auto& [name, length] : {std::pair("symbols", &Problem::symbols), {"frames", &Problem::frames}}) {
    Index longest_right = 0;
    Index shortest_wrong = longest_axis;
    for (Index b = 0; b < std::ssize(is_wrong); ++b) {
      const Index own = (problem.*length)(b);
      if (is_wrong[b]) shortest_wrong = std::min(shortest_wrong, own);
      if (!is_wrong[b]) longest_right = std::max(longest_right, own);
    }
    if (shortest_wrong > longest_right) return Pattern{PatternId::past_size, {name, std::to_string(longest_right)}};
  }
  return std::nullopt;
}

/// With too few sequences to rule out chance, the facts are still worth a line.
void mention_likely_feature(const Subject& subject, const std::vector<bool>& is_wrong, Diagnosis& diagnosis) {
  const Index wrong = std::ranges::count(is_wrong, true);
  if (wrong < 2 || wrong == std::ssize(is_wrong)) return;
  for (const Feature& feature : features_of(subject.problem, true)) {
    if (feature.sequences(subject) != is_wrong) continue;
    diagnosis.evidence += fmt::format(
        "{}the {} sequences that are wrong, and no others, fit \"{}\", though in so small a batch that may be chance",
        diagnosis.evidence.empty() ? "" : "; ", wrong, without_only(sentence_of(feature.trigger)));
    return;
  }
}

}  // namespace

void add_contrast(const Evidence& evidence, Diagnosis& diagnosis) {
  const Problem& problem = evidence.subject.problem;
  const Index batch = problem.sizes().batch;
  std::vector<Index> bad = find_bad_sequences(evidence).all;
  if (evidence.reduced_loss && batch == 1) bad = {0};
  // A mistake that spoils the whole batch needs no trigger.
  const bool is_explained = sort_of(diagnosis.pattern.id) == PatternSort::mistake;
  if (bad.empty() || !spec(problem.op).is_loss() || (is_explained && std::ssize(bad) == batch)) return;
  std::vector<bool> is_wrong(batch);
  for (const Index b : bad) is_wrong[b] = true;
  const bool is_telling = is_no_coincidence(std::ssize(bad), batch);

  std::vector<Pattern>& triggers = diagnosis.triggers;
  for (const Feature& feature : features_of(problem, true)) {
    if (!triggers.empty() || feature.sequences(evidence.subject) != is_wrong) continue;
    if (is_telling || speaks_for_itself(feature.trigger.id, diagnosis.pattern.id)) triggers = {feature.trigger};
  }
  if (is_explained) return;
  if (triggers.empty() && !is_telling) mention_likely_feature(evidence.subject, is_wrong, diagnosis);
  if (triggers.empty() && is_telling) {
    if (const std::optional<Pattern> size = longer_than_the_rest(problem, is_wrong)) triggers = {*size};
  }
  if (triggers.empty() || batch == 1 || triggers[0].id == PatternId::only_no_path) return;
  diagnosis.evidence = fmt::format("that is {} of {}, and no other is wrong", bad.size(), counted(batch, "sequence"));
}

}  // namespace losscheck
