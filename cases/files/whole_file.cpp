// Files that appear whole or not at all: written under a temporary name, then renamed or linked.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <random>

#include "cases/errors.h"
#include "cases/files/document.h"
#include "cases/files/interrupts.h"

namespace losscheck {
namespace {

[[noreturn]] void refuse_write(const std::filesystem::path& path, int error) {
  refuse(path.string(), ": cannot be written: ", std::strerror(error));
}

/// Writes a file that must not exist yet. Returns 0, or the error, and then leaves nothing behind.
int write_new(const std::filesystem::path& path, std::string_view bytes) {
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (file < 0) return errno;
  ssize_t written = 0;
  while (!bytes.empty() && (written = write(file, bytes.data(), bytes.size())) >= 0) bytes.remove_prefix(written);
  int error = written < 0 ? errno : 0;
  if (close(file) != 0 && error == 0) error = errno;
  if (error != 0) unlink(path.c_str());
  return error;
}

class Draft {
 public:
  Draft(const std::filesystem::path& destination, std::string_view bytes)
      : path_(destination.parent_path() / (".losscheck-" + std::to_string(std::random_device()()) + ".tmp")) {
    if (const int error = write_new(path_, bytes); error != 0) refuse_write(destination, error);
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() { unlink(path_.c_str()); }

  [[nodiscard]] const char* name() const { return path_.c_str(); }

 private:
  std::shared_lock<std::shared_mutex> uninterrupted_{interrupt_mutex()};
  std::filesystem::path path_;
};

/// Gives the draft of `bytes` the name `path`, unless that is taken. Returns 0 or the error.
int publish(const Draft& draft, const std::filesystem::path& path, std::string_view bytes) {
  if (link(draft.name(), path.c_str()) == 0) return 0;
  if (errno == EEXIST) return EEXIST;

  // There are no hard links here, and a rename replaces. A hidden claim keeps other runs off the name meanwhile.
  const std::filesystem::path claim = path.parent_path() / (".losscheck-" + fingerprint_text(path.filename().string()));
  int error = write_new(claim, "");
  if (error != 0) return error;
  if (struct stat existing = {}; lstat(path.c_str(), &existing) == 0) {
    error = EEXIST;
  } else if (rename(draft.name(), path.c_str()) != 0) {
    error = write_new(path, bytes);  // An object store that cannot rename shows a file only once it is closed.
  }
  unlink(claim.c_str());
  return error;
}

}  // namespace

void replace_file(const std::filesystem::path& path, std::string_view bytes) {
  std::error_code error;
  if (std::filesystem::is_other(path, error)) refuse(path.string(), ": cannot be written: it is not a regular file");
  const Draft draft(path, bytes);
  if (rename(draft.name(), path.c_str()) != 0) refuse_write(path, errno);
}

std::filesystem::path create_file(const std::filesystem::path& path, std::string_view bytes) {
  const Draft draft(path, bytes);
  std::filesystem::path free = path;
  for (int number = 2;; ++number) {
    const int error = publish(draft, free, bytes);
    if (error == 0) return free;
    if (error != EEXIST) refuse_write(free, error);
    free.replace_filename(path.stem().string() + "-" + std::to_string(number) + path.extension().string());
  }
}

void require_writable(const std::filesystem::path& folder) {
  std::error_code error;
  if (!folder.empty()) std::filesystem::create_directories(folder, error);
  if (error) refuse_write(folder, error.value());
  const Draft probe(folder / "", "probe");
}

}  // namespace losscheck
