#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>

#include "cases/errors.h"
#include "reports/record.h"

namespace losscheck {
namespace {

/// JSON has no infinity or NaN, so those travel as the strings "inf", "-inf" and "nan".
template <typename Value, typename = void>
struct Serializer : nlohmann::adl_serializer<Value> {};

template <>
struct Serializer<double> {
  template <typename Json>
  static void to_json(Json& json, double value) {
    if (std::isfinite(value))
      nlohmann::adl_serializer<double>::to_json(json, value);
    else
      json = std::isnan(value) ? "nan" : value > 0 ? "inf" : "-inf";
  }
  template <typename Json>
  static void from_json(const Json& json, double& value) {
    value = std::strtod((json.is_string() ? json.template get<std::string>() : json.dump()).c_str(), nullptr);
  }
};

using Json = nlohmann::basic_json<nlohmann::ordered_map, std::vector, std::string, bool, std::int64_t, std::uint64_t,
                                  double, std::allocator, Serializer>;

// Each struct lists its fields once, for both directions.
template <typename Visitor>
void fields(Divergence& value, Visitor& visit) {
  visit("check", value.check)("kind", value.kind)("pattern", value.pattern)("stage", value.stage);
  visit("max_abs_error", value.max_abs_error)("details", value.details)("report", value.report);
  visit("reproduce", value.reproduce)("known_reason", value.known_reason);
}

template <typename Visitor>
void fields(TrialRecord& value, Visitor& visit) {
  Origin& origin = value.origin;
  visit("case", origin.case_name)("seed", origin.seed)("candidate", origin.candidate)("device", origin.device);
  visit("dtype", origin.dtype)("budget", origin.budget)("verdict", value.verdict)("note", value.note);
  visit("route", value.route)("checks", value.checks)("max_abs_error", value.max_abs_error);
  visit("max_rel_error", value.max_rel_error)("error_over_budget", value.over_budget);
  visit("batch_changed_bits", value.batch_changed_bits)("cost", value.cost)("seconds", value.seconds);
  visit("divergences", value.divergences);
}

template <typename Visitor>
void fields(KnownFailure& value, Visitor& visit) {
  visit("reason", value.reason)("candidate", value.candidate)("case", value.case_name)("dtype", value.dtype);
  visit("check", value.check)("kind", value.kind)("pattern", value.pattern)("max_abs_error", value.max_abs_error);
}

template <typename Visitor>
void fields(RunRecord& value, Visitor& visit) {
  visit("complete", value.complete)("build", value.build)("configuration", value.configuration);
  visit("shard", value.shard)("shards", value.shards)("emulated", value.emulated)("environment", value.environment);
  visit("known", value.known)("notices", value.notices)("errors", value.errors)("trials", value.trials);
}

constexpr std::array verdict_names{"unsupported", "pass", "not_run", "inconclusive", "known", "diverged"};

struct Writer {
  Json json = Json::object();

  template <typename Value>
  Writer& operator()(const char* name, Value& value) {
    if constexpr (std::is_same_v<Value, Verdict>) {
      json[name] = verdict_names[static_cast<std::size_t>(value)];
    } else if constexpr (requires { fields(value.front(), *this); }) {
      json[name] = Json::array();
      for (auto& element : value) {
        Writer writer;
        fields(element, writer);
        json[name].push_back(std::move(writer.json));
      }
    } else {
      json[name] = value;
    }
    return *this;
  }
};

struct Reader {
  const Json& json;

  template <typename Value>
  Reader& operator()(const char* name, Value& value) {
    if constexpr (std::is_same_v<Value, Verdict>) {
      const auto found = std::ranges::find(verdict_names, json.at(name).template get<std::string>());
      if (found == verdict_names.end()) refuse(name, " is ", json.at(name).dump(), ", which is no verdict");
      value = static_cast<Verdict>(found - verdict_names.begin());
    } else if constexpr (requires { fields(value.front(), *this); }) {
      for (const Json& element : json.at(name)) {
        Reader reader{element};
        fields(value.emplace_back(), reader);
      }
    } else {
      json.at(name).get_to(value);
    }
    return *this;
  }
};

}  // namespace

std::string to_json(const RunRecord& run) {
  Writer writer;
  writer.json["exit_status"] = run.exit_status();
  for (std::size_t i = 0; i < verdict_names.size(); ++i)
    writer.json["counts"][verdict_names[i]] = run.count(static_cast<Verdict>(i));
  fields(const_cast<RunRecord&>(run), writer);
  return writer.json.dump(1, ' ', false, Json::error_handler_t::replace) + "\n";
}

RunRecord read_run(const std::filesystem::path& json_file) {
  return within(json_file, [&] {
    RunRecord run;
    try {
      const Json json = Json::parse(std::ifstream(json_file));
      Reader reader{json};
      fields(run, reader);
    } catch (const Json::exception& error) {
      refuse("these are not the results of a run: ", error.what());
    }
    if (run.shard < 1 || run.shard > run.shards) refuse("shard is ", run.shard, "; expected 1 to ", run.shards);
    return run;
  });
}

}  // namespace losscheck
