// A run's results as JSON.
#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>

#include "cases/errors.h"
#include "reports/record.h"
#include "reports/summary.h"
#include "reports/version_1.h"

namespace losscheck {
namespace {

constexpr int results_version = 2;

template <typename Value, typename = void>
struct Serializer : nlohmann::adl_serializer<Value> {};

using Json = nlohmann::basic_json<nlohmann::ordered_map, std::vector, std::string, bool, std::int64_t, std::uint64_t,
                                  double, std::allocator, Serializer>;

// Each struct lists its fields once, for both directions.
template <typename Visitor>
void fields(WrongElements& value, Visitor& visit) {
  visit("output", value.output)("place", value.place);
  visit("finite_error", value.finite_error)("non_finite", value.non_finite);
}

template <typename Visitor>
void fields(Symptoms& value, Visitor& visit) {
  visit("wrong", value.wrong)("exception", value.exception)("arrays", value.arrays);
}

template <typename Visitor>
void fields(Divergence& value, Visitor& visit) {
  // For people: reading it back changes nothing.
  std::string sentence = sentence_of(value.triggers, false, value.pattern);
  visit("check", value.check)("call", value.call)("kind", value.kind)("pattern_id", value.pattern)("pattern", sentence);
  visit("symptoms", value.symptoms)("stage", value.stage)("max_abs_error", value.max_abs_error);
  visit("details", value.details)("report", value.report)("reproduce", value.reproduce);
  visit("known_reason", value.known_reason)("excuse", value.excuse)("trigger_ids", value.triggers);
}

template <typename Visitor>
void fields(TrialRecord& value, Visitor& visit) {
  Origin& origin = value.origin;
  visit("case", origin.case_name)("seed", origin.seed)("candidate", origin.candidate)("device", origin.device);
  visit("dtype", origin.dtype)("budget", origin.budget)("op", value.op)("has_elements", value.has_elements);
  visit("stored", value.stored)("verdict", value.verdict)("cut_short", value.cut_short)("note", value.note);
  visit("remarks", value.remarks)("route", value.route)("absent", value.absent)("checks", value.checks);
  visit("skipped", value.skipped)("calls", value.calls)("refusals", value.refusals);
  visit("max_abs_error", value.max_abs_error)("max_rel_error", value.max_rel_error);
  visit("error_over_budget", value.over_budget)("batch_changed_bits", value.batch_changed_bits);
  visit("promises", value.promises)("takes", value.takes)("assume", value.assumes)("ordinary", value.ordinary);
  visit("cost", value.cost)("seconds", value.seconds)("divergences", value.divergences)("further", value.further);
}

template <typename Visitor>
void fields(KnownScope& value, Visitor& visit) {
  visit("case", value.case_name)("dtype", value.dtype)("check", value.check)("seed", value.seed);
  visit("max_abs_error", value.max_abs_error);
}

template <typename Visitor>
void fields(KnownFailure& value, Visitor& visit) {
  visit("reason", value.reason)("candidate", value.candidate)("kind", value.kind)("pattern_ids", value.patterns);
  visit("calls", value.calls)("symptoms", value.symptoms)("problems", value.scopes)("cause", value.cause);
}

template <typename Visitor>
void fields(Pin& value, Visitor& visit) {
  visit("candidate", value.candidate)("case", value.case_name)("dtype", value.dtype)("seed", value.seed);
  visit("checks", value.checks)("calls", value.calls)("budget", value.budget)("promises", value.promises);
  visit("assume", value.assumes);
}

template <typename Visitor>
void fields(RunRecord& value, Visitor& visit) {
  visit("complete", value.complete)("build", value.build)("configuration", value.configuration);
  visit("versions", value.versions)("shard", value.shard)("shards", value.shards)("emulated", value.emulated);
  visit("environment", value.environment)("known", value.known)("pins", value.pins)("notices", value.notices)(
      "hints", value.hints);
  visit("errors", value.errors)("trials", value.trials);
}

struct Writer {
  Json& json;

  template <typename Value>
  Writer& operator()(const char* name, const Value& value) {
    json[name] = value;
    return *this;
  }
};

struct Reader {
  const Json& json;

