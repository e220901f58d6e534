#pragma once

#include <sanitizer/asan_interface.h>
#include <boost/context/detail/fcontext.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>

namespace losscheck::kernels::emulator {

/// A stack and a place in it. It uses Boost's bare context switch, since a block's threads jump straight to one
/// another, and are dropped without unwinding when a barrier fails.
class Fiber {
 public:
  /// Stands for the thread that creates it, until `restart` gives it a stack.
  Fiber() = default;
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  ~Fiber() {
    if (stack_.sp != nullptr) Stacks(stack_bytes).deallocate(stack_);
  }

  /// The next switch to this fiber calls `entry`, which must never return.
  void restart(void (*entry)()) {
    if (stack_.sp == nullptr) stack_ = Stacks(stack_bytes).allocate();
    bottom_ = static_cast<char*>(stack_.sp) - stack_bytes;
    size_ = stack_bytes;
    entry_ = entry;
    // Stacks that all start on a page boundary would fight over the same few cache sets.
    const std::size_t stagger = reinterpret_cast<std::uintptr_t>(this) / sizeof(Fiber) % 8 * 512;
    context_ =
        boost::context::detail::make_fcontext(static_cast<char*>(stack_.sp) - stagger, stack_bytes - stagger, start);
  }

  /// Call this on a fiber that stopped in the middle of its work.
  void abandon() const { ASAN_UNPOISON_MEMORY_REGION(bottom_, size_); }

  void switch_to(Fiber& next) {
    next.previous_ = this;
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_start_switch_fiber(&fake_stack_, next.bottom_, next.size_);
#endif
    arrive(boost::context::detail::jump_fcontext(next.context_, &next));
  }

 private:
  using Stacks = boost::context::protected_fixedsize_stack;
  static constexpr std::size_t stack_bytes = std::size_t{64} * 1024;

  static Fiber& arrive(boost::context::detail::transfer_t transfer) {
    Fiber& self = *static_cast<Fiber*>(transfer.data);
    self.previous_->context_ = transfer.fctx;
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_finish_switch_fiber(self.fake_stack_, &self.previous_->bottom_, &self.previous_->size_);
#endif
    return self;
  }
  static void start(boost::context::detail::transfer_t transfer) { arrive(transfer).entry_(); }

  boost::context::detail::fcontext_t context_ = nullptr;
  Fiber* previous_ = nullptr;
  void (*entry_)() = nullptr;
  boost::context::stack_context stack_;
  [[maybe_unused]] void* fake_stack_ = nullptr;
  const void* bottom_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace losscheck::kernels::emulator
