#include "harness/workers/protocol.h"

#include <unistd.h>

#include <nlohmann/json.hpp>

#include "cases/files/names.h"
#include "harness/candidates/arrangement.h"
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
void to_json(nlohmann::json& json, const Contract& contract) { json = protocol::write_contract(contract); }
void from_json(const nlohmann::json& json, Contract& contract) { contract = protocol::read_contract(json); }
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Conditions, layout, poison, side_stream, graph, stages, schedule, contract)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Parameter, name, required, wants_list, preset)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Signature, parameters, takes_any_name, takes_upstream)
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
  return described;
}

/// All but the arrays.
json describe_problem(const Problem& problem) {
  json options = json::object();
  for (const auto& option : foreign_options(problem))
    options[option.first] = option_value(problem.options, option.first);
  return {{"op", spec(problem.op).name},
          {"dtype", problem.dtype()},
          {"blank", problem.options.blank},
          {"options", options},
          {"pipeline_width", spec(problem.op).starts_pipeline ? problem.options.range_width : 0}};
}

json write_python_problem(const Link& link, const Problem& problem, const Conditions& conditions,
                          const Signature* signature, Index& offset) {
  json described = describe_problem(problem);
  Arrays inputs = arranged_inputs(problem, conditions);
  described["spec"] = describe_op(spec(problem.op));
  described["arguments"] =
      signature == nullptr ? json::object() : bind_parameters(*signature, conditions.contract, problem, inputs);
  described["arrays"] = write_arrays(link, inputs, offset);
  for (const auto& [name, tensor] : inputs) {
    const Placing placing = placing_for(tensor.dtype(), tensor.shape(), conditions);
    described["arrays"][name]["placing"] = {{"strides", placing.strides},
                                            {"start", placing.start},
                                            {"bytes", placing.bytes},
                                            {"poison", placing.poison},
                                            {"on_host", stays_on_host(name, tensor, conditions)}};
  }
  return described;
}

Problem read_problem(const Link& link, const json& described) {
  Problem problem{parse_op(described.at("op")), {}, read_arrays(link, described.at("arrays"))};
  problem.options.blank = described.at("blank");
  problem.options.range_width = described.at("pipeline_width");
  for (const auto& option : described.at("options").items()) {
    const json& value = option.value();
    set_option(problem.options, option.key(),
               parse_scalar(value.is_string() ? value.get<std::string>() : value.dump()));
  }
  return problem;
}

}  // namespace

std::string line_of(const json& message) { return message.dump(-1, ' ', false, json::error_handler_t::replace); }

json write_request(const Link& link, const Request& request) {
  json message{{"conditions", request.conditions}, {"timing_seconds", request.timing_seconds}};
  Index offset = 0;
  for (const Problem& problem : request.problems) {
    json& described = message["problems"].emplace_back(describe_problem(problem));
    described["arrays"] = write_arrays(link, with_grad_loss(problem).inputs, offset);
  }
  return message;
}

json write_python_request(const Link& link, const Request& request, const Signature* signature) {
  json message{{"conditions", request.conditions}, {"timing_seconds", request.timing_seconds}};
  Index offset = 0;
  for (const Problem& problem : request.problems)
    message["problems"].push_back(write_python_problem(link, problem, request.conditions, signature, offset));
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
                        .grounds = outcome.value("grounds", ""),
                        .outputs = read_arrays(link, outcome.at("arrays")),
                        .damage = outcome.at("damage"),
                        .route = outcome.at("route")});
  }
  return outcomes;
}

json write_contract(const Contract& contract) {
  return {{"op", contract.op},
          {"takes", to_string(contract.forms)},
          {"assume", to_string(contract.assumptions)},
          {"args", contract.arguments}};
}

Contract read_contract(const json& message) {
  const std::string op = message.at("op");
  Contract contract{.forms = parse_ids<Form>(message.at("takes")),
                    .assumptions = parse_ids<Assumption>(message.at("assume")),
                    .op = op.empty() ? "" : spec(op_named(op)).name,
                    .arguments = message.at("args")};
  validate(contract);
  return contract;
}

Signature read_signature(const json& message) { return message; }

json write_timing(const Timing& timing) { return {{"timing", timing}}; }

Timing read_timing(const json& message) { return message.at("timing"); }

}  // namespace protocol
}  // namespace losscheck
