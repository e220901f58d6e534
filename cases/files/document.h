#pragma once

#include <filesystem>
#include <string_view>

#include "cases/options.h"

namespace losscheck {

struct Contents;

/// What a file holds, whatever its format.
struct Document {
  Attributes attributes;
  Arrays arrays;
  std::map<std::string, Document> groups;
  /// For a file that is not a report: all that it holds, for `to_dump` to choose from.
  std::shared_ptr<const Contents> contents = nullptr;

  /// The attribute as text or as a number, or `otherwise`.
  [[nodiscard]] std::string text(const std::string& name, const std::string& otherwise = "") const;
  [[nodiscard]] double number(const std::string& name, double otherwise = 0) const;
  /// The group of that name, or an empty one.
  [[nodiscard]] const Document& group(const std::string& name) const;
  /// The size of the arrays, those of the groups included.
  [[nodiscard]] Index byte_count() const;
};

/// Reads HDF5, .npz or .safetensors, told apart by content. Integers arrive as int64. Errors name the file.
/// A report is read whole. Of any other file, only the root's attributes are read, and the rest is left in `contents`.
[[nodiscard]] Document read_document(const std::filesystem::path& path);

/// A whole HDF5 file, with compressed arrays. Half-precision arrays are stored as float32.
[[nodiscard]] std::string to_hdf5(const Document& document);

/// A whole zip archive of these texts, by their paths.
[[nodiscard]] std::string to_zip(const std::map<std::string, std::string>& files);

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
