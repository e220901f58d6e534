#include "harness/diagnosis/trigger_search.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "harness/checks/checks.h"
#include "harness/diagnosis/edits.h"
#include "harness/diagnosis/size_search.h"

namespace losscheck {
namespace {

std::string sizes_of(const Problem& problem) {
  const Sizes sizes = problem.sizes();
  return fmt::format("B {}, T {}, U {}, V {}", sizes.batch, sizes.frames, sizes.symbols, sizes.classes);
}

bool is_about_values(const Feature& feature) {
  constexpr std::array ids{PatternId::only_shifted_logits, PatternId::only_large_loss, PatternId::only_wide_logits,
                           PatternId::only_equal_logits};
  return std::ranges::count(ids, feature.trigger.id) > 0;
}

bool is_about_padding(const Feature& feature) {
  return feature.trigger.id == PatternId::depends_on_padding ||
         feature.trigger.id == PatternId::only_shorter_than_arrays;
}

class TriggerSearch {
 public:
  explicit TriggerSearch(Experiment& experiment)
      : experiment_(experiment),
        current_(experiment.original()),
        features_(features_of(current_.problem(), experiment.is_out_of_range())),
        sizes_(experiment, features_),
        times_removed_(features_.size()) {}

  Needs run() {
    if (current_.problem().sizes().batch == 0) return on_empty_batch();
    current_ = sizes_.halved(sizes_.isolated(current_));
    while (simplify()) current_ = sizes_.halved(sizes_.isolated(current_));
    Needs needs{.features = needed_for_their_own_sake()};
    if (!survives_other_values(needs.features)) return {};
    sizes_.add_needed_sizes(current_, needs.features);
    if (needs.features.empty()) return on_plainest_problem();
    // Then it takes a longer neighbour for a sequence to have any padding.
    if (experiment_.assumes(Assumption::tight_padding) && is_about_padding(needs.features.front()))
      std::erase_if(needs.features,
                    [](const Feature& feature) { return feature.trigger.id == PatternId::depends_on_batch; });
    std::vector<std::string> cures;
    for (const Feature& feature : needs.features) cures.push_back(feature.without);
    needs.experiment =
        fmt::format("it still fails at {}, and passes {}", sizes_of(current_.problem()), fmt::join(cures, "; or "));
    return needs;
  }

 private:
  /// A feature without which the failure goes, with the problems that showed it.
  struct Suspect {
    const Feature* feature;
    std::vector<Probe> passing;

    [[nodiscard]] bool can_go_without_taking(const Feature& other) const {
      return std::ranges::any_of(passing, [&](const Probe& probe) { return other.is_in(*probe.subject); });
    }
  };

  struct Removal {
    std::optional<Probe> failing{};  ///< The first way that still fails.
    std::vector<Probe> passing{};    ///< Empty unless every way that could be tried passes.
  };

  [[nodiscard]] Removal remove(const Feature& feature, const Probe& from) {
    const auto feasible = [](const Subject& subject) {
      return std::ssize(subject.sequences_with_a_path()) == subject.problem.sizes().batch;
    };
    // Too many faults show on a sequence with no path for a search to stray there.
    const auto is_fit = [&](const Subject& subject) {
      return !feature.is_in(subject) && (feasible(subject) || !feasible(*from.subject));
    };
    Removal removal;
    bool is_clear = true;
    for (const Problem& way : feature.removals(from)) {
      Probe probe = experiment_.on(way, from, is_fit);
      if (probe.fails()) return {.failing = probe};
      if (probe.subject == nullptr) continue;
      is_clear &= probe.passes();
      removal.passing.push_back(std::move(probe));
    }
    return is_clear ? removal : Removal();
  }

  /// One round over the features. Returns true if the problem has changed, and so the suspects are out of date.
  bool simplify() {
    // To take one feature away can bring another back.
    constexpr int most_times = 2;
    bool has_changed = false;
    suspects_.clear();
    for (std::size_t i = 0; i < features_.size(); ++i) {
      const Feature& feature = features_[i];
      const bool is_neutral = feature.sort == Feature::Sort::neutral;
      if ((is_neutral && has_changed) || times_removed_[i] == most_times || !feature.is_in(*current_.subject)) continue;
      Removal removal = remove(feature, current_);
      if (!removal.passing.empty()) suspects_.push_back({&feature, std::move(removal.passing)});
      if (!removal.failing || is_neutral) continue;
      current_ = *removal.failing;
      ++times_removed_[i];
      has_changed = true;
    }
    return has_changed;
  }

