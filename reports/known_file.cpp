// Known failures as TOML.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cases/files/toml_file.h"
#include "reports/known.h"
#include "reports/version_1.h"

namespace losscheck {
namespace {

/// A table's fields by type. Each refuses a value of another type, and gives nothing for a field that is absent.
class Fields {
 public:
  Fields(const toml::table& table, const std::vector<std::string>& allowed) : table_(table) {
    for (const auto& field : table) {
      const std::string name(field.first);
      if (std::ranges::count(allowed, name) == 0) refuse_unknown("field", name, allowed);
    }
  }

  [[nodiscard]] bool has(const char* name) const { return table_.contains(name); }

  [[nodiscard]] std::string text(const char* name) const { return has(name) ? text_of(name, table_.at(name)) : ""; }

  /// A list of texts, or just one.
  [[nodiscard]] std::vector<std::string> texts(const char* name) const {
    if (!has(name)) return {};
    const toml::array* list = table_.at(name).as_array();
    if (list == nullptr) return {text(name)};
    std::vector<std::string> all;
    for (const toml::node& element : *list) all.push_back(text_of(name, element));
    return all;
  }

  [[nodiscard]] std::optional<double> number(const char* name) const {
    if (!has(name)) return std::nullopt;
    const double value = table_.at(name).value_or(-1.0);
    if (!(value >= 0)) refuse(name, " must be a number, and not negative");
    return value;
  }

  [[nodiscard]] std::vector<const toml::table*> tables(const char* name) const {
    if (!has(name)) return {};
    const toml::array* list = table_.at(name).as_array();
    if (list == nullptr || !(list->empty() || list->is_array_of_tables())) refuse(name, " must be a list of tables");
    std::vector<const toml::table*> all;
    for (const toml::node& element : *list) all.push_back(element.as_table());
    return all;
  }

 private:
  static std::string text_of(const char* name, const toml::node& node) {
    if (!node.is_string()) refuse(name, " must be text in quotes");
    return node.as_string()->get();
  }

