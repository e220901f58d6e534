#include "harness/running/environment.h"

#include <sys/utsname.h>

#include <fstream>

#include "cases/files/document.h"
#include "harness/workers/process.h"
#include "kernels/runtime/device.h"

namespace losscheck {
namespace {

/// The rest of the first line of `path` that starts with `prefix`.
std::string line_after(const char* path, const std::string& prefix) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(prefix))
      return line.substr(std::min(line.find_first_not_of(" \t:", prefix.size()), line.size()));
  }
  return "";
}

Environment describe_host() {
  utsname system{};
  uname(&system);
  Environment entries{{"losscheck", LOSSCHECK_VERSION},
                      {"build", fingerprint(this_program())},
                      {"compiler", LOSSCHECK_COMPILER},
                      {"build_flags", LOSSCHECK_FLAGS},
                      {"cuda_build", kernels::cuda_build()},
                      {"libraries", LOSSCHECK_LIBRARIES},
                      {"system", std::string(system.sysname) + " " + system.release + " " + system.machine},
                      {"cpu", line_after("/proc/cpuinfo", "model name")}};
  const std::string driver = line_after("/sys/module/nvidia/version", "");
  if (!driver.empty()) entries["nvidia_driver"] = driver;
  for (const char* name : {"CUDA_VISIBLE_DEVICES", "CUDA_LAUNCH_BLOCKING", "CUDA_MODULE_LOADING", "CUDA_FORCE_PTX_JIT",
                           "CUBLAS_WORKSPACE_CONFIG", "NVIDIA_TF32_OVERRIDE", "OMP_NUM_THREADS", "MKL_NUM_THREADS",
                           "JAX_PLATFORMS", "TRITON_INTERPRET", "NUMBA_ENABLE_CUDASIM"}) {
    if (const char* value = std::getenv(name)) entries[name] = value;
  }
  return entries;
}

}  // namespace

const Environment& host_environment() {
  static const Environment entries = describe_host();
  return entries;
}

Environment environment_with(Environment entries) {
  entries.insert(host_environment().begin(), host_environment().end());
  return entries;
}

}  // namespace losscheck
