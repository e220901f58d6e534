#pragma once

#include <filesystem>
#include <string_view>

#include "cases/options.h"

namespace losscheck {

/// What a file holds, whatever its format.
struct Document {
  Attributes attributes;
  Arrays arrays;
  std::map<std::string, Document> groups;

  /// The attribute as text or as a number, or `otherwise`.
  [[nodiscard]] std::string text(const std::string& name, const std::string& otherwise = "") const;
  [[nodiscard]] double number(const std::string& name, double otherwise = 0) const;
  /// The group of that name, or an empty one.
  [[nodiscard]] const Document& group(const std::string& name) const;
  /// The size of the arrays, those of the groups included.
  [[nodiscard]] Index byte_count() const;
};

/// Reads HDF5, .npz or .safetensors, told apart by content. Integers arrive as int64. Errors name the file.
[[nodiscard]] Document read_document(const std::filesystem::path& path);

/// A whole HDF5 file, with compressed arrays. Half-precision arrays are stored as float32.
[[nodiscard]] std::string to_hdf5(const Document& document);

/// Makes `path` appear whole or not at all. Throws InputError if it cannot be written.
void replace_file(const std::filesystem::path& path, std::string_view bytes);
/// The same, but it never replaces a file: it numbers the name until that is free, and returns it.
std::filesystem::path create_file(const std::filesystem::path& path, std::string_view bytes);
/// Creates `folder` if need be, and throws InputError unless a file can be written there.
void require_writable(const std::filesystem::path& folder);

/// The xxHash of a file's bytes, and of arrays' names, shapes and bits.
[[nodiscard]] std::string fingerprint(const std::filesystem::path& path);
[[nodiscard]] std::string fingerprint(const Arrays& arrays);
[[nodiscard]] std::string fingerprint_text(std::string_view text);

}  // namespace losscheck
