#include <unistd.h>

#include <chrono>
#include <cstring>

#include "kernels/emulator/emulator.h"
#include "kernels/runtime/device.h"

namespace losscheck::kernels {
namespace {

/// Work is done as it is queued, so streams have nothing to do.
class EmulatedDevice final : public Device {
 public:
  [[nodiscard]] const Api& api() const override { return on_emulator::api(); }
  [[nodiscard]] bool is_gpu() const override { return false; }
  [[nodiscard]] std::string name() const override { return "cpu"; }
  [[nodiscard]] std::map<std::string, std::string> properties() const override { return {}; }

  void enter(std::uint64_t schedule) const override { emulator::set_schedule(schedule); }
  [[nodiscard]] DeviceMemory allocate(std::size_t bytes) const override {
    return {static_cast<std::byte*>(emulator::allocate(bytes)), emulator::release};
  }
  [[nodiscard]] std::shared_ptr<void> create_stream() const override { return nullptr; }

  void copy(void* to, const void* from, std::size_t bytes, void* /*stream*/) const override {
    if (bytes > 0) std::memcpy(to, from, bytes);
  }
  void fill(void* to, int byte, std::size_t bytes, void* /*stream*/) const override {
    if (bytes > 0) std::memset(to, byte, bytes);
  }
  void stall(void* /*stream*/) const override {}
  void synchronize(void* /*stream*/) const override {}

  [[nodiscard]] double seconds(void* /*stream*/, const std::function<void()>& queue) const override {
    const auto start = std::chrono::steady_clock::now();
    queue();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  void run_as_graph(void* /*stream*/, const std::function<void()>& queue) const override { queue(); }
};

}  // namespace

std::shared_ptr<const Device> open_emulator() { return std::make_shared<EmulatedDevice>(); }

}  // namespace losscheck::kernels
