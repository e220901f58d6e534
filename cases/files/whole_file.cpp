// Files that appear whole or not at all: written under a temporary name, then renamed or linked.
#include <fcntl.h>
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

class Draft {
 public:
  Draft(const std::filesystem::path& destination, std::string_view bytes)
      : path_(destination.parent_path() / (".losscheck-" + std::to_string(std::random_device()()) + ".tmp")) {
    const int file = open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file < 0) refuse_write(destination, errno);
    ssize_t written = 0;
    while (!bytes.empty() && (written = write(file, bytes.data(), bytes.size())) >= 0) bytes.remove_prefix(written);
    int error = written < 0 ? errno : 0;
    if (close(file) != 0 && error == 0) error = errno;
    if (error == 0) return;
    unlink(path_.c_str());
    refuse_write(destination, error);
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() { unlink(path_.c_str()); }

  [[nodiscard]] const char* name() const { return path_.c_str(); }

 private:
  std::shared_lock<std::shared_mutex> uninterrupted_{interrupt_mutex()};
  std::filesystem::path path_;
};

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
  for (int number = 2; link(draft.name(), free.c_str()) != 0; ++number) {
    if (errno != EEXIST) refuse_write(free, errno);
    free.replace_filename(path.stem().string() + "-" + std::to_string(number) + path.extension().string());
  }
  return free;
}

void require_writable(const std::filesystem::path& folder) {
  std::error_code error;
  if (!folder.empty()) std::filesystem::create_directories(folder, error);
  if (error) refuse_write(folder, error.value());
  const Draft probe(folder / "", "probe");
}

}  // namespace losscheck
