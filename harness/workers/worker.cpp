#include "harness/workers/worker.h"

#include <fmt/format.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "cases/errors.h"
#include "cases/files/document.h"
#include "cases/generate/recipe.h"

namespace losscheck {
namespace {

using nlohmann::json;
using Kind = CandidateSpec::Kind;

/// The Python worker's package, so that the interpreter needs nothing of ours installed.
const std::string& python_package() {
  static const std::string archive = to_zip({
#include "python_modules.inc"
  });
  return archive;
}

std::string python_package_path() { return fmt::format("/proc/self/fd/{}", Process::worker_attachment); }

std::vector<std::string> python_command(const CandidateSpec& spec, const Placement& placement) {
  if (spec.kind != Kind::library && (spec.function.empty() || (spec.file.empty() && spec.module.empty())))
    refuse("--candidate ", spec.text, ": expected FILE.py:FUNCTION or MODULE:FUNCTION");
  // With -c the working directory is on the path, where a stray torch.py would be run without being named.
  const char* start =
      "import sys; sys.path = [sys.argv.pop(1), *filter(None, sys.path)]; import losscheck_worker.start as start; "
      "start.main()";
  return {placement.python, "-c",      start,       python_package_path(), id_of(spec.kind),
          spec.text,        spec.file, spec.module, spec.function,         placement.device};
}

/// The candidate whose worker has an exclusive device. Candidates in workers are called from one thread.
WorkerCandidate* device_holder = nullptr;

/// A hash of the files that a worker's code came from, or for a library of the versions that are installed.
std::string version_of(const std::vector<std::string>& files, const json& libraries) {
  std::string hashes = files.empty() ? libraries.dump() : "";
  for (const std::string& file : files) hashes += fingerprint(std::filesystem::path(file));
  return fingerprint_text(hashes);
}

}  // namespace

WorkerCandidate::~WorkerCandidate() {
  if (device_holder == this) device_holder = nullptr;
}

WorkerCandidate::WorkerCandidate(const CandidateSpec& spec, Placement placement)
    : placement_(std::move(placement)), is_python_(spec.kind != Kind::built_in && spec.kind != Kind::plugin) {
  traits_.spec = spec.text;
  traits_.is_users = spec.names_code();
  if (spec.kind == Kind::library)
    traits_.promises = std::ranges::find(libraries(), spec.text, &Library::name)->promises;
  if (spec.kind == Kind::connection) {
    if (spec.socket < 0) refuse("--candidate ", spec.text, ": expected two descriptors");
    connection_ = Link{Descriptor(spec.socket), Descriptor(spec.memory)};
  } else if (!is_python_) {
    command_ = {this_program(), "worker", spec.text, placement_.device};
  } else {
    command_ = python_command(spec, placement_);
    attachment_ = python_package();
  }
  start();
}

json WorkerCandidate::await_greeting() {
  constexpr double longest_start = 300;
  json greeting;
  try {
    greeting = json::parse(link().receive(longest_start));
  } catch (Link::Failure) {
    const std::string ending = process_ ? process_->end() + "\n" + process_->take_errors() : "it closed the connection";
    throw CannotTest(fmt::format("the worker for {} did not start: {}", traits_.spec, ending));
  }
  if (greeting.contains("bad_input")) refuse(greeting.at("bad_input").get<std::string>());
  if (greeting.contains("cannot_test")) throw CannotTest(greeting.at("cannot_test").get<std::string>());
  return greeting;
}

void WorkerCandidate::take_traits(const json& greeting) {
  if (connection_) traits_.spec = greeting.at("name");
  traits_.device = greeting.at("device");
  traits_.promises.merge(parse_ids<Promise>(greeting.value("promises", "")));
  traits_.makes_outputs = is_python_;
  traits_.contracts.clear();
  signatures_.clear();
  for (const json& entry : greeting.at("entries")) {
    traits_.contracts.push_back(
        within(traits_.spec + ": its contract", [&] { return protocol::read_contract(entry.at("contract")); }));
    if (entry.contains("signature")) signatures_.push_back(protocol::read_signature(entry.at("signature")));
  }
  greeting.at("files").get_to(traits_.files);
  greeting.at("environment").get_to(traits_.environment);
  const std::string version = version_of(traits_.files, greeting.value("libraries", json::object()));
  if (!traits_.version.empty() && version != traits_.version)
    throw CannotTest(traits_.spec + " has changed since the run began");
  traits_.version = version;
}

void WorkerCandidate::start() {
  if (placement_.exclusive && device_holder != nullptr) device_holder->process_.reset();
  if (!connection_) process_ = std::make_unique<Process>(command_, attachment_);
  try {
    take_traits(await_greeting());
  } catch (...) {
    process_.reset();
    throw;
  }
  if (process_) std::ignore = process_->take_output();
  if (placement_.exclusive) device_holder = this;
}

const Signature* WorkerCandidate::signature_for(const Contract& contract) const {
  if (signatures_.empty()) return nullptr;
  const auto own = std::ranges::find(traits_.contracts, contract.op, &Contract::op);
  return &signatures_[own == traits_.contracts.end() ? 0 : own - traits_.contracts.begin()];
}

std::vector<std::string> WorkerCandidate::notices(const Contract& contract) const {
  const Signature* signature = signature_for(contract);
  if (signature == nullptr || !traits_.is_users) return {};
  std::vector<std::string> sentences = remarks_on_parameters(*signature, contract);
  for (std::string& sentence : sentences) sentence.insert(0, traits_.spec + ": ");
  return sentences;
}

json WorkerCandidate::ask(const protocol::Request& request) {
  // By default a minute, plus time for a plain Python loop to get through the problems.
  constexpr double least_seconds = 60;
  constexpr double seconds_per_element = 1e-5;
  constexpr double seconds_per_node = 2e-3;
  constexpr double most_seconds_for_nodes = 240;
  constexpr double timing_patience = 10;
  double seconds = least_seconds;
  for (const Problem& problem : request.problems) {
    const Sizes sizes = problem.sizes();
    const auto nodes = static_cast<double>(sizes.batch) * static_cast<double>(sizes.frames * (sizes.symbols + 1));
    seconds += seconds_per_element * problem_cost(problem.op, sizes);
    seconds += std::min(seconds_per_node * nodes, most_seconds_for_nodes);
  }
  seconds = placement_.timeout.value_or(seconds);
  if (request.timing_seconds > 0) seconds *= timing_patience;

  if (!process_ && !connection_) start();
  const Signature* signature = signature_for(request.conditions.contract);
  link().send(protocol::line_of(is_python_ ? protocol::write_python_request(link(), request, signature)
                                           : protocol::write_request(link(), request)));
  json reply = json::parse(link().receive(connection_ ? std::nullopt : std::optional(seconds)), nullptr, false);
  if (reply.is_discarded()) throw Link::Failure::closed;
  return reply;
}

Outcome WorkerCandidate::end_failed_worker(Link::Failure failure) {
  const std::unique_ptr<Process> process = std::move(process_);
  Outcome outcome = Outcome::failure(Outcome::Kind::crash, process->end());
  outcome.exception = process->ending_id();
  if (failure == Link::Failure::timed_out)
    outcome = Outcome::failure(Outcome::Kind::timeout, "it gave no answer in time (see --timeout)");
  std::string errors = process->take_errors();
  errors.erase(
      std::min(errors.find("  File \"" + python_package_path()), errors.size()));  // The rest of the stack is ours.
  if (!errors.empty()) outcome.message += "\n" + errors;
  return outcome;
}

std::vector<Outcome> WorkerCandidate::run_together(const std::vector<Problem>& problems, const Conditions& conditions) {
  std::vector<Outcome> outcomes;
  try {
    const json reply = ask({problems, conditions});
    outcomes = protocol::read_outcomes(link(), reply);
    if (!process_) return outcomes;
    outcomes[0].printed = process_->take_output();
    std::ignore = process_->take_errors();
    // After a fault on the device, such as an illegal access, the CUDA context is of no more use.
    const bool has_crashed = std::ranges::count(outcomes, Outcome::Kind::crash, &Outcome::kind) > 0;
    if (has_crashed || reply.value("spoiled", false)) process_.reset();
  } catch (const Mismatch& mismatch) {
    outcomes.assign(problems.size(), Outcome::failure(Outcome::Kind::unsupported, mismatch.message));
  } catch (Link::Failure failure) {
    if (connection_) throw CannotTest("the caller closed the connection");
    outcomes.assign(problems.size(), end_failed_worker(failure));
  }
  return outcomes;
}

Outcome WorkerCandidate::run(const Problem& problem, const Conditions& conditions) {
  return run_together({problem}, conditions)[0];
}

Timing WorkerCandidate::time(const Problem& problem, const Conditions& conditions, double seconds) {
  try {
    return protocol::read_timing(ask({.problems = {problem}, .conditions = conditions, .timing_seconds = seconds}));
  } catch (Link::Failure) {
    process_.reset();
    return {.note = "it crashed or hung"};
  }
}

}  // namespace losscheck
