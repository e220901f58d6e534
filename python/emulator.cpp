// The module `_emulator`, for the package's tests: the emulated kernels, to stand where `_core.cuda_api` does.
#include "kernels/emulator/emulator.h"

#include <nanobind/nanobind.h>

#include "kernels/runtime/device.h"

/// PyTorch allocates the tensors, so here all host memory counts as the device's. The linker takes this in place of the
/// emulator's own rule, which admits only what the emulator has allocated.
bool losscheck::kernels::emulator::device_can_reach(const void* /*pointer*/) { return true; }

NB_MODULE(_emulator, module) {  // NOLINT(performance-unnecessary-value-param): nanobind's signature.
  module.attr("api") = nanobind::capsule(&losscheck::kernels::on_emulator::api());
}
