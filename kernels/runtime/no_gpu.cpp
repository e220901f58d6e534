#include "kernels/runtime/device.h"

namespace losscheck::kernels {

std::shared_ptr<const Device> open_gpu(int /*index*/) {
  throw DeviceUnavailable("this program was built without nvcc, so it holds only the emulator");
}

bool is_exclusive(int /*index*/) { return false; }

void release_gpu(int /*index*/) {}

int gpu_count() { return 0; }

std::string cuda_build() { return "none (built without nvcc: emulator only)"; }

}  // namespace losscheck::kernels
