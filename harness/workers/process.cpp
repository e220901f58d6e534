#include "harness/workers/process.h"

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
#include <map>
#include <mutex>
#include <set>
#include <thread>
#include <utility>

#include "cases/errors.h"
#include "cases/files/interrupts.h"
#include "harness/workers/process_keeper.h"

namespace losscheck {
namespace {

struct Workers {
  std::mutex mutex;
  std::set<pid_t> keepers;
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

std::pair<Descriptor, Descriptor> socket_pair() {
  std::array<int, 2> ends{-1, -1};
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
  return {out_of_the_way(ends[0]), out_of_the_way(ends[1])};
}

Descriptor log_file() {
  Descriptor file = out_of_the_way(memfd_create("losscheck-log", MFD_CLOEXEC));
  fcntl(file, F_SETFL, O_APPEND);
  return file;
}

/// Asks a keeper to end its worker and all that the worker started, and waits until it has. Returns the keeper's
/// status.
int dismiss(pid_t keeper) {
  kill(keeper, SIGTERM);
  kill(keeper, SIGCONT);
  int status = 0;
  waitpid(keeper, &status, 0);
  return status;
}

std::string signal_name(int number) {
  static const std::map<int, std::string> names{
      {SIGABRT, "SIGABRT"}, {SIGALRM, "SIGALRM"}, {SIGBUS, "SIGBUS"},   {SIGFPE, "SIGFPE"},   {SIGHUP, "SIGHUP"},
      {SIGILL, "SIGILL"},   {SIGINT, "SIGINT"},   {SIGKILL, "SIGKILL"}, {SIGPIPE, "SIGPIPE"}, {SIGQUIT, "SIGQUIT"},
      {SIGSEGV, "SIGSEGV"}, {SIGSYS, "SIGSYS"},   {SIGTERM, "SIGTERM"}, {SIGTRAP, "SIGTRAP"}, {SIGXCPU, "SIGXCPU"}};
  return names.contains(number) ? names.at(number) : "signal " + std::to_string(number);
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

void Link::send(const std::string& line) const {
  const std::string text = line + "\n";
  for (std::size_t done = 0; done < text.size();) {
    const ssize_t sent = ::send(socket, &text[done], text.size() - done, MSG_NOSIGNAL);
    if (sent < 0) return;
    done += sent;
  }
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

Process::Process(const std::vector<std::string>& command, std::string_view attachment)
    : output_(log_file()), errors_(log_file()) {
  Descriptor far_end;
  Descriptor keepers_end;
  std::tie(link.socket, far_end) = socket_pair();
  std::tie(keeper_line_, keepers_end) = socket_pair();
  link.memory = out_of_the_way(memfd_create("losscheck-arrays", MFD_CLOEXEC));
  const Descriptor attached = out_of_the_way(memfd_create("losscheck-attachment", MFD_CLOEXEC));
  if (write(attached, attachment.data(), attachment.size()) != std::ssize(attachment)) throw std::bad_alloc();

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&files, output_, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, errors_, STDERR_FILENO);
  posix_spawn_file_actions_adddup2(&files, far_end, Link::worker_socket);
  posix_spawn_file_actions_adddup2(&files, link.memory, Link::worker_memory);
  posix_spawn_file_actions_adddup2(&files, keepers_end, keeper::line);
  posix_spawn_file_actions_adddup2(&files, attached, worker_attachment);

  std::unique_lock lock(workers().mutex);
  int error = keeper::start(keeper_, this_program(), command, files);
  posix_spawn_file_actions_destroy(&files);
  if (error == 0) workers().keepers.insert(keeper_);
  lock.unlock();

  keepers_end = Descriptor();
  if (error == 0) error = keeper::hear(keeper_line_).value_or(ESRCH);
  if (error == 0) return;
  end();
  throw CannotTest("cannot start " + command[0] + ": " + std::strerror(error));
}

std::string Process::end() {
  if (keeper_ == 0) return "";
  // A process that has closed its socket by dying keeps its own status: the kill comes too late to change it.
  const std::scoped_lock lock(workers().mutex);
  const int keepers_status = dismiss(keeper_);
  workers().keepers.erase(keeper_);
  keeper_ = 0;
  status_ = keeper::hear(keeper_line_).value_or(keepers_status);
  if (WIFEXITED(status_)) return "it exited with status " + std::to_string(WEXITSTATUS(status_));
  return std::string("it died of a signal: ") + strsignal(WTERMSIG(status_)) +
         (WTERMSIG(status_) == SIGKILL ? ", perhaps for lack of memory" : "");
}

std::string Process::ending_id() const {
  return WIFEXITED(status_) ? "exit " + std::to_string(WEXITSTATUS(status_)) : signal_name(WTERMSIG(status_));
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
    for (const pid_t keeper : workers().keepers) dismiss(keeper);
    _exit(128 + number);
  }).detach();
}

std::filesystem::path this_program() {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): Unlike /proc/self/exe, this works in a bare chroot.
  return std::filesystem::absolute(reinterpret_cast<const char*>(getauxval(AT_EXECFN)));
}

}  // namespace losscheck
