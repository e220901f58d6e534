#include <fmt/format.h>
#include <xxhash.h>

#include <fstream>

#include "cases/files/document.h"

namespace losscheck {
namespace {

class Hasher {
 public:
  Hasher() { XXH3_64bits_reset(state_.get()); }
  void add(const void* data, std::size_t bytes) { XXH3_64bits_update(state_.get(), data, bytes); }
  [[nodiscard]] std::string digest() const { return fmt::format("{:016x}", XXH3_64bits_digest(state_.get())); }

 private:
  std::unique_ptr<XXH3_state_t, XXH_errorcode (*)(XXH3_state_t*)> state_{XXH3_createState(), XXH3_freeState};
};

}  // namespace

std::string fingerprint(const std::filesystem::path& path) {
  Hasher hasher;
  std::ifstream file(path, std::ios::binary);
  std::vector<char> buffer(1 << 16);
  while (file.read(buffer.data(), std::ssize(buffer)).gcount() > 0) hasher.add(buffer.data(), file.gcount());
  return hasher.digest();
}

std::string fingerprint(const Arrays& arrays) {
  Hasher hasher;
  for (const auto& [name, tensor] : arrays) {
    const std::string heading = name + facts(tensor.dtype()).name + to_string(tensor.shape());
    hasher.add(heading.data(), heading.size());
    hasher.add(tensor.data(), tensor.byte_count());
  }
  return hasher.digest();
}

std::string fingerprint_text(std::string_view text) {
  Hasher hasher;
  hasher.add(text.data(), text.size());
  return hasher.digest();
}

}  // namespace losscheck
