#pragma once

#include <memory>
#include <optional>
#include <string>

#include "kernels/runtime/device.h"

namespace losscheck {

/// What the command line says about where candidates run.
struct Placement {
  std::string device = "auto";
  std::string python = "python3";
  std::optional<double> timeout{};
  bool exclusive = false;  ///< The device takes one process at a time.
};

/// Turns `auto` into "cpu" or "cuda:0", and finds out whether that is exclusive. Throws CannotTest if a GPU is called
/// for and none works.
[[nodiscard]] Placement resolve_device(Placement asked);

/// "cpu" is the emulator. Throws CannotTest if a GPU does not work.
std::shared_ptr<const kernels::Device> open_device(const std::string& name);
/// Gives up this process's hold on a device that is exclusive. Whatever was on it is gone.
void leave_device(const Placement& placement);

}  // namespace losscheck
