#include "cases/generate/catalogue.h"

#include <fnmatch.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>

#include "cases/files/toml_file.h"
#include "cases/generate/crossed.h"
#include "cases/generate/far_out.h"

namespace losscheck {
namespace {

constexpr const char* built_in =
#include "catalogue.inc"
    ;

Scalar to_scalar(const std::string& key, const toml::node& node) {
  if (const auto* text = node.as_string()) return text->get();
  if (const auto* whole = node.as_integer()) return Index{whole->get()};
  if (const auto* real = node.as_floating_point()) return real->get();
  if (const auto* flag = node.as_boolean()) return Index{flag->get() ? 1 : 0};
  refuse(key, " is of type ", node.type(), "; expected one number or word");
}

double to_number(const std::string& key, const toml::node& node) {
  if (!node.is_number()) refuse(key, " holds a value of type ", node.type(), "; expected a number");
  return node.is_integer() ? static_cast<double>(node.as_integer()->get()) : node.as_floating_point()->get();
}

Index to_size(const std::string& key, const toml::node& node, Index least) {
  if (node.is_string()) refuse(key, " is the text '", node.as_string()->get(), "'; expected a number without quotes");
  constexpr Index most = 1'000'000'000;
  const Index size = node.is_integer() ? node.as_integer()->get() : -1;
  if (size < least || size > most)
    refuse(key, " is ", to_string(to_scalar(key, node)), "; expected a whole number from ", least, " to ", most);
  return size;
}

template <typename Enum>
Enum to_choice(const std::string& key, const std::string& word, const std::vector<std::string>& words) {
  const auto found = std::ranges::find(words, word);
  if (found == words.end()) refuse_unknown(key, word, words);
  return static_cast<Enum>(found - words.begin());
}

void flatten(const std::string& key, const toml::node& node, std::size_t axis, const Shape& shape,
             std::vector<double>& values) {
  if (axis == shape.size()) return values.push_back(to_number(key, node));
  if (!node.is_array() || std::ssize(*node.as_array()) != shape[axis]) refuse(key, " has rows of unequal length");
  for (const toml::node& element : *node.as_array()) flatten(key, element, axis + 1, shape, values);
}

Tensor to_tensor(const std::string& key, const toml::node& node, Dtype dtype) {
  Shape shape;
  // The first row at each depth gives that axis its length; `flatten` checks the other rows.
  const toml::array* level = node.as_array();
  while (level != nullptr) {
    shape.push_back(std::ssize(*level));
    if (level->empty()) break;
    level = level->front().as_array();
  }
  std::vector<double> values;
  flatten(key, node, 0, shape, values);
  Tensor tensor = Tensor::of(dtype, shape, values);
  if (is_integer(dtype) && tensor.values() != values) refuse(key, " holds a number that is not whole");
  return tensor;
}

using Setter = std::function<void(Case&, const std::string&, const toml::node&)>;

std::map<std::string, Setter> make_setters() {
  const auto word = [](const std::string& key, const toml::node& node) { return to_string(to_scalar(key, node)); };
  const auto size = [](Index Sizes::*field, Index least) -> Setter {
    return [=](Case& to, const auto& key, const auto& node) { to.recipe.sizes.*field = to_size(key, node, least); };
  };
  const auto number = [](double Recipe::*field) -> Setter {
    return [=](Case& to, const auto& key, const auto& node) {
      const double value = to_number(key, node);
      const bool may_be_infinite = field == &Recipe::mask_value;
      if (std::isnan(value) || (std::isinf(value) && !may_be_infinite))
        refuse(key, " is ", value, "; expected a ", may_be_infinite ? "number or -inf" : "finite number");
      to.recipe.*field = value;
    };
  };
  const auto array = [](Dtype dtype) -> Setter {
    return [=](Case& to, const auto& key, const auto& node) { to.recipe.given[key] = to_tensor(key, node, dtype); };
  };
  const auto choice = [=]<typename Enum>(Enum Recipe::*field, const std::vector<std::string>& words) -> Setter {
    return [=](Case& to, const auto& key, const auto& node) {
      to.recipe.*field = to_choice<Enum>(key, word(key, node), words);
    };
  };
  const auto flag = [=](bool Recipe::*field) -> Setter {
    return [=](Case& to, const auto& key, const auto& node) {
      to.recipe.*field = to_choice<int>(key, word(key, node), {"0", "1"}) == 1;
    };
  };
  std::map<std::string, Setter> setters{
      {"name", [=](Case& to, const auto& key, const auto& node) { to.name = to.family = word(key, node); }},
      {"why", [=](Case& to, const auto& key, const auto& node) { to.why = word(key, node); }},
      {"suite", [=](Case& to, const auto& key, const auto& node) { to.suite = parse_suite(word(key, node)); }},
      {"op", [=](Case& to, const auto& key, const auto& node) { to.recipe.op = parse_op(word(key, node)); }},
      {"weighted", flag(&Recipe::weighted)},
      {"frameless", flag(&Recipe::frameless)},
      {"wandering", flag(&Recipe::wandering)},
      {"seeds",
       [](Case& to, const auto& key, const auto& node) { to.seeds = static_cast<int>(to_size(key, node, 1)); }},
      {"checks",
       [=](Case& to, const auto& key, const auto& node) {
         to.effort = to_choice<Effort>(key, word(key, node), {"by_size", "all", "answer"});
       }},
      {"dtypes",
       [=](Case& to, const std::string& key, const toml::node& node) {
         if (!node.is_array()) refuse(key, " must be a list, such as [\"float16\"]");
         to.dtypes.clear();
         for (const toml::node& name : *node.as_array()) to.dtypes.push_back(parse_real_dtype(word(key, name)));
       }},
      {"batch", size(&Sizes::batch, 0)},
      {"frames", size(&Sizes::frames, 0)},
      {"symbols", size(&Sizes::symbols, 0)},
      {"classes", size(&Sizes::classes, 1)},
      {"width", size(&Sizes::width, 1)},
      {"scale", number(&Recipe::scale)},
      {"margin", number(&Recipe::margin)},
      {"offset", number(&Recipe::offset)},
      {"masked", number(&Recipe::masked)},
      {"mask_value", number(&Recipe::mask_value)},
      {"row_offset", number(&Recipe::row_offset)},
      {"values",
       choice(&Recipe::logits, {"random", "constant", "peaked", "trained", "opposed", "mismatched", "silent"})},
      {"alignment", choice(&Recipe::alignment, {"even", "loose", "early", "late"})},
      {"masks", choice(&Recipe::masks, {"scattered", "patches", "unused", "forced"})},
      {"labels", choice(&Recipe::labels, {"random", "alternating", "equal", "seams", "extremes"})},
      {"lengths", choice(&Recipe::lengths, {"full", "ragged", "speech", "uneven", "descending", "ascending", "crossed",
                                            "tight", "edges", "thresholds"})},
      {"weights", choice(&Recipe::weights, {"signs", "nonzero", "zeros", "scaled", "equal"})},
      {"flaw", choice(&Recipe::flaw, {"none", "nan", "stray_nan", "inf", "blocked", "starved"})},
  };
  for (const char* key : {names::logits, names::am, names::lm, "row", names::grad_loss})
    setters[key] = array(Dtype::float64);
  for (const OpSpec& op : all_ops()) {
    for (const ArraySpec& input : op.inputs) {
      if (input.role == Role::integer) setters[input.name] = array(Dtype::int64);
    }
  }
  for (const std::string& name : option_names()) {
    setters[name] = [](Case& to, const auto& key, const auto& node) {
      set_option(to.recipe.options, key, to_scalar(key, node));
    };
  }
  return setters;
}

void set_field(Case& to, const std::string& key, const toml::node& node) {
  static const std::map<std::string, Setter> setters = make_setters();
  if (setters.contains(key)) return setters.at(key)(to, key, node);
  std::vector<std::string> known{"each", "vary"};
  for (const auto& entry : setters) known.push_back(entry.first);
  refuse_unknown("field", key, known);
}

/// Sets a field of a variant, and names the variant after it.
void vary_field(Case& to, const std::string& key, const toml::node& node) {
  set_field(to, key, node);
  if (node.is_array()) return;
  to.name += "/" + (node.is_string() ? "" : key + "=") + to_string(to_scalar(key, node));
}

/// One copy of each case for every alternative: a value of `key`, or a table of fields.
std::vector<Case> multiply(const std::vector<Case>& cases, const std::string& key, const toml::node& alternatives) {
  if (!alternatives.is_array() || alternatives.as_array()->empty())
    refuse("the variants of ", key, " must be a list that is not empty");
  std::vector<Case> product;
  for (const Case& base : cases) {
    for (const toml::node& alternative : *alternatives.as_array()) {
      Case& variant = product.emplace_back(base);
      const toml::table* fields = alternative.as_table();
      if (fields == nullptr) {
        vary_field(variant, key, alternative);
        continue;
      }
      if (fields->contains("op")) vary_field(variant, "op", fields->at("op"));
      for (const auto& [field, value] : *fields) {
        if (field != "op") vary_field(variant, std::string(field), value);
      }
    }
  }
  return product;
}

std::vector<Case> expand(const toml::table& entry) {
  std::vector<Case> cases(1);
  for (const auto& [key, value] : entry) {
    if (key != "each" && key != "vary") set_field(cases[0], std::string(key), value);
  }
  if (cases[0].name.empty() || cases[0].why.empty())
    refuse("every case needs a name, and a why that says what it is for");
  if (!entry.contains("op") && !entry.contains("each")) refuse("op is missing; give op, or a list of ops as each");
  if (entry.contains("each")) cases = multiply(cases, "op", entry.at("each"));
  if (entry.contains("vary")) {
    if (!entry.at("vary").is_table()) refuse("vary must be a table, such as { frames = [31, 32] }");
    for (const auto& [key, values] : *entry.at("vary").as_table()) cases = multiply(cases, std::string(key), values);
  }
  for (Case& variant : cases) {
    Recipe& recipe = variant.recipe;
    count_blank_from_end(recipe.options, recipe.sizes.classes);
    validate_options(recipe.op, recipe.options);
  }
  return cases;
}

std::string place_of(const toml::table& entry) { return "case '" + entry["name"].value_or(std::string()) + "'"; }

/// Counts the variants without making any.
void require_room(const std::vector<toml::table>& entries, std::size_t earlier_cases) {
  constexpr double most_cases = 100'000;
  const auto alternatives = [](const toml::node* list) {
    const bool is_list = list != nullptr && list->is_array() && !list->as_array()->empty();
    return is_list ? static_cast<double>(list->as_array()->size()) : 1;
  };
  auto total = static_cast<double>(earlier_cases);
  for (const toml::table& entry : entries) {
    double variants = alternatives(entry.get("each"));
    if (const toml::table* vary = entry["vary"].as_table()) {
      for (const auto& [key, values] : *vary) variants *= alternatives(&values);
    }
    total += variants;
    if (total <= most_cases) continue;
    refuse(place_of(entry), ": each and vary make ", variants, " variants, and ", total,
           " with the cases before it; the limit is ", most_cases);
  }
}

void add_cases(std::vector<Case>& cases, const std::vector<toml::table>& entries) {
  require_room(entries, cases.size());
  std::set<std::string> names;
  for (const Case& earlier : cases) names.insert(earlier.name);
  for (const toml::table& entry : entries) {
    within(place_of(entry), [&] {
      for (Case& variant : expand(entry)) {
        if (!names.insert(variant.name).second) refuse("there is already a case named ", variant.name);
        cases.push_back(std::move(variant));
      }
    });
  }
}

[[noreturn]] void refuse_unknown_case(const std::vector<Case>& cases, const std::string& pattern) {
  std::set<std::string> others;
  for (const Case& known : cases) others.insert(pattern.find('/') == std::string::npos ? known.family : known.name);
  refuse_unknown("case", pattern, {others.begin(), others.end()});
}

}  // namespace

Suite parse_suite(const std::string& name) { return to_choice<Suite>("suite", name, {"quick", "full", "stress"}); }

std::vector<Case> load_catalogue(const std::vector<std::filesystem::path>& files) {
  std::vector<Case> cases;
  add_cases(cases, toml_entries(built_in, "case"));
  for (const auto family : {pair_cases, huge_loss_cases, far_out_cases, all_checks_cases, triple_cases}) {
    for (const OpSpec& op : all_ops()) std::ranges::move(family(op), std::back_inserter(cases));
  }
  for (const std::filesystem::path& file : files) {
    within(file, [&] {
      const std::vector<toml::table> entries = toml_file_entries(file, "case");
      if (entries.empty()) refuse("it holds no [[case]]");
      add_cases(cases, entries);
    });
  }
  return cases;
}

std::vector<Case> match_cases(const std::vector<Case>& cases, const std::vector<std::string>& patterns) {
  std::set<std::string> wanted;
  for (const std::string& pattern : patterns) {
    const bool exact = std::ranges::count(cases, pattern, &Case::name) > 0;
    bool found = false;
    for (const Case& known : cases) {
      if (exact ? known.name != pattern : fnmatch(pattern.c_str(), known.name.c_str(), FNM_LEADING_DIR) != 0) continue;
      wanted.insert(known.name);
      found = true;
    }
    if (!found) refuse_unknown_case(cases, pattern);
  }
  std::vector<Case> matched;
  std::ranges::copy_if(cases, std::back_inserter(matched),
                       [&](const Case& known) { return wanted.contains(known.name); });
  return matched;
}

}  // namespace losscheck