  template <typename Value>
  Reader& operator()(const char* name, Value& value) {
    value = json.at(name).template get<Value>();
    return *this;
  }
};

template <typename Value>
concept HasFields = requires(Value& value, Reader& reader) {
  fields(value, reader);
};

template <HasFields Value>
struct Serializer<Value> {
  static void to_json(Json& json, const Value& value) {
    Writer writer{json};
    fields(const_cast<Value&>(value), writer);
  }
  static void from_json(const Json& json, Value& value) {
    Reader reader{json};
    fields(value, reader);
  }
};

template <HasIds Enum>
struct Serializer<Enum> {
  static void to_json(Json& json, Enum value) { json = id_of(value); }
  static void from_json(const Json& json, Enum& value) { value = parse_id<Enum>(json.get<std::string>()); }
};

template <>
struct Serializer<Pattern> {
  static void to_json(Json& json, const Pattern& value) { json = id_of(value); }
  static void from_json(const Json& json, Pattern& value) { value = parse_pattern(json.get<std::string>()); }
};

template <typename Value>
struct Serializer<std::optional<Value>> {
  static void to_json(Json& json, const std::optional<Value>& value) { json = value ? Json(*value) : Json(); }
  static void from_json(const Json& json, std::optional<Value>& value) {
    if (!json.is_null()) value = json.get<Value>();
  }
};

/// JSON has no infinity or NaN, so those travel as the strings "inf", "-inf" and "nan".
template <>
struct Serializer<double> {
  static void to_json(Json& json, double value) {
    if (std::isfinite(value))
      nlohmann::adl_serializer<double>::to_json(json, value);
    else
      json = std::isnan(value) ? "nan" : std::to_string(value);
  }
  static void from_json(const Json& json, double& value) {
    value = std::strtod((json.is_string() ? json.get<std::string>() : json.dump()).c_str(), nullptr);
  }
};

/// Gives `json` the fields that it lacks, as a blank `Value` has them.
template <typename Value>
void add_missing_fields(Json& json) {
  Json whole = Value();
  whole.update(json);
  json = whole;
}

void upgrade_from_version_1(Json& run) {
  for (Json& entry : run.at("known")) {
    Json scope = entry;
    add_missing_fields<KnownScope>(scope);
    const std::string sentence = entry.at("pattern");
    if (!sentence.empty()) entry["pattern_ids"] = patterns_of_version_1(sentence);
    entry["problems"] = Json::array({scope});
    add_missing_fields<KnownFailure>(entry);
  }
  for (Json& trial : run.at("trials")) {
    for (Json& divergence : trial.at("divergences")) {
      divergence["pattern_id"] = patterns_of_version_1(divergence.at("pattern")).front();
      add_missing_fields<Divergence>(divergence);
    }
    const std::string note = trial.at("note");
    const std::string no_output = "it returned no ";
    if (note.starts_with(no_output)) trial["absent"] = Json::array({note.substr(no_output.size())});
    trial["cut_short"] = trial.at("verdict") == "not_run";
    add_missing_fields<TrialRecord>(trial);
  }
  add_missing_fields<RunRecord>(run);
}

/// Gives each divergence the sentence of its group. That follows from the rest, so it is never read back.
void add_causes(const RunRecord& run, Json& json) {
  for (const DivergenceGroup& group : group_divergences(run)) {
    for (const auto& [trial, found] : group.members) {
      Json& entry = json["trials"][trial - run.trials.data()]["divergences"][found - trial->divergences.data()];
      entry["cause"] = group.cause.sentence;
      const bool is_exclusive = group.cause.exclusive && found->triggers == group.cause.triggers;
      entry["pattern"] = sentence_of(found->triggers, is_exclusive, found->pattern);
    }
  }
}

}  // namespace

std::string to_json(const RunRecord& run) {
  Json json;
  json["exit_status"] = run.exit_status();
  json["format_version"] = results_version;
  for (const std::string id : Ids<Verdict>::ids) json["counts"][id] = run.count(parse_id<Verdict>(id));
  json["shortfalls"] = run.shortfalls();
  Serializer<RunRecord>::to_json(json, run);
  add_causes(run, json);
  return json.dump(1, ' ', false, Json::error_handler_t::replace) + "\n";
}

RunRecord read_run(const std::filesystem::path& json_file) {
  return within(json_file, [&] {
    std::ifstream file(json_file);
    if (!file || std::filesystem::is_directory(json_file)) refuse("no such file, or it cannot be read");
    RunRecord run;
    try {
      Json json = Json::parse(file);
      const int version = json.value("format_version", 1);
      if (version > results_version) {
        refuse("format_version is ", version, ", and this program reads up to ", results_version,
               "; use a newer losscheck");
      }
      if (version == 1) upgrade_from_version_1(json);
      json.get_to(run);
    } catch (const Json::exception& error) {
      refuse("these are not the results of a run: ", error.what());
    }
    if (run.shard < 1 || run.shard > run.shards) refuse("shard is ", run.shard, "; expected 1 to ", run.shards);
    return run;
  });
}

}  // namespace losscheck
