#pragma once

#include <functional>

#include "cases/options.h"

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

/// An array or an attribute of a file, described but not yet read.
struct Entry {
  enum class Kind { integers, reals, text, other };
  using Value = std::variant<Tensor, std::string>;

  Kind kind = Kind::other;
  Shape shape = {};
  /// Throws an InputError with the cause if it cannot be read.
  std::function<Value(SizeGuard&)> read = {};
  bool is_attribute = false;
  /// In HDF5, the path of the group or dataset that it belongs to.
  std::string owner = {};

  [[nodiscard]] static Entry of(const Tensor& tensor);
  [[nodiscard]] static Entry of(const Scalar& attribute);
  [[nodiscard]] static Entry unreadable(const std::string& cause, Kind kind = Kind::other, const Shape& shape = {});

  [[nodiscard]] bool is_numeric() const { return kind == Kind::integers || kind == Kind::reals; }
  [[nodiscard]] bool is_one_value() const;
  [[nodiscard]] Scalar read_scalar(SizeGuard& guard) const;
  /// A text must spell a number.
  [[nodiscard]] Tensor read_array(SizeGuard& guard) const;
};

/// A file's table of contents. It keeps the file open.
struct Contents {
  /// By path, such as `backward/grad`.
  std::map<std::string, Entry> entries;
  std::vector<std::string> groups;
  Index file_bytes = 0;

  /// Call it after the arrays are added: if one has that path, the attribute is filed under `@path`.
  void add_attribute(const std::string& path, Entry entry);
};

}  // namespace losscheck
