#include "harness/workers/protocol.h"

#include <unistd.h>

#include <nlohmann/json.hpp>

#include "harness/candidates/buffer.h"

namespace losscheck {

NLOHMANN_JSON_SERIALIZE_ENUM(Dtype, {{Dtype::float16, "float16"},
                                     {Dtype::bfloat16, "bfloat16"},
                                     {Dtype::float32, "float32"},
                                     {Dtype::float64, "float64"},
                                     {Dtype::int32, "int32"},
                                     {Dtype::int64, "int64"}})
void to_json(nlohmann::json& json, Layout layout) { json = id_of(layout); }
void from_json(const nlohmann::json& json, Layout& layout) { layout = parse_id<Layout>(json); }
NLOHMANN_JSON_SERIALIZE_ENUM(Outcome::Kind, {{Outcome::Kind::crash, "crash"},
                                             {Outcome::Kind::computed, "computed"},
                                             {Outcome::Kind::unsupported, "unsupported"},
                                             {Outcome::Kind::refused, "refused"},
                                             {Outcome::Kind::not_implemented, "not_implemented"},
                                             {Outcome::Kind::no_backward, "no_backward"},
                                             {Outcome::Kind::cannot_run, "cannot_run"},
                                             {Outcome::Kind::error, "error"},
                                             {Outcome::Kind::out_of_memory, "out_of_memory"}})
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Conditions, layout, poison, side_stream, graph, stages, schedule)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Damage, array, inside)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Timing, seconds, peak_bytes, note)

namespace protocol {
namespace {

using nlohmann::json;

/// Puts arrays in the shared memory from `offset` on, and describes where.
json write_arrays(const Link& link, const Arrays& arrays, Index& offset) {
  json described = json::object();
  for (const auto& [name, tensor] : arrays) {
    described[name] = {{"dtype", tensor.dtype()}, {"shape", tensor.shape()}, {"offset", offset}};
    for (Index done = 0; done < tensor.byte_count();) {
      const ssize_t count = pwrite(link.memory, tensor.data() + done, tensor.byte_count() - done, offset + done);
      if (count <= 0) throw std::bad_alloc();
      done += count;
    }
    offset += tensor.byte_count();
  }
  return described;
}

Arrays read_arrays(const Link& link, const json& described) {
  Arrays arrays;
  for (const auto& item : described.items()) {
    Tensor& tensor = arrays[item.key()] = Tensor(item.value().at("dtype"), item.value().at("shape"));
    const Index offset = item.value().at("offset");
    for (Index done = 0; done < tensor.byte_count();) {
      const ssize_t count = pread(link.memory, tensor.data() + done, tensor.byte_count() - done, offset + done);
      if (count <= 0) throw Link::Failure::closed;
      done += count;
    }
  }
  return arrays;
}

/// What the Python worker needs of the op's descriptor, so that it keeps no tables of its own.
json describe_op(const OpSpec& op) {
  json described{{"gradients", json::object()}, {"upstream", json::object()}, {"stages", json::array()}};
  for (const ArraySpec& input : op.inputs) {
    if (!input.gradient_of.empty()) described["upstream"][input.gradient_of] = input.name;
  }
  for (const ArraySpec& output : op.outputs) {
    if (output.role == Role::gradient) described["gradients"][output.gradient_of] = output.name;
    if (output.role == Role::stage) described["stages"].push_back(output.name);
  }
  for (const OpSpec& other : all_ops()) {
    if (!other.is_loss()) continue;
    for (const ArraySpec& input : other.inputs) described["inputs_of_any_loss"].push_back(input.name);
  }
  return described;
}

json write_problem(const Link& link, const Problem& problem, const Conditions& conditions, Index& offset) {
  json options = json::object();
  for (const auto& option : foreign_options(problem))
    std::visit([&](const auto& value) { options[option.first] = value; }, option.second);
  const Arrays inputs = with_grad_loss(problem).inputs;
  json arrays = write_arrays(link, inputs, offset);
  for (const auto& [name, tensor] : inputs) {
    const Dtype dtype =
        is_integer(tensor.dtype()) && conditions.layout == Layout::wide_indices ? Dtype::int64 : tensor.dtype();
    const Placing placing = placing_for(dtype, tensor.shape(), conditions);
    arrays[name]["placing"] = {{"dtype", dtype},
                               {"strides", placing.strides},
                               {"start", placing.start},
                               {"bytes", placing.bytes},
                               {"poison", placing.poison}};
  }
  return {{"op", spec(problem.op).name},
          {"dtype", problem.dtype()},
          {"blank", problem.options.blank},
          {"options", options},
          {"pipeline_width", spec(problem.op).starts_pipeline ? problem.options.range_width : 0},
          {"arrays", arrays},
          {"spec", describe_op(spec(problem.op))}};
}

Problem read_problem(const Link& link, const json& described) {
  Problem problem{parse_op(described.at("op")), {}, read_arrays(link, described.at("arrays"))};
  problem.options.blank = described.at("blank");
  problem.options.range_width = described.at("pipeline_width");
  for (const auto& option : described.at("options").items()) {
    set_option(
        problem.options, option.key(),
        option.value().is_string() ? Scalar(option.value().get<std::string>()) : Scalar(option.value().get<double>()));
  }
  return problem;
}

}  // namespace

std::string line_of(const json& message) { return message.dump(-1, ' ', false, json::error_handler_t::replace); }

json write_request(const Link& link, const Request& request) {
  json message{{"conditions", request.conditions}, {"timing_seconds", request.timing_seconds}};
  Index offset = 0;
  for (const Problem& problem : request.problems)
    message["problems"].push_back(write_problem(link, problem, request.conditions, offset));
  return message;
}

Request read_request(const Link& link, const json& message) {
  Request request{
      .problems = {}, .conditions = message.at("conditions"), .timing_seconds = message.at("timing_seconds")};
  for (const json& described : message.at("problems")) request.problems.push_back(read_problem(link, described));
  return request;
}

json write_outcomes(const Link& link, const std::vector<Outcome>& outcomes) {
  json message;
  Index offset = 0;
  for (const Outcome& outcome : outcomes) {
    message["outcomes"].push_back({{"kind", outcome.kind},
                                   {"message", outcome.message},
                                   {"exception", outcome.exception},
                                   {"damage", outcome.damage},
                                   {"route", outcome.route},
                                   {"arrays", write_arrays(link, outcome.outputs, offset)}});
  }
  return message;
}

std::vector<Outcome> read_outcomes(const Link& link, const json& message) {
  std::vector<Outcome> outcomes;
  for (const json& outcome : message.at("outcomes")) {
    outcomes.push_back({.kind = outcome.at("kind"),
                        .message = outcome.at("message"),
                        .exception = outcome.at("exception"),
                        .outputs = read_arrays(link, outcome.at("arrays")),
                        .damage = outcome.at("damage"),
                        .route = outcome.at("route")});
  }
  return outcomes;
}

json write_timing(const Timing& timing) { return {{"timing", timing}}; }

Timing read_timing(const json& message) { return message.at("timing"); }

}  // namespace protocol
}  // namespace losscheck
