#include "harness/candidates/worker.h"

#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "cases/errors.h"
#include "cases/recipe.h"

namespace losscheck {

NLOHMANN_JSON_SERIALIZE_ENUM(Dtype, {{Dtype::float16, "float16"},
                                     {Dtype::bfloat16, "bfloat16"},
                                     {Dtype::float32, "float32"},
                                     {Dtype::float64, "float64"},
                                     {Dtype::int32, "int32"},
                                     {Dtype::int64, "int64"}})
NLOHMANN_JSON_SERIALIZE_ENUM(Layout, {{Layout::dense, "dense"},
                                      {Layout::time_major, "time_major"},
                                      {Layout::strided, "strided"},
                                      {Layout::unaligned, "unaligned"},
                                      {Layout::wide_indices, "wide_indices"},
                                      {Layout::host_indices, "host_indices"},
                                      {Layout::far_indices, "far_indices"},
                                      {Layout::in_place, "in_place"}})
NLOHMANN_JSON_SERIALIZE_ENUM(Outcome::Kind, {{Outcome::Kind::crash, "crash"},
                                             {Outcome::Kind::computed, "computed"},
                                             {Outcome::Kind::unsupported, "unsupported"},
                                             {Outcome::Kind::error, "error"},
                                             {Outcome::Kind::out_of_memory, "out_of_memory"}})
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Conditions, layout, poison, side_stream, graph, stages, schedule)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Timing, seconds, peak_bytes, note)

