#pragma once

#include <filesystem>

#include "cases/files/contents.h"

/// The readers behind `read_document`. A file is data: none of them runs code, or opens another file.
namespace losscheck {

/// Ends the message about an entry of another type.
constexpr const char* expected_numbers = "; expected integers, or floats of 16 to 64 bits";

/// How a file stores its elements. `kind` is f (IEEE), B (bfloat16), i (signed) or u (unsigned, or a boolean).
struct Encoding {
  char kind;
  Index bytes;
  bool big_endian = false;

  [[nodiscard]] bool is_supported() const;
  [[nodiscard]] Entry::Kind entry_kind() const;
};

/// Builds a tensor from stored elements. `read(to, count)` supplies exactly that many bytes.
[[nodiscard]] Tensor decode(const Shape& shape, Encoding encoding, const std::function<void(std::byte*, Index)>& read);

/// These read no array's elements. A fault in one entry is kept until that entry is read.
[[nodiscard]] Contents list_hdf5(const std::filesystem::path& path);
[[nodiscard]] Contents list_npz(const std::filesystem::path& path);
[[nodiscard]] Contents list_safetensors(const std::filesystem::path& path);
[[nodiscard]] bool is_hdf5(const std::filesystem::path& path);

/// For a pickle from torch.save.
[[noreturn]] void refuse_torch_file();

}  // namespace losscheck