  /// A feature may be needed only because another goes with it, as an option that leaves a sequence with no path.
  [[nodiscard]] std::vector<Feature> needed_for_their_own_sake() const {
    std::vector<Feature> needed;
    const auto is_no_path = [](const Feature& feature) { return feature.trigger.id == PatternId::only_no_path; };
    const auto no_path = std::ranges::find_if(features_, is_no_path);
    const bool lacks_path = no_path != features_.end() && no_path->is_in(*current_.subject);
    for (const Suspect& suspect : suspects_) {
      // Whatever gives the sequence a path is a way to take that feature away, even if its own ways found none.
      const bool gives_path = lacks_path && suspect.feature > &*no_path && !suspect.can_go_without_taking(*no_path);
      const auto says_so = [&](const Feature& feature) {
        return is_no_path(feature) || feature.trigger.id == PatternId::only_no_frames;
      };
      if (gives_path && std::ranges::none_of(needed, says_so)) needed.push_back(*no_path);
      if (gives_path) continue;
      const auto is_behind_it = [&](const Suspect& other) {
        // An option that makes a loss large is worth naming beside that.
        const bool is_option = suspect.feature->trigger.id == PatternId::only_with_option;
        if (is_option && other.feature->trigger.id == PatternId::only_large_loss) return false;
        if (&other == &suspect || suspect.can_go_without_taking(*other.feature)) return false;
        return other.can_go_without_taking(*suspect.feature) || &other < &suspect;
      };
      if (std::ranges::none_of(suspects_, is_behind_it)) needed.push_back(*suspect.feature);
    }
    return needed;
  }

  /// One pass may be luck, so each feature is tested again on other logits. False if the failure itself was luck.
  bool survives_other_values(std::vector<Feature>& needed) {
    if (needed.empty() || std::ranges::any_of(needed, is_about_values)) return true;
    const Probe twin = experiment_.on(with_noise(current_.problem(), 0, 1), current_);
    if (!twin.fails()) return !twin.passes();
    std::erase_if(needed, [&](const Feature& feature) { return remove(feature, twin).failing.has_value(); });
    return true;
  }

  [[nodiscard]] Probe plainest() {
    constexpr Sizes small{.batch = 2, .frames = 9, .symbols = 3, .classes = 7, .width = 3};
    return experiment_.on(plain_problem(current_.problem(), small), current_);
  }

  [[nodiscard]] Needs on_plainest_problem() {
    const Probe probe = plainest();
    if (!probe.fails()) return {};
    return {.any_input = true, .experiment = "it fails on a plain problem too, at " + sizes_of(probe.problem())};
  }

  [[nodiscard]] Needs on_empty_batch() {
    if (!plainest().passes()) return on_plainest_problem();
    const Feature empty{.trigger = {PatternId::only_empty_batch},
                        .without = "",
                        .sequences = [](const Subject& /*subject*/) { return std::vector<bool>(); },
                        .removals = nullptr};
    return {.features = {empty}, .experiment = "it passes on a batch of two"};
  }

  Experiment& experiment_;
  Probe current_;
  std::vector<Feature> features_;
  SizeSearch sizes_;
  std::vector<int> times_removed_;
  std::vector<Suspect> suspects_;
};

}  // namespace

std::vector<Pattern> Needs::triggers() const {
  if (any_input) return {{PatternId::any_input}};
  if (earlier_calls) return {{PatternId::only_after_other_calls}};
  std::vector<Pattern> patterns;
  patterns.reserve(features.size());
  for (const Feature& feature : features) patterns.push_back(feature.trigger);
  return patterns;
}

Needs search_triggers(Experiment& experiment) { return TriggerSearch(experiment).run(); }

}  // namespace losscheck
