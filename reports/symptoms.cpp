#include "reports/symptoms.h"

namespace losscheck {
namespace {

bool includes(const WrongElements& wide, const WrongElements& narrow) {
  const bool holds_place =
      wide.place == narrow.place || (wide.place == Place::anywhere && narrow.place != Place::padding);
  return wide.output == narrow.output && holds_place && narrow.finite_error <= wide.finite_error &&
         std::ranges::includes(wide.non_finite, narrow.non_finite);
}

}  // namespace

double Symptoms::finite_error() const {
  double largest = 0;
  for (const WrongElements& elements : wrong) largest = std::max(largest, elements.finite_error);
  return largest;
}

bool Symptoms::include(const Symptoms& other) const {
  const auto is_included = [&](const WrongElements& theirs) {
    return std::ranges::any_of(wrong, [&](const WrongElements& ours) { return includes(ours, theirs); });
  };
  return exception == other.exception && std::ranges::includes(arrays, other.arrays) &&
         std::ranges::all_of(other.wrong, is_included);
}

void Symptoms::add(const Symptoms& other) {
  arrays.insert(other.arrays.begin(), other.arrays.end());
  for (const WrongElements& theirs : other.wrong) {
    const auto ours = std::ranges::find_if(wrong, [&](const WrongElements& elements) {
      return elements.output == theirs.output && elements.place == theirs.place;
    });
    if (ours == wrong.end()) {
      wrong.push_back(theirs);
      continue;
    }
    ours->finite_error = std::max(ours->finite_error, theirs.finite_error);
    ours->non_finite.insert(theirs.non_finite.begin(), theirs.non_finite.end());
  }
}

}  // namespace losscheck