  const toml::table& table_;
};

const std::vector<std::string> scope_fields{"case", "dtype", "check", "seed", "max_abs_error"};

void add_scopes(const Fields& fields, std::vector<KnownScope>& scopes) {
  constexpr double largest_seed = 0x1p53;
  const std::vector<std::string> cases = fields.texts("case");
  if (cases.empty() || std::ranges::count(cases, "") > 0 || fields.text("check").empty())
    refuse("case, check and kind are all required");
  KnownScope scope{.case_name = "", .check = fields.text("check")};
  scope.max_abs_error = fields.number("max_abs_error").value_or(HUGE_VAL);
  if (const auto seed = fields.number("seed")) {
    if (*seed != std::floor(*seed) || *seed > largest_seed) refuse("seed is ", *seed, "; expected 0 to 2^53");
    scope.seed = static_cast<std::uint64_t>(*seed);
  }
  std::vector<std::string> dtypes = fields.texts("dtype");
  if (dtypes.empty()) dtypes = {""};
  for (const std::string& name : cases) {
    for (const std::string& dtype : dtypes) {
      scope.case_name = name;
      scope.dtype = dtype;
      scopes.push_back(scope);
    }
  }
}

Symptoms parse_symptoms(const Fields& fields) {
  const std::vector<std::string> arrays = fields.texts("arrays");
  Symptoms symptoms{.exception = fields.text("exception"), .arrays = {arrays.begin(), arrays.end()}};
  for (const toml::table* table : fields.tables("wrong")) {
    const Fields item(*table, {"output", "place", "finite_error", "non_finite"});
    WrongElements wrong{.output = item.text("output"), .finite_error = item.number("finite_error").value_or(0)};
    if (wrong.output.empty()) refuse("each table of wrong needs an output, such as \"grad\"");
    if (item.has("place")) wrong.place = parse_id<Place>(item.text("place"));
    for (const std::string& id : item.texts("non_finite")) wrong.non_finite.insert(parse_id<NonFinite>(id));
    symptoms.wrong.push_back(wrong);
  }
  return symptoms;
}

KnownFailure parse_entry(const toml::table& table) {
  std::vector<std::string> allowed{"reason", "candidate", "kind",   "pattern_id", "pattern", "calls",
                                   "wrong",  "exception", "arrays", "problems",   "cause"};
  allowed.insert(allowed.end(), scope_fields.begin(), scope_fields.end());
  const Fields fields(table, allowed);

  KnownFailure entry{.reason = fields.text("reason"), .candidate = fields.text("candidate")};
  if (entry.reason.find_first_not_of(" \t") == std::string::npos)
    refuse("reason is missing; say why this failure is accepted");
  if (fields.text("kind").empty()) refuse("case, check and kind are all required");
  entry.kind = parse_id<FindingKind>(fields.text("kind"));
  entry.cause = fields.text("cause");
  if (!fields.text("pattern").empty()) entry.patterns = patterns_of_version_1(fields.text("pattern"));
  for (const std::string& id : fields.texts("pattern_id")) entry.patterns.push_back(parse_pattern(id));
  for (const std::string& call : fields.texts("calls")) entry.calls.insert(call);
  if (fields.has("wrong") || fields.has("exception") || fields.has("arrays")) entry.symptoms = parse_symptoms(fields);

  for (const toml::table* problems : fields.tables("problems")) add_scopes({*problems, scope_fields}, entry.scopes);
  const bool has_own_scope =
      std::ranges::any_of(scope_fields, [&](const auto& name) { return fields.has(name.c_str()); });
  if (has_own_scope || entry.scopes.empty()) add_scopes(fields, entry.scopes);
  return entry;
}

std::string literal(const std::string& text) {
  std::ostringstream stream;
  stream << toml::toml_formatter(toml::value<std::string>(text), toml::format_flags::allow_unicode_strings);
  return stream.str();
}

/// One text as itself, and several as a list.
template <typename Texts>
std::string literals(const Texts& texts) {
  std::vector<std::string> parts;
  parts.reserve(texts.size());
  for (const std::string& text : texts) parts.push_back(literal(text));
  return parts.size() == 1 ? parts[0] : fmt::format("[{}]", fmt::join(parts, ", "));
}

template <typename Values>
std::vector<std::string> ids_of(const Values& values) {
  std::vector<std::string> ids;
  ids.reserve(values.size());
  for (const auto& value : values) ids.push_back(id_of(value));
  return ids;
}

std::string symptom_lines(const Symptoms& symptoms) {
  std::string text;
  if (!symptoms.exception.empty()) text += "exception = " + literal(symptoms.exception) + "\n";
  if (!symptoms.arrays.empty()) text += "arrays = " + literals(symptoms.arrays) + "\n";
  if (symptoms.wrong.empty()) return text + "wrong = []\n";
  text += "wrong = [\n";
  for (const WrongElements& wrong : symptoms.wrong) {
    text += fmt::format("  {{ output = {}, place = {}, finite_error = {}", literal(wrong.output),
                        literal(id_of(wrong.place)), wrong.finite_error);
    if (!wrong.non_finite.empty()) text += ", non_finite = " + literals(ids_of(wrong.non_finite));
    text += " },\n";
  }
  return text + "]\n";
}

/// Cases share a line if all else about them is the same.
std::string scope_lines(const std::vector<KnownScope>& scopes) {
  std::map<std::pair<std::string, std::string>, std::set<std::string>> dtypes;
  for (const KnownScope& scope : scopes) {
    std::string rest = "check = " + literal(scope.check);
    if (scope.seed) rest += fmt::format(", seed = {}", *scope.seed);
    if (std::isfinite(scope.max_abs_error)) rest += fmt::format(", max_abs_error = {}", scope.max_abs_error);
    dtypes[{rest, scope.case_name}].insert(scope.dtype);
  }
  std::map<std::string, std::vector<std::string>> cases;
  for (const auto& [key, names] : dtypes)
    cases[key.first + (names.contains("") ? "" : ", dtype = " + literals(names))].push_back(key.second);

  std::string text = "problems = [\n";
  for (const auto& [rest, names] : cases) text += fmt::format("  {{ {}, case = {} }},\n", rest, literals(names));
  return text + "]\n";
}

}  // namespace

std::vector<KnownFailure> read_known_failures(const std::filesystem::path& toml_file) {
  return within(toml_file, [&] {
    std::vector<KnownFailure> known;
    for (const toml::table& table : toml_file_entries(toml_file, "known")) {
      known.push_back(within(fmt::format("line {}", table.source().begin.line), [&] { return parse_entry(table); }));
    }
    return known;
  });
}

std::string to_toml(const std::vector<KnownFailure>& known) {
  std::string text;
  for (const KnownFailure& entry : known) {
    text += "[[known]]\nreason = " + literal(entry.reason) + "\n";
    if (!entry.candidate.empty()) text += "candidate = " + literal(entry.candidate) + "\n";
    if (!entry.cause.empty()) text += "cause = " + literal(entry.cause) + "\n";
    text += "kind = " + literal(id_of(entry.kind)) + "\n";
    if (!entry.patterns.empty()) text += "pattern_id = " + literals(ids_of(entry.patterns)) + "\n";
    if (!entry.calls.empty()) text += "calls = " + literals(entry.calls) + "\n";
    if (entry.symptoms) text += symptom_lines(*entry.symptoms);
    text += scope_lines(entry.scopes) + "\n";
  }
  return text;
}

}  // namespace losscheck