namespace {

using nlohmann::json;

constexpr const char* python_bootstrap =
#include "python_bootstrap.inc"
    ;
constexpr const char* python_sources =
#include "python_sources.inc"
    ;

std::string line_of(const json& message) { return message.dump(-1, ' ', false, json::error_handler_t::replace); }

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

json write_problem(const Link& link, const Problem& problem, Index& offset) {
  json options = json::object();
  for (const auto& option : foreign_options(problem))
    std::visit([&](const auto& value) { options[option.first] = value; }, option.second);
  return {{"op", spec(problem.op).name},
          {"blank", problem.options.blank},
          {"options", options},
          {"pipeline_width", problem.op == Op::rnnt_simple ? problem.options.range_width : 0},
          {"arrays", write_arrays(link, with_grad_loss(problem).inputs, offset)}};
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

json answer(const Link& link, Candidate& candidate, const json& request) {
  std::vector<Problem> problems;
  for (const json& described : request.at("problems")) problems.push_back(read_problem(link, described));
  if (request.at("timing_seconds") > 0) return {{"timing", candidate.time(problems[0], request.at("timing_seconds"))}};

  const Conditions conditions = request.at("conditions");
  json outcomes;
  Index offset = 0;
  for (const Outcome& outcome : problems.size() == 1 ? std::vector{candidate.run(problems[0], conditions)}
                                                     : candidate.run_together(problems, conditions)) {
    outcomes.push_back({{"kind", outcome.kind},
                        {"message", outcome.message},
                        {"damage", outcome.damage},
                        {"route", outcome.route},
                        {"arrays", write_arrays(link, outcome.outputs, offset)}});
  }
  std::fflush(nullptr);
  return {{"outcomes", outcomes}};
}

}  // namespace

WorkerCandidate::WorkerCandidate(const std::string& spec, Placement placement, bool is_python)
    : placement_(std::move(placement)) {
  traits_.spec = spec;
  int socket = 0;
  int memory = 0;
  if (spec.starts_with(connection_prefix)) {
    if (std::sscanf(spec.c_str(), "connection:%d,%d", &socket, &memory) != 2)
      refuse("--candidate ", spec, ": expected two descriptors");
    traits_.attached = true;
    connection_ = Link{Descriptor(socket), Descriptor(memory)};
  } else if (is_python) {
    command_ = {placement_.python, "-c", python_bootstrap, python_sources, spec, placement_.device};
  } else {
    command_ = {this_program(), "worker", spec, placement_.device};
  }
  start();
}

void WorkerCandidate::start() {
  constexpr double longest_start = 300;
  if (!connection_) process_ = std::make_unique<Process>(command_);
  json greeting;
  try {
    greeting = json::parse(link().receive(longest_start));
  } catch (Link::Failure) {
    const std::string ending = process_ ? process_->end() + "\n" + process_->take_errors() : "it closed the connection";
    throw CannotTest(fmt::format("the worker for {} did not start: {}", traits_.spec, ending));
  }
  if (greeting.contains("bad_input")) refuse(greeting.at("bad_input").get<std::string>());
  if (greeting.contains("cannot_test")) throw CannotTest(greeting.at("cannot_test").get<std::string>());
  if (process_) std::ignore = process_->take_output();
  if (connection_) traits_.spec = greeting.at("name");
  traits_.device = greeting.at("device");
  traits_.ours = greeting.value("ours", false);
  traits_.built_in = greeting.value("built_in", false);
  greeting.at("environment").get_to(traits_.environment);
}

json WorkerCandidate::ask(const std::vector<Problem>& problems, const Conditions& conditions, double timing_seconds) {
  if (!process_ && !connection_) start();
  json request{{"conditions", conditions}, {"timing_seconds", timing_seconds}};
  Index offset = 0;
  double cost = 0;
  for (const Problem& problem : problems) {
    request["problems"].push_back(write_problem(link(), problem, offset));
    cost += problem_cost(problem.op, problem.sizes());
  }
  link().send(line_of(request));
  // By default a minute, plus time for a plain Python loop to get through the problem.
  const double patience = placement_.timeout.value_or(60 + cost * 1e-5) * (timing_seconds > 0 ? 10 : 1);
  json reply = json::parse(link().receive(connection_ ? std::nullopt : std::optional(patience)), nullptr, false);
  if (reply.is_discarded()) throw Link::Failure::closed;
  return reply;
}

std::vector<Outcome> WorkerCandidate::run_together(const std::vector<Problem>& problems, const Conditions& conditions) {
  std::vector<Outcome> outcomes;
  try {
    const json reply = ask(problems, conditions, 0);
    for (const json& outcome : reply.at("outcomes")) {
      outcomes.push_back({outcome.at("kind"), outcome.at("message"), read_arrays(link(), outcome.at("arrays")),
                          outcome.at("damage"), outcome.at("route"), ""});
    }
    if (!process_) return outcomes;
    outcomes[0].printed = process_->take_output();
    std::ignore = process_->take_errors();
    // After a fault on the device, such as an illegal access, the CUDA context is of no more use.
    if (std::ranges::count(outcomes, Outcome::Kind::crash, &Outcome::kind) > 0) process_.reset();
  } catch (Link::Failure failure) {
    if (connection_) throw CannotTest("the caller closed the connection");
    const std::string ending = process_->end();
    std::string errors = process_->take_errors();
    errors.erase(std::min(errors.find("  File \"<losscheck_worker"), errors.size()));  // The rest of the stack is ours.
    process_.reset();
    const bool hung = failure == Link::Failure::timed_out;
    outcomes.assign(problems.size(), Outcome::failure(hung ? Outcome::Kind::timeout : Outcome::Kind::crash,
                                                      (hung ? "it gave no answer in time (see --timeout)" : ending) +
                                                          (errors.empty() ? "" : "\n" + errors)));
  }
  return outcomes;
}

Outcome WorkerCandidate::run(const Problem& problem, const Conditions& conditions) {
  return run_together({problem}, conditions)[0];
}

Timing WorkerCandidate::time(const Problem& problem, double seconds) {
  try {
    return ask({problem}, {}, seconds).at("timing");
  } catch (Link::Failure) {
    process_.reset();
    return {{}, 0, "it crashed or hung"};
  }
}

void serve_as_worker(const std::string& spec, const std::string& device) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core_dumps{0, 0};
  setrlimit(RLIMIT_CORE, &no_core_dumps);
  const Link link{Descriptor(Link::worker_socket), Descriptor(Link::worker_memory)};
  std::unique_ptr<Candidate> candidate;
  try {
    candidate = make_local_candidate(spec, device);
  } catch (const InputError& error) {
    return link.send(line_of({{"bad_input", error.what()}}));
  } catch (const CannotTest& error) {
    return link.send(line_of({{"cannot_test", error.what()}}));
  }
  const Candidate::Traits& traits = candidate->traits();
  link.send(line_of({{"device", traits.device},
                     {"ours", traits.ours},
                     {"built_in", traits.built_in},
                     {"environment", traits.environment}}));
  try {
    while (true) link.send(line_of(answer(link, *candidate, json::parse(link.receive(std::nullopt)))));
  } catch (Link::Failure) {
    return;  // The run is over.
  }
}

}  // namespace losscheck
