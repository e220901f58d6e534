#pragma once

#include <spawn.h>

#include <optional>
#include <string>
#include <vector>

/// A keeper is a second copy of this program that stands between it and a worker. It adopts whatever the worker
/// leaves behind, and kills it all when the worker ends, on SIGTERM, or when its line closes, as after a SIGKILL of
/// this program.
namespace losscheck::keeper {

/// The number under which a keeper finds its socket. It sends two numbers there: the error of starting the worker,
/// or 0, and in the end the worker's wait status.
constexpr int line = 5;

/// Starts `this_program` as the keeper of `command`, which inherits `files` but for the line. Returns 0 or the error.
[[nodiscard]] int start(pid_t& id, const std::string& this_program, std::vector<std::string> command,
                        const posix_spawn_file_actions_t& files);

/// The next number that a keeper sent, or nothing if it has died.
[[nodiscard]] std::optional<int> hear(int socket);

}  // namespace losscheck::keeper
