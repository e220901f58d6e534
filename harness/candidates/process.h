#pragma once

#include <sys/types.h>
#include <filesystem>

#include <optional>
#include <string>
#include <vector>

namespace losscheck {

/// The file that is running.
[[nodiscard]] std::filesystem::path this_program();

/// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept { std::swap(number_, other.number_); }
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();
  operator int() const { return number_; }

 private:
  int number_ = -1;
};

/// One end of the link to a worker: a socket for lines of JSON, and shared memory for the arrays.
struct Link {
  /// The numbers under which a worker finds its ends.
  static constexpr int worker_socket = 3;
  static constexpr int worker_memory = 4;

  Descriptor socket;
  Descriptor memory;

  /// Does nothing if the other side has gone; the next `receive` finds that out.
  void send(const std::string& line) const;
  enum class Failure { closed, timed_out };
  /// Throws Failure. Without `seconds` it waits for ever.
  [[nodiscard]] std::string receive(std::optional<double> seconds) const;
};

/// A worker, in a process group of its own that ends with this object.
class Process {
 public:
  /// Throws CannotTest if the program cannot be started.
  explicit Process(const std::vector<std::string>& command);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process() { end(); }

  /// Ends it if need be, and says how it ended.
  std::string end();
  /// The last part of what it has written to each stream since the previous call.
  [[nodiscard]] std::string take_output() const { return take(output_); }
  [[nodiscard]] std::string take_errors() const { return take(errors_); }

  Link link;

 private:
  static std::string take(int file);

  pid_t id_ = 0;
  Descriptor output_;
  Descriptor errors_;
};

/// From now on SIGINT, SIGTERM and SIGHUP end all workers, let any half-written file be finished, and end the program.
/// Call it before any thread is started.
void handle_interrupts();

}  // namespace losscheck
