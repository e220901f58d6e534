#include "harness/workers/process_keeper.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>

#include "harness/workers/process.h"

namespace losscheck::keeper {
namespace {

constexpr std::string_view own_name = "losscheck-keeper";

/// In a process group of its own, so that a signal to this one's group does not reach it.
int spawn(pid_t& id, const char* program, char* const* arguments, const posix_spawn_file_actions_t* files,
          const sigset_t& blocked) {
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &blocked);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
  const int error = posix_spawnp(&id, program, files, &attributes, arguments, environ);
  posix_spawnattr_destroy(&attributes);
  return error;
}

void tell(int number) { send(line, &number, sizeof number, MSG_NOSIGNAL); }

/// Reaps the orphans that have ended. The worker is left a zombie, so that no other process can take its group's id.
bool has_ended(pid_t worker) {
  while (true) {
    siginfo_t child{};
    if (waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) != 0 || child.si_pid == worker) return true;
    if (child.si_pid == 0) return false;
    waitpid(child.si_pid, nullptr, 0);
  }
}

void wait_for_the_end(pid_t worker) {
  sigset_t wanted;
  sigemptyset(&wanted);
  sigaddset(&wanted, SIGCHLD);
  sigaddset(&wanted, SIGTERM);
  const Descriptor signals(signalfd(-1, &wanted, 0));
  while (!has_ended(worker)) {
    std::array<pollfd, 2> waiting{{{line, POLLIN, 0}, {signals, POLLIN, 0}}};
    if (poll(waiting.data(), waiting.size(), -1) < 0) continue;
    if (waiting[0].revents != 0) return;
    signalfd_siginfo received{};
    if (read(signals, &received, sizeof received) < 0 || received.ssi_signo == SIGTERM) return;
  }
}

/// Returns true if it ended any child, whose own children are then ours. `waitpid` tells which processes are children.
bool end_children() {
  bool ended_any = false;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", error)) {
    const pid_t id = std::atoi(entry.path().filename().c_str());
    if (id <= 0) continue;
    pid_t reaped = waitpid(id, nullptr, WNOHANG);
    if (reaped == 0 && kill(id, SIGKILL) == 0) reaped = waitpid(id, nullptr, 0);
    ended_any = ended_any || reaped == id;
  }
  return ended_any;
}

void keep(char* const* command) {
  prctl(PR_SET_NAME, own_name.data());  // So that `pkill verify` leaves it to do its work.
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  std::signal(SIGCHLD, SIG_DFL);
  fcntl(line, F_SETFD, FD_CLOEXEC);
  sigset_t none;
  sigemptyset(&none);
  pid_t worker = 0;
  const int error = spawn(worker, command[0], command, nullptr, none);
  close(Link::worker_socket);
  close(Link::worker_memory);
  tell(error);
  if (error != 0) return;

  wait_for_the_end(worker);
  kill(-worker, SIGKILL);
  kill(worker, SIGKILL);  // It may have left its group.
  int status = 0;
  waitpid(worker, &status, 0);
  tell(status);
  while (end_children()) continue;
}

/// Runs before `main`, with its arguments, so that any program that makes a Process can be its own keeper.
[[gnu::constructor]] void become_keeper_if_asked(int count, char** arguments) {
  if (count < 2 || arguments[0] != own_name) return;
  keep(arguments + 1);
  _exit(0);
}

}  // namespace

int start(pid_t& id, const std::string& this_program, std::vector<std::string> command,
          const posix_spawn_file_actions_t& files) {
  command.emplace(command.begin(), own_name);
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  sigset_t all;
  sigfillset(&all);
  return spawn(id, this_program.c_str(), arguments.data(), &files, all);
}

std::optional<int> hear(int socket) {
  int number = 0;
  if (TEMP_FAILURE_RETRY(recv(socket, &number, sizeof number, MSG_WAITALL)) != sizeof number) return std::nullopt;
  return number;
}

}  // namespace losscheck::keeper
