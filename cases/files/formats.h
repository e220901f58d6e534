#pragma once

#include <functional>

#include "cases/files/document.h"

/// The readers behind `read_document`. A file is data: none of them runs code, or opens another file.
namespace losscheck {

/// Keeps the arrays that a file declares in proportion to the file, before any memory is taken for them.
class SizeGuard {
 public:
  /// Deflate shrinks data 1,032 times at most.
  static constexpr double most_compression = 1100;
  static constexpr double most_gib = 64;

  explicit SizeGuard(Index file_bytes) : file_bytes_(static_cast<double>(file_bytes)) {}
  void admit(const std::string& name, const Shape& shape, Index element_bytes, bool compressed);

 private:
  double file_bytes_;
  double admitted_ = 0;
};

/// How a file stores its elements. `kind` is f (IEEE), B (bfloat16), i (signed) or u (unsigned, or a boolean).
struct Encoding {
  char kind;
  Index bytes;
  bool big_endian = false;

  [[nodiscard]] bool is_supported() const;
};

/// Builds a tensor from stored elements. `read(to, count)` supplies exactly that many bytes.
[[nodiscard]] Tensor decode(const Shape& shape, Encoding encoding, const std::function<void(std::byte*, Index)>& read);

[[nodiscard]] Document read_hdf5(const std::filesystem::path& path, SizeGuard& guard);
[[nodiscard]] Document read_npz(const std::filesystem::path& path, SizeGuard& guard);
[[nodiscard]] Document read_safetensors(const std::filesystem::path& path, SizeGuard& guard);
[[nodiscard]] bool is_hdf5(const std::filesystem::path& path);

/// For a pickle from torch.save.
[[noreturn]] void refuse_torch_file();

}  // namespace losscheck
