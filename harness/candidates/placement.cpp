#include "harness/candidates/placement.h"

#include <filesystem>

#include "cases/errors.h"

namespace losscheck {
namespace {

int gpu_index(const std::string& device) { return std::stoi(device.substr(device.find(':') + 1)); }

bool has_nvidia_driver() {
  std::error_code ignored;
  return std::filesystem::exists("/proc/driver/nvidia/version", ignored) ||
         std::filesystem::exists("/dev/nvidiactl", ignored) || kernels::gpu_count() > 0;
}

}  // namespace

std::shared_ptr<const kernels::Device> open_device(const std::string& name) {
  try {
    return name == "cpu" ? kernels::open_emulator() : kernels::open_gpu(gpu_index(name));
  } catch (const kernels::DeviceUnavailable& error) {
    throw CannotTest("no working GPU at " + name + ": " + error.what() + ". For the emulator, use --device cpu.");
  }
}

void leave_device(const Placement& placement) {
  if (placement.exclusive && placement.device != "cpu") kernels::release_gpu(gpu_index(placement.device));
}

Placement resolve_device(Placement asked) {
  const std::string given = asked.device;
  if (given == "auto" && !has_nvidia_driver()) asked.device = "cpu";
  if (asked.device == "cpu") return asked;
  if (given == "auto" || given == "cuda") asked.device = "cuda:0";
  const std::string index = asked.device.starts_with("cuda:") ? asked.device.substr(5) : "";
  if (index.empty() || index.size() > 4 || index.find_first_not_of("0123456789") != std::string::npos) {
    refuse("--device is '", given, "'; expected auto, cpu, cuda or cuda:N");
  }
  open_device(asked.device);
  asked.exclusive |= kernels::is_exclusive(gpu_index(asked.device));
  leave_device(asked);
  return asked;
}

}  // namespace losscheck
