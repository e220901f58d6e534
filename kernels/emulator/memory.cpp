#include <sanitizer/asan_interface.h>

#include <map>
#include <mutex>
#include <new>

#include "kernels/emulator/emulator.h"

namespace losscheck::kernels::emulator {
namespace {

constexpr std::align_val_t cuda_alignment{256};
/// On a GPU a small overrun lands in the rest of a page, and faults nothing. Here it must not damage the host's heap.
constexpr std::size_t spare_bytes = 256;

struct Allocations {
  std::mutex mutex;
  std::map<std::uintptr_t, std::size_t, std::greater<>> sizes;
};

Allocations& allocations() {
  static Allocations all;
  return all;
}

}  // namespace

void* allocate(std::size_t bytes) {
  void* memory = ::operator new(bytes + spare_bytes, cuda_alignment);
  ASAN_POISON_MEMORY_REGION(static_cast<std::byte*>(memory) + bytes, spare_bytes);
  const std::scoped_lock lock(allocations().mutex);
  allocations().sizes[reinterpret_cast<std::uintptr_t>(memory)] = bytes;
  return memory;
}

void release(void* memory) {
  const std::scoped_lock lock(allocations().mutex);
  allocations().sizes.erase(reinterpret_cast<std::uintptr_t>(memory));
  ::operator delete(memory, cuda_alignment);
}

bool device_can_reach(const void* pointer) {
  const auto address = reinterpret_cast<std::uintptr_t>(pointer);
  const std::scoped_lock lock(allocations().mutex);
  const auto below = allocations().sizes.lower_bound(address);
  return below != allocations().sizes.end() && address < below->first + below->second;
}

}  // namespace losscheck::kernels::emulator
