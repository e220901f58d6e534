#include "harness/candidates/process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <mutex>
#include <set>
#include <thread>
#include <utility>

#include "cases/errors.h"
#include "cases/files/interrupts.h"

namespace losscheck {
namespace {

struct Workers {
  std::mutex mutex;
  std::set<pid_t> groups;
};

Workers& workers() {
  static auto* const all = new Workers;  // Never destroyed: a signal may come while the program exits.
  return *all;
}

/// Moves a new descriptor above those that a worker is given, so that handing them over overwrites none.
Descriptor out_of_the_way(int number) {
  const Descriptor original(number);
  const int moved = fcntl(number, F_DUPFD_CLOEXEC, 10);
  if (moved < 0) throw CannotTest(std::string("cannot set up a worker: ") + std::strerror(errno));
  return Descriptor(moved);
}

Descriptor log_file() {
  Descriptor file = out_of_the_way(memfd_create("losscheck-log", MFD_CLOEXEC));
  fcntl(file, F_SETFL, O_APPEND);
  return file;
}

std::vector<char*> c_strings(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

void Link::send(const std::string& line) const {
  const std::string text = line + "\n";
  ssize_t sent = 0;
  for (std::size_t done = 0; done < text.size() && sent >= 0; done += sent)
    sent = ::send(socket, &text[done], text.size() - done, MSG_NOSIGNAL);
}

std::string Link::receive(std::optional<double> seconds) const {
  std::string line;
  std::array<char, 4096> chunk{};
  while (!line.ends_with('\n')) {
    pollfd waiting{socket, POLLIN, 0};
    const int ready = poll(&waiting, 1, seconds ? static_cast<int>(std::min(*seconds * 1000, 2e9)) : -1);
    if (ready == 0) throw Failure::timed_out;
    if (ready < 0) continue;
    const ssize_t count = read(socket, chunk.data(), chunk.size());
    if (count <= 0) throw Failure::closed;
    line.append(chunk.data(), count);
  }
  return line;
}

Process::Process(const std::vector<std::string>& command) : output_(log_file()), errors_(log_file()) {
  std::array<int, 2> ends{-1, -1};
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
  link = {out_of_the_way(ends[0]), out_of_the_way(memfd_create("losscheck-arrays", MFD_CLOEXEC))};
  const Descriptor far_end = out_of_the_way(ends[1]);

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&files, output_, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, errors_, STDERR_FILENO);
  posix_spawn_file_actions_adddup2(&files, far_end, Link::worker_socket);
  posix_spawn_file_actions_adddup2(&files, link.memory, Link::worker_memory);
  posix_spawnattr_t attributes;
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);

  const std::scoped_lock lock(workers().mutex);
  const int error = posix_spawnp(&id_, command[0].c_str(), &files, &attributes, c_strings(command).data(), environ);
  posix_spawn_file_actions_destroy(&files);
  posix_spawnattr_destroy(&attributes);
  if (error != 0) throw CannotTest("cannot start " + command[0] + ": " + std::strerror(error));
  workers().groups.insert(id_);
}

std::string Process::end() {
  if (id_ == 0) return "";
  // A process that has closed its socket by dying keeps its own status: the kill comes too late to change it.
  const std::scoped_lock lock(workers().mutex);
  kill(-id_, SIGKILL);
  int status = 0;
  waitpid(id_, &status, 0);
  workers().groups.erase(std::exchange(id_, 0));
  if (WIFEXITED(status)) return "it exited with status " + std::to_string(WEXITSTATUS(status));
  return std::string("it died of a signal: ") + strsignal(WTERMSIG(status)) +
         (WTERMSIG(status) == SIGKILL ? ", perhaps for lack of memory" : "");
}

std::string Process::take(int file) {
  constexpr off_t most_kept = 8000;
  const off_t size = lseek(file, 0, SEEK_END);
  if (size <= 0) return "";
  std::string text(std::min(size, most_kept), '\0');
  const bool taken = pread(file, text.data(), text.size(), size - std::ssize(text)) >= 0 && ftruncate(file, 0) == 0;
  return taken ? text : "";
}

void handle_interrupts() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&signals, number);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGXFSZ, SIG_IGN);  // A file past the size limit then fails like one on a full disk.
  std::thread([signals] {
    int number = 0;
    sigwait(&signals, &number);
    interrupt_mutex().lock();
    workers().mutex.lock();
    for (const pid_t group : workers().groups) {
      kill(-group, SIGKILL);
      waitpid(group, nullptr, 0);
    }
    _exit(128 + number);
  }).detach();
}

std::filesystem::path this_program() {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): Unlike /proc/self/exe, this works in a bare chroot.
  return std::filesystem::absolute(reinterpret_cast<const char*>(getauxval(AT_EXECFN)));
}

}  // namespace losscheck
