// NumPy's .npz: a zip of .npy files, each a short header in Python syntax and then the raw elements.
#include <zip.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <numeric>

#include "cases/errors.h"
#include "cases/files/formats.h"

namespace losscheck {
namespace {

class Member {
 public:
  Member(zip_t* archive, zip_uint64_t index) : file_(zip_fopen_index(archive, index, 0), zip_fclose) {
    if (!file_) refuse("cannot be opened: ", zip_strerror(archive));
  }

  void read(void* to, Index count) {
    for (Index done = 0; done < count;) {
      const zip_int64_t got = zip_fread(file_.get(), static_cast<char*>(to) + done, count - done);
      if (got <= 0) refuse("the data is truncated or damaged");
      done += got;
    }
  }

  std::string text(Index count) {
    std::string bytes(count, '\0');
    read(bytes.data(), count);
    return bytes;
  }

  /// Reading past the end is what makes libzip test the checksum.
  void require_end() {
    char spare = 0;
    if (zip_fread(file_.get(), &spare, 1) != 0) refuse("the data is damaged: its checksum or length is wrong");
  }

 private:
  std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file_;
};

/// What follows `'key':` in the header.
std::string_view field(std::string_view header, const std::string& key) {
  const std::size_t start = header.find("'" + key + "':");
  if (start == std::string_view::npos) refuse("the header has no ", key);
  header.remove_prefix(start + key.size() + 3);
  return header.substr(std::min(header.find_first_not_of(' '), header.size()));
}

/// Removes a number from the front of `text`.
Index take_number(std::string_view& text) {
  Index number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc()) refuse("the header is damaged: a number is missing or too large");
  text.remove_prefix(end - text.data());
  return number;
}

Shape parse_shape(std::string_view text) {
  constexpr std::size_t most_axes = 32;
  Shape shape;
  while (!text.starts_with(')')) {
    if (text.empty() || shape.size() > most_axes) refuse("the header's shape is damaged");
    if (text[0] == '(' || text[0] == ',' || text[0] == ' ')
      text.remove_prefix(1);
    else
      shape.push_back(take_number(text));
  }
  return shape;
}

std::string read_header(Member& member) {
  const std::string start = member.text(8);
  if (!start.starts_with("\x93NUMPY")) refuse("this is not a .npy array");
  std::uint32_t length = 0;
  member.read(&length, start[6] == 1 ? 2 : 4);
  if (length > UINT16_MAX) refuse("the header has ", length, " bytes; the limit is ", UINT16_MAX);
  return member.text(length);
}

/// What a member's header says.
struct Layout {
  Encoding encoding;
  Shape shape;
  bool fortran_order;

  [[nodiscard]] bool is_text() const { return encoding.kind == 'U' || encoding.kind == 'S'; }
};

Layout read_layout(Member& member) {
  const std::string header = read_header(member);
  std::string_view type = field(header, "descr");
  if (type.size() < 4 || type[0] != '\'') refuse("it is a structured array; expected plain numbers");
  if (type[2] == 'O') refuse("it is a pickled object array, and reading one can run code; save a padded numeric array");
  Encoding encoding{.kind = type[2] == 'b' ? 'u' : type[2], .bytes = 0, .big_endian = type[1] == '>'};
  type.remove_prefix(3);
  encoding.bytes = take_number(type);
  // NumPy saves ml_dtypes' bfloat16 and float8 as raw bytes.
  if (encoding.kind == 'V' && encoding.bytes == 2) encoding.kind = 'B';
  if (encoding.kind == 'V' && encoding.bytes == 1) encoding.kind = 'f';
  return {.encoding = encoding,
          .shape = parse_shape(field(header, "shape")),
          .fortran_order = field(header, "fortran_order").starts_with("True")};
}

std::string read_text(Member& member, const Layout& layout) {
  constexpr Index longest_setting = 4096;
  const Index length = layout.encoding.bytes;
  if (std::ranges::count(layout.shape, 1) != std::ssize(layout.shape)) refuse("it is text", expected_numbers);
  if (length < 0 || length > longest_setting) refuse("it has ", length, " characters; the limit is ", longest_setting);
  std::string text = member.text(length * (layout.encoding.kind == 'U' ? 4 : 1));
  std::erase(text, '\0');  // Settings are ASCII, whose UTF-32 is the same bytes among zeros.
  return text;
}

Entry::Value read_member(Member& member, bool compressed, SizeGuard& guard) {
  Layout layout = read_layout(member);
  if (layout.is_text()) return read_text(member, layout);
  const Encoding encoding = layout.encoding;
  if (!encoding.is_supported()) refuse("its dtype is '", encoding.kind, encoding.bytes, "'", expected_numbers);
  guard.admit("it", layout.shape, encoding.bytes, compressed);

  if (layout.fortran_order) std::ranges::reverse(layout.shape);
  const Tensor tensor = decode(layout.shape, encoding, [&](std::byte* to, Index count) { member.read(to, count); });
  member.require_end();
  std::vector<std::size_t> reversed(layout.shape.size());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  return layout.fortran_order ? tensor.transposed(reversed) : tensor;
}

Entry describe(const std::shared_ptr<zip_t>& archive, const zip_stat_t& stat) {
  try {
    Member start(archive.get(), stat.index);
    const Layout layout = read_layout(start);
    const auto read = [archive, index = stat.index, compressed = stat.comp_method != ZIP_CM_STORE](SizeGuard& guard) {
      Member member(archive.get(), index);
      return read_member(member, compressed, guard);
    };
    return {.kind = layout.is_text() ? Entry::Kind::text : layout.encoding.entry_kind(),
            .shape = layout.shape,
            .read = read};
  } catch (const InputError& error) {
    return Entry::unreadable(error.what());
  }
}

}  // namespace

Contents list_npz(const std::filesystem::path& path) {
  constexpr std::string_view extension = ".npy";
  zip_t* const opened = zip_open(path.c_str(), ZIP_RDONLY, nullptr);
  if (opened == nullptr) refuse("this zip archive is truncated or damaged");
  const std::shared_ptr<zip_t> archive(opened, zip_discard);
  Contents contents;
  bool has_array = false;
  bool has_pickle = false;
  for (zip_int64_t index = 0; index < zip_get_num_entries(opened, 0); ++index) {
    zip_stat_t stat;
    if (zip_stat_index(opened, index, 0, &stat) != 0) refuse("this zip archive is damaged");
    std::string name = stat.name;
    if (name.ends_with('/')) continue;
    has_pickle = has_pickle || name.ends_with(".pkl");
    has_array = has_array || name.ends_with(extension);
    if (name.ends_with(extension)) name.resize(name.size() - extension.size());
    const bool is_new = contents.entries.emplace(name, describe(archive, stat)).second;
    if (!is_new) contents.entries[name] = Entry::unreadable("the archive holds it twice");
  }
  if (has_pickle && !has_array) refuse_torch_file();
  return contents;
}

}  // namespace losscheck
