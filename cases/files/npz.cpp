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

void read_member(Member& member, const std::string& name, bool compressed, SizeGuard& guard, Document& document) {
  const std::string header = read_header(member);
  std::string_view type = field(header, "descr");
  if (type.size() < 4 || type[0] != '\'') refuse("it is a structured array; expected plain numbers");
  if (type[2] == 'O') refuse("it is a pickled object array, and reading one can run code; save a padded numeric array");
  Encoding encoding{type[2] == 'b' ? 'u' : type[2], 0, type[1] == '>'};
  type.remove_prefix(3);
  encoding.bytes = take_number(type);
  Shape shape = parse_shape(field(header, "shape"));

  if (encoding.kind == 'U' || encoding.kind == 'S') {
    constexpr Index longest_setting = 4096;
    if (std::ranges::count(shape, 1) != std::ssize(shape) || encoding.bytes < 0 || encoding.bytes > longest_setting)
      return;
    std::string text = member.text(encoding.bytes * (encoding.kind == 'U' ? 4 : 1));
    std::erase(text, '\0');  // Settings are ASCII, whose UTF-32 is the same bytes among zeros.
    document.attributes[name] = text;
    return;
  }
  if (encoding.kind == 'V' && encoding.bytes == 2) encoding.kind = 'B';  // As NumPy saves ml_dtypes' bfloat16.
  if (!encoding.is_supported())
    refuse("its dtype is '", encoding.kind, encoding.bytes, "'; expected integers, or floats of 16 to 64 bits");
  guard.admit("it", shape, encoding.bytes, compressed);

  const bool fortran_order = field(header, "fortran_order").starts_with("True");
  if (fortran_order) std::ranges::reverse(shape);
  const Tensor tensor = decode(shape, encoding, [&](std::byte* to, Index count) { member.read(to, count); });
  member.require_end();
  std::vector<std::size_t> reversed(shape.size());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  document.arrays[name] = fortran_order ? tensor.transposed(reversed) : tensor;
}

}  // namespace

Document read_npz(const std::filesystem::path& path, SizeGuard& guard) {
  const std::unique_ptr<zip_t, void (*)(zip_t*)> archive(zip_open(path.c_str(), ZIP_RDONLY, nullptr), zip_discard);
  if (!archive) refuse("this zip archive is truncated or damaged");
  Document document;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    zip_stat_t entry;
    if (zip_stat_index(archive.get(), index, 0, &entry) != 0) refuse("this zip archive is damaged");
    const std::filesystem::path file = entry.name;
    if (file.extension() == ".pkl") refuse_torch_file();
    if (file.extension() != ".npy" || file.has_parent_path()) continue;
    within(file.stem(), [&] {
      if (document.arrays.contains(file.stem())) refuse("the archive holds it twice");
      Member member(archive.get(), index);
      read_member(member, file.stem(), entry.comp_method != ZIP_CM_STORE, guard, document);
    });
  }
  return document;
}

}  // namespace losscheck
