#pragma once

#include "losscheck/kernels.h"

namespace losscheck::kernels {

/// The C API as a value, so that one program can call both the CUDA build and the emulated one.
struct Api {
  decltype(&losscheck_workspace_size) workspace_size;
  decltype(&losscheck_forward) forward;
  decltype(&losscheck_backward) backward;
  decltype(&losscheck_read_stage) read_stage;
  decltype(&losscheck_prune_ranges) prune_ranges;
  decltype(&losscheck_gather) gather;
  decltype(&losscheck_gather_backward) gather_backward;
};

namespace on_cuda {
const Api& api();
}
namespace on_emulator {
const Api& api();
}

}  // namespace losscheck::kernels
