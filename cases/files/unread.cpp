#include "cases/files/unread.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "cases/errors.h"
#include "cases/files/names.h"

namespace losscheck {
namespace {

using Kind = Entry::Kind;
using Words = std::set<std::string>;

/// An unread entry, and what its name suggests.
struct Stray {
  std::string path;
  const Entry* entry;
  std::vector<std::string> words;
  /// The standard name that its whole name is, or nearly is.
  std::optional<std::string> meaning;
  /// Likewise for the end of its name: `config/blank`, `ctc_zero_infinity`.
  std::optional<std::string> ending;
  bool is_ignored;

  [[nodiscard]] bool suggests(const std::string& standard) const { return meaning == standard || ending == standard; }
  [[nodiscard]] bool has_any(const Words& some) const {
    return std::ranges::any_of(words, [&](const std::string& word) { return some.contains(word); });
  }
};

std::optional<std::string> meaning_of_ending(const std::string& name, const std::vector<std::string>& words) {
  if (const std::size_t separator = name.find_last_of("/."); separator != std::string::npos) {
    if (auto meaning = likely_name(name.substr(separator + 1))) return meaning;
  }
  // One word is too little: `y_hat` is no option.
  for (const std::size_t count : {3, 2}) {
    if (words.size() <= count) continue;
    if (auto meaning = standard_name(fmt::format("{}", fmt::join(std::span(words).last(count), "_")))) return meaning;
  }
  return std::nullopt;
}

std::vector<Stray> strays_of(const Inventory& inventory) {
  std::vector<Stray> strays;
  for (const std::string& path : inventory.unread()) {
    const std::string name = inventory.local_name(path);
    const std::vector<std::string> words = words_of(name);
    strays.push_back({.path = path,
                      .entry = &inventory.at(path),
                      .words = words,
                      .meaning = likely_name(name),
                      .ending = meaning_of_ending(name, words),
                      .is_ignored = inventory.is_ignored(path)});
  }
  return strays;
}

std::vector<Stray> suspects_of(const Inventory& inventory) {
  std::vector<Stray> strays = strays_of(inventory);
  std::erase_if(strays, [](const Stray& stray) { return stray.is_ignored; });
  return strays;
}

/// The higher, the more its name looks like part of a problem.
int relevance(const Stray& stray) {
  const int at_root = stray.path.find('/') == std::string::npos ? 1 : 0;
  if (stray.meaning) return 6;
  if (std::ranges::any_of(stray.words, is_known_word)) return (stray.ending ? 3 : 2) + 2 * at_root;
  return at_root;
}

std::string listing(const std::vector<Stray>& strays, bool with_shapes) {
  constexpr std::size_t longest_name = 100;
  constexpr std::size_t longest_line = 700;
  std::multimap<int, const Stray*, std::greater<>> ranked;
  for (const Stray& stray : strays) ranked.emplace(relevance(stray), &stray);
  std::string line;
  std::size_t listed = 0;
  for (const auto& [rank, stray] : ranked) {
    if (line.size() > longest_line) return fmt::format("{} and {} more", line, strays.size() - listed);
    std::string name = stray->path;
    if (name.size() > longest_name) name = name.substr(0, longest_name) + "...";
    std::ranges::replace_if(
        name, [](unsigned char letter) { return std::iscntrl(letter) != 0; }, '?');
    if (listed > 0) line += ", ";
    line += name;
    if (with_shapes && !stray->entry->shape.empty()) line += " " + to_string(stray->entry->shape);
    ++listed;
  }
  return line;
}

/// How many words its name shares with the names of `standard`.
std::ptrdiff_t likeness(const Stray& stray, const std::string& standard) {
  if (stray.suggests(standard)) return PTRDIFF_MAX;
  Words known;
  for (const std::string& name : names_of(standard)) {
    for (const std::string& word : words_of(name)) known.insert(word);
  }
  return std::ranges::count_if(stray.words, [&](const std::string& word) { return known.contains(word); });
}

/// The flags that would map the likeliest of `strays`, which it sorts.
std::string mappings(std::vector<Stray>& strays, const std::string& standard) {
  constexpr std::size_t most_offered = 3;
  std::ranges::stable_sort(strays, std::greater<>(), [&](const Stray& stray) { return likeness(stray, standard); });
  std::vector<std::string> flags;
  for (const Stray& stray : strays) {
    const bool is_outranked = strays.front().suggests(standard) && !stray.suggests(standard);
    if (flags.size() < most_offered && !is_outranked) flags.push_back(set_flag(standard, stray.path));
  }
  return fmt::format("{}", fmt::join(flags, " or "));
}

bool changes_the_answer(const OpSpec& op, const std::string& option, const Scalar& value) {
  if (std::ranges::count(op.options, option) == 0) return false;
  Options options;
  try {
    set_option(options, option, value);
  } catch (const InputError&) {
    return false;
  }
  return !changed_options(options).empty();
}

bool has_kind_of(const Stray& stray, const ArraySpec& array) {
  if (array.role == Role::weights) return stray.entry->is_numeric();
  return stray.entry->kind == (array.role == Role::integer ? Kind::integers : Kind::reals);
}

/// As the input might have been saved: lengths as floats, targets concatenated, one sequence without its axis.
bool may_be_input(const Stray& stray, const ArraySpec& input) {
  if (stray.suggests(input.name)) return true;
  const std::size_t rank = stray.entry->shape.size();
  if (rank == 0 || (rank != input.axes.size() && rank + 1 != input.axes.size())) return false;
  return input.is_per_sequence() ? stray.entry->is_numeric() : has_kind_of(stray, input);
}

/// A training loop saves many single numbers, so their names decide.
bool may_be_reduced_loss(const Stray& stray, bool is_expected) {
  static const Words bookkeeping{"lr",   "rate",      "step",    "steps",       "epoch",   "iteration", "iter",
                                 "seed", "time",      "seconds", "elapsed",     "scale",   "weight",    "norm",
                                 "wer",  "cer",       "eps",     "temperature", "dropout", "momentum",  "decay",
                                 "atol", "tolerance", "rtol",    "timestamp",   "version", "accuracy",  "clip"};
  static const Words of_losses{"cost",       "costs",  "nll",    "objective", "obj",   "criterion",
                               "likelihood", "loglik", "l",      "score",     "total", "result",
                               "value",      "out",    "output", "ctc",       "rnnt",  "tdt"};
  if (stray.has_any(bookkeeping)) return false;
  const auto has_loss = [](const std::string& word) { return word.find(names::loss) != std::string::npos; };
  return is_expected || stray.has_any(of_losses) || std::ranges::any_of(stray.words, has_loss);
}

/// The same elements with their axes in another order, with an axis of 1 more, or with the leading axes merged.
bool is_rearranged(Shape shape, Shape standard) {
  if (shape.size() < 2 || element_count(shape) != element_count(standard)) return false;
  if (shape.back() == standard.back()) return true;
  std::erase(shape, 1);
  std::erase(standard, 1);
  return std::ranges::is_permutation(shape, standard);
}

bool has_shape_of(const Stray& stray, const Absent& absent, bool expects_one_number) {
  if (!has_kind_of(stray, *absent.array)) return false;
  const bool is_exact = std::ranges::count(absent.shapes, stray.entry->shape) > 0;
  if (absent.array->role == Role::loss && stray.entry->is_one_value())
    return may_be_reduced_loss(stray, is_exact || expects_one_number);
  if (absent.array->role == Role::gradient && is_rearranged(stray.entry->shape, absent.shapes.front())) return true;
  return is_exact || (absent.array->role == Role::weights && stray.entry->is_one_value());
}

/// A near miss needs only be the right sort of thing. A name that merely ends so, as `fc.weight.grad`, needs the shape.
bool has_name_of(const Stray& stray, const Absent& absent) {
  const ArraySpec& array = *absent.array;
  if (stray.meaning != array.name) return stray.ending == array.name && has_shape_of(stray, absent, true);
  if (stray.entry->kind == Kind::other) return true;
  const std::size_t rank = stray.entry->shape.size();
  return has_kind_of(stray, array) && (array.is_per_sequence() ? rank <= 2 : rank >= 2);
}

void refuse_any(std::vector<Stray> strays, const std::string& standard, const char* likeness_in,
                const std::function<bool(const Stray&)>& is_like) {
  std::erase_if(strays, std::not_fn(is_like));
  if (strays.empty()) return;
  const std::string flags = mappings(strays, standard);
  const std::string& path = strays.front().path;
  refuse("it holds no ", standard, ", but ", path, " is like it in ", likeness_in, "; add ", flags,
         " to read it as such, ", set_flag("ignore", path), " if it is unrelated, or ",
         set_flag(standard, Inventory::none), " if there is none");
}

}  // namespace

void refuse_batch_in_group(const Inventory& inventory) {
  constexpr int fewest_arrays = 3;
  if (inventory.is_set("group")) return;
  for (const OpSpec& op : all_ops()) {
    for (const std::string& name : names_of(op.inputs.front().name)) {
      if (inventory.holds(name) || inventory.is_set(name)) return;
    }
  }
  std::map<std::string, int> known_arrays;
  for (const std::string& path : inventory.unread()) {
    const std::size_t separator = path.find_last_of("/.");
    const bool is_known = is_array_name(standard_name(path.substr(separator + 1)).value_or(""));
    if (is_known && separator != std::string::npos) ++known_arrays[path.substr(0, separator)];
  }
  for (const auto& [group, count] : known_arrays) {
    if (count < fewest_arrays) continue;
    refuse("the problem's arrays are missing from the root; add ", set_flag("group", group),
           " to read those of that group. The file holds ", listing(strays_of(inventory), true));
  }
}

void refuse_misnamed_settings(const Inventory& inventory, const Attributes& found, const OpSpec* op) {
  for (const Stray& stray : suspects_of(inventory)) {
    const std::string name = stray.meaning.value_or(stray.ending.value_or(""));
    if (std::ranges::count(setting_names(), name) == 0 || found.contains(name)) continue;
    if (op == nullptr && name != "op") continue;  // No option is read before the op is known.
    const std::optional<Scalar> value = inventory.peek(stray.path);
    if (!value) continue;
    // A saved configuration has many settings of other things, so there only one that matters is refused.
    const bool is_required = name == "op" || name == "blank";
    if (!stray.meaning && !is_required && !changes_the_answer(*op, name, *value)) continue;
    refuse(name, " is not set, but ", stray.path, " is like it in name; add ", set_flag(name, to_string(*value)),
           " to read it as such, or ", set_flag("ignore", stray.path), " if it is unrelated");
  }
}

void refuse_missing_input(const Inventory& inventory, const OpSpec& op, const ArraySpec& input) {
  std::vector<Stray> strays = suspects_of(inventory);
  std::erase_if(strays, [&](const Stray& stray) {
    const std::optional<std::string> standard = standard_name(inventory.local_name(stray.path));
    return !may_be_input(stray, input) || (standard && standard != input.name && op.find(*standard) != nullptr);
  });
  std::stable_partition(strays.begin(), strays.end(), [&](const Stray& stray) { return has_kind_of(stray, input); });
  const std::string flags = strays.empty() ? set_flag(input.name, "ENTRY") : mappings(strays, input.name);
  const std::vector<Stray> held = strays_of(inventory);
  std::string holdings = held.empty() ? "nothing else" : listing(held, true);
  // What could not be opened may be the very thing.
  if (const auto closed = std::ranges::find(held, Kind::other, [](const Stray& stray) { return stray.entry->kind; });
      strays.empty() && closed != held.end()) {
    holdings += " (" + closed->path + ": " + inventory.fault_of(closed->path) + ")";
  }
  refuse(input.name, " is missing; ", op.name, " needs it. If it has another name, add ", flags,
         " to read it. Unread, the file holds ", holdings);
}

void refuse_misnamed_arrays(const Inventory& inventory, const OpSpec& op, const std::vector<Absent>& absent,
                            bool expects_one_number) {
  std::vector<Stray> strays = suspects_of(inventory);
  // `log_probs` beside `logits` is no gradient.
  std::erase_if(strays, [&](const Stray& stray) {
    const std::string name = inventory.local_name(stray.path);
    return op.find(standard_name(name).value_or(name)) != nullptr;
  });
  for (const Absent& one : absent)
    refuse_any(strays, one.array->name, "name", [&](const Stray& stray) { return has_name_of(stray, one); });
  // Backwards, since a gradient's shape says more than a loss's.
  for (auto one = absent.rbegin(); one != absent.rend(); ++one) {
    if (one->array->optional) continue;
    refuse_any(strays, one->array->name, "shape",
               [&](const Stray& stray) { return has_shape_of(stray, *one, expects_one_number); });
  }
}

std::string list_unread(const Inventory& inventory) {
  const std::vector<Stray> strays = strays_of(inventory);
  if (strays.empty()) return "";
  const bool has_alignment = std::ranges::any_of(strays, [](const Stray& stray) {
    return stray.has_any({"alignment", "alignments"});
  });
  return "not read: " + listing(strays, false) + (has_alignment ? " (a forced alignment is not judged)" : "");
}

}  // namespace losscheck
