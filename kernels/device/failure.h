#pragma once

namespace losscheck::kernels {

/// Thrown inside the library, and turned into a losscheck_result at the C boundary. The strings are static.
struct BadArgument {
  const char* argument;
  const char* reason;
};
struct DeviceError {
  const char* reason;
};

}  // namespace losscheck::kernels
