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

/// A worker. It and all that it starts end with this object, or with this program, however that ends.
/// When the worker itself ends, so does the rest, and `link` closes.
class Process {
 public:
  /// The number under which a worker finds a file that holds `attachment`.
  static constexpr int worker_attachment = 6;

  /// Throws CannotTest if the program cannot be started.
  explicit Process(const std::vector<std::string>& command, std::string_view attachment = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process() { end(); }

  /// Ends it if need be, and says how it ended.
  std::string end();
  /// After `end`: how it ended, as a token that is the same in every release and language, "SIGSEGV" or "exit 3".
  [[nodiscard]] std::string ending_id() const;
  /// The last part of what it has written to each stream since the previous call.
  [[nodiscard]] std::string take_output() const { return take(output_); }
  [[nodiscard]] std::string take_errors() const { return take(errors_); }

  Link link;

 private:
  static std::string take(int file);

  pid_t keeper_ = 0;
  Descriptor keeper_line_;
  int status_ = 0;
  Descriptor output_;
  Descriptor errors_;
};

/// From now on SIGINT, SIGTERM and SIGHUP end all workers, let any half-written file be finished, and end the program.
/// Call it before any thread is started.
void handle_interrupts();

}  // namespace losscheck
