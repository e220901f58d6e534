#pragma once

#include <shared_mutex>

namespace losscheck {

/// Held, shared, while a file is half written. A program that ends on a signal locks it first.
inline std::shared_mutex& interrupt_mutex() {
  static std::shared_mutex mutex;
  return mutex;
}

}  // namespace losscheck
