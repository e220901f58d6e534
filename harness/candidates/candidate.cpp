#include "harness/candidates/candidate.h"

#include <algorithm>
#include <filesystem>
#include <future>
#include <latch>

#include "cases/errors.h"
#include "harness/candidates/built_in.h"
#include "harness/candidates/worker.h"
#include "harness/specimens/faults.h"

namespace losscheck {
namespace {

constexpr std::array<std::pair<const char*, const char*>, 6> adapters{{
    {"torch", "torch.nn.functional.ctc_loss"},
    {"torch-cudnn", "the same, with the int32 host targets that let PyTorch switch to cuDNN"},
    {"torchaudio", "torchaudio.functional.rnnt_loss"},
    {"k2", "k2's transducer losses, or fast_rnnt's"},
    {"optax", "optax.ctc_loss"},
    {"losscheck", "losscheck.torch, the installed Python package"},
}};

bool is_adapter(const std::string& spec) {
  return std::ranges::any_of(adapters, [&](const auto& adapter) { return spec == adapter.first; });
}

bool is_plugin(const std::string& spec) { return spec.ends_with(".so") || spec.find(".so.") != std::string::npos; }

bool is_python(const std::string& spec) {
  return is_adapter(spec) || spec.find(".py:") != std::string::npos || spec.ends_with(".py") ||
         spec.starts_with(connection_prefix);
}

bool has_nvidia_driver() {
  std::error_code ignored;
  return std::filesystem::exists("/proc/driver/nvidia/version", ignored) ||
         std::filesystem::exists("/dev/nvidiactl", ignored) || kernels::gpu_count() > 0;
}

}  // namespace

std::vector<Outcome> Candidate::run_together(const std::vector<Problem>& problems, const Conditions& conditions) {
  std::latch ready(std::ssize(problems));
  std::vector<std::future<Outcome>> running;
  running.reserve(problems.size());
  for (const Problem& problem : problems) {
    running.push_back(std::async(std::launch::async, [&] {
      ready.arrive_and_wait();
      return run(problem, conditions);
    }));
  }
  std::vector<Outcome> outcomes;
  outcomes.reserve(running.size());
  for (std::future<Outcome>& outcome : running) outcomes.push_back(outcome.get());
  return outcomes;
}

Timing Candidate::time(const Problem& /*problem*/, double /*seconds*/) { return {{}, 0, "it cannot be timed"}; }

Attributes foreign_options(const Problem& problem) {
  Attributes options = changed_options(problem.options);
  if (problem.op == Op::rnnt_simple) options.erase("range_width");
  return options;
}

Problem with_grad_loss(Problem problem) {
  if (!spec(problem.op).is_loss() || problem.inputs.contains("grad_loss")) return problem;
  const Index batch = problem.sizes().batch;
  problem.inputs["grad_loss"] = Tensor::of(working_dtype(problem.dtype()), {batch}, std::vector<double>(batch, 1));
  return problem;
}

std::vector<double> repeat_timing(double seconds, const std::function<double()>& once) {
  constexpr std::size_t fewest = 3;
  constexpr std::size_t most = 500;
  for (double warm = 0, calls = 0; calls == 0 || (warm < seconds / 5 && calls < most); ++calls) warm += once();
  std::vector<double> times;
  for (double total = 0; times.size() < fewest || (total < seconds && times.size() < most);)
    total += times.emplace_back(once());
  return times;
}

std::shared_ptr<const kernels::Device> open_device(const std::string& name) {
  try {
    return name == "cpu" ? kernels::open_emulator() : kernels::open_gpu(std::stoi(name.substr(name.find(':') + 1)));
  } catch (const kernels::DeviceUnavailable& error) {
    throw CannotTest("no working GPU at " + name + ": " + error.what() + ". For the emulator, use --device cpu.");
  }
}

std::string resolve_device(const std::string& asked) {
  if (asked == "cpu") return asked;
  if (asked == "auto" && !has_nvidia_driver()) return "cpu";
  std::string name = asked == "auto" || asked == "cuda" ? "cuda:0" : asked;
  const std::string index = name.starts_with("cuda:") ? name.substr(5) : "";
  if (index.empty() || index.size() > 4 || index.find_first_not_of("0123456789") != std::string::npos) {
    refuse("--device is '", asked, "'; expected auto, cpu, cuda or cuda:N");
  }
  open_device(name);
  return name;
}

std::unique_ptr<Candidate> make_local_candidate(const std::string& spec, const std::string& device) {
  if (spec == "kernels") return make_kernels(open_device(device));
  if (spec == "reference") return make_reference();
  if (spec == "textbook") return make_specimen(nullptr);
  if (const Fault* fault = find_fault(spec)) return make_specimen(fault);
  if (is_plugin(spec)) return load_plugin(spec, device);
  std::vector<std::string> known;
  for (const auto& entry : candidate_list()) known.push_back(entry.first);
  refuse_unknown("candidate", spec, known);
}

std::unique_ptr<Candidate> make_worker_candidate(const std::string& spec, const Placement& placement) {
  return std::make_unique<WorkerCandidate>(spec, placement, is_python(spec));
}

std::unique_ptr<Candidate> make_candidate(const std::string& spec, const Placement& placement) {
  const Fault* fault = find_fault(spec);
  if (is_python(spec) || is_plugin(spec) || (fault != nullptr && fault->crashes)) {
    return make_worker_candidate(spec, placement);
  }
  return make_local_candidate(spec, placement.device);
}

bool is_named_candidate(const std::string& spec) {
  return spec == "kernels" || spec == "reference" || spec == "textbook" || is_adapter(spec) ||
         find_fault(spec) != nullptr;
}

std::vector<std::pair<std::string, std::string>> candidate_list() {
  std::vector<std::pair<std::string, std::string>> list{
      {"kernels", "our CUDA kernels, on a GPU or on the emulator"},
      {"reference", "our double-precision reference, rounded to the dtype"},
      {"textbook", "a plain, correct log-space implementation"},
  };
  list.insert(list.end(), adapters.begin(), adapters.end());
  list.insert(list.end(), {{"LIBRARY.so", "a plug-in that follows losscheck/plugin.h"},
                           {"FILE.py:FUNCTION", "a Python function from NumPy arrays to a dict of outputs"},
                           {"torch:FILE.py:FUNCTION", "a Python function from PyTorch tensors to the loss"}});
  for (const Fault& fault : all_faults())
    list.emplace_back("fault:" + fault.name, fault.description + " [" + fault.check + "]");
  return list;
}

}  // namespace losscheck
