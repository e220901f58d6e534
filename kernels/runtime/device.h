#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>

#include "kernels/api/api.h"

namespace losscheck::kernels {

/// There is no GPU to use, or its runtime failed outside a kernel.
struct DeviceUnavailable : std::runtime_error {
  using std::runtime_error::runtime_error;
};

using DeviceMemory = std::shared_ptr<std::byte>;

/// A place to run the kernels, for the programs that test them: a GPU, or the emulator. Any thread may use it.
class Device {
 public:
  virtual ~Device() = default;

  [[nodiscard]] virtual const Api& api() const = 0;
  [[nodiscard]] virtual bool is_gpu() const = 0;
  /// "cpu" or "cuda:N"
  [[nodiscard]] virtual std::string name() const = 0;
  /// The model, driver and the like.
  [[nodiscard]] virtual std::map<std::string, std::string> properties() const = 0;

  /// Makes this the calling thread's device. On the emulator, `schedule` seeds the order of the threads.
  virtual void enter(std::uint64_t schedule) const = 0;
  /// Throws std::bad_alloc if the memory is full.
  [[nodiscard]] virtual DeviceMemory allocate(std::size_t bytes) const = 0;
  /// A stream that does not wait for the default one.
  [[nodiscard]] virtual std::shared_ptr<void> create_stream() const = 0;

  /// These are queued on `stream`. Either side of a copy may be on the host.
  virtual void copy(void* to, const void* from, std::size_t bytes, void* stream) const = 0;
  virtual void fill(void* to, int byte, std::size_t bytes, void* stream) const = 0;
  /// Holds `stream` up for a moment, so that work which was put on another stream by mistake overtakes it.
  virtual void stall(void* stream) const = 0;
  /// Throws std::runtime_error if a kernel failed.
  virtual void synchronize(void* stream) const = 0;

  /// The time that the device takes for what `queue` puts on `stream`.
  [[nodiscard]] virtual double seconds(void* stream, const std::function<void()>& queue) const = 0;
  /// Records what `queue` puts on `stream`, and runs it as a graph. The emulator just runs it.
  virtual void run_as_graph(void* stream, const std::function<void()>& queue) const = 0;
};

[[nodiscard]] std::shared_ptr<const Device> open_emulator();
/// Throws DeviceUnavailable, with the reason, unless that GPU works and this build has kernels for it.
[[nodiscard]] std::shared_ptr<const Device> open_gpu(int index);
/// True if that GPU is in exclusive-process mode, so that only one process at a time can use it.
[[nodiscard]] bool is_exclusive(int index);
/// Destroys this process's context on that GPU, with all its memory and streams.
void release_gpu(int index);
/// 0 without a driver, or in a build without CUDA.
[[nodiscard]] int gpu_count();
/// The toolkit's version and the architectures, or a note that the build has no CUDA.
[[nodiscard]] std::string cuda_build();

}  // namespace losscheck::kernels
