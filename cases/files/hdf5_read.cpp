#include <algorithm>
#include <array>
#include <deque>

#include "cases/files/formats.h"
#include "cases/files/hdf5_handle.h"

namespace losscheck {
namespace {

/// Past either limit, a group is listed but not searched.
constexpr std::size_t most_entries = 100'000;
constexpr std::size_t deepest_group = 64;

/// Reads a dataset or an attribute, converted to that memory type.
using Read = std::function<herr_t(hid_t type, void* to)>;

Entry::Kind kind_of(hid_t type) {
  switch (H5Tget_class(type)) {
    case H5T_INTEGER:
    case H5T_ENUM: return Entry::Kind::integers;  // h5py saves a boolean as an enum.
    case H5T_FLOAT: return Entry::Kind::reals;
    case H5T_OPAQUE: return H5Tget_size(type) <= 2 ? Entry::Kind::reals : Entry::Kind::other;  // bfloat16, float8.
    case H5T_STRING: return Entry::Kind::text;
    default: return Entry::Kind::other;
  }
}

/// Refuses a type that is neither a number nor text.
void require_plain(hid_t type) {
  const H5T_class_t kind = H5Tget_class(type);
  if (kind == H5T_COMPOUND) refuse("it is complex or structured", expected_numbers);
  if (kind == H5T_VLEN) refuse("its rows vary in length; save a padded array");
  if (kind == H5T_OPAQUE && H5Tget_size(type) != 2)
    refuse("its type is opaque, with ", 8 * H5Tget_size(type), " bits", expected_numbers);
  if (kind_of(type) == Entry::Kind::other) refuse("its HDF5 type is of class ", kind, expected_numbers);
}

Shape shape_of(hid_t space) {
  if (H5Sget_simple_extent_type(space) == H5S_NULL) refuse("it has no value");
  std::array<hsize_t, H5S_MAX_RANK> sizes{};
  const int rank = hdf5_check(H5Sget_simple_extent_dims(space, sizes.data(), nullptr));
  return {sizes.begin(), sizes.begin() + rank};
}

std::string read_text(hid_t type, const Read& read) {
  const Hdf5Handle memory_type(H5Tget_native_type(type, H5T_DIR_DEFAULT));
  if (H5Tis_variable_str(type) > 0) {
    char* characters = nullptr;
    hdf5_check(read(memory_type, static_cast<void*>(&characters)));
    const std::unique_ptr<char, herr_t (*)(void*)> owner(characters, H5free_memory);
    return characters == nullptr ? "" : characters;
  }
  std::string text(H5Tget_size(type) + 1, '\0');
  hdf5_check(read(memory_type, text.data()));
  text.resize(text.find('\0'));
  return text.erase(text.find_last_not_of(' ') + 1);
}

Dtype dtype_of(hid_t type) {
  if (H5Tget_class(type) != H5T_FLOAT) return Dtype::int64;
  if (H5Tget_size(type) == 2) return H5Tget_ebias(type) == 15 ? Dtype::float16 : Dtype::bfloat16;
  return H5Tget_size(type) == 4 ? Dtype::float32 : Dtype::float64;
}

hid_t memory_type_of(Dtype dtype) {
  if (is_integer(dtype)) return H5T_NATIVE_INT64;
  return dtype == Dtype::float64 ? H5T_NATIVE_DOUBLE : H5T_NATIVE_FLOAT;
}

Entry::Value read_value(hid_t type, const Shape& shape, const Read& read) {
  if (kind_of(type) == Entry::Kind::text) {
    if (element_count(shape) != 1) refuse("it is text", expected_numbers);
    return read_text(type, read);
  }
  if (H5Tget_class(type) == H5T_OPAQUE) {  // As h5py saves ml_dtypes' bfloat16.
    Tensor halves(Dtype::bfloat16, shape);
    hdf5_check(read(type, halves.data()));
    return halves;
  }
  const Dtype dtype = dtype_of(type);
  Tensor tensor(is_integer(dtype) ? dtype : working_dtype(dtype), shape);
  if (tensor.size() > 0) hdf5_check(read(memory_type_of(dtype), tensor.data()));
  return tensor.as(dtype);
}

/// Returns true if the dataset is stored in chunks, which may be compressed.
bool check_storage(hid_t dataset, std::size_t rank, Index element_bytes, SizeGuard guard) {
  const Hdf5Handle creation(H5Dget_create_plist(dataset));
  for (int i = 0; i < H5Pget_nfilters(creation); ++i) {
    std::array<char, 32> name{};
    const H5Z_filter_t filter =
        H5Pget_filter2(creation, i, nullptr, nullptr, nullptr, name.size(), name.data(), nullptr);
    if (H5Zfilter_avail(filter) > 0) continue;
    refuse("it is compressed with filter ", filter, " '", name.data(), "', which is not built in; save it with gzip");
  }
  if (H5Pget_layout(creation) != H5D_CHUNKED) return false;
  std::array<hsize_t, H5S_MAX_RANK> chunk{};
  hdf5_check(H5Pget_chunk(creation, H5S_MAX_RANK, chunk.data()));
  guard.admit("its chunk", Shape(chunk.begin(), chunk.begin() + rank), element_bytes, true);
  return true;
}

/// An open file, from which no other can be reached.
class File {
 public:
  /// Call it under `enter_hdf5`.
  static std::shared_ptr<const File> open(const std::filesystem::path& path) {
    // Some network mounts have no locks, and a training job may still hold the file.
    const Hdf5Handle access(H5Pcreate(H5P_FILE_ACCESS));
    hdf5_check(H5Pset_file_locking(access, false, true));
    // In the newer formats a writer, alive or killed, also marks the file. This is h5clear's way past the mark.
    constexpr const char* past_the_mark = "clear_status_flags";
    hbool_t yes = true;
    if (H5Pexist(access, past_the_mark) > 0) hdf5_check(H5Pset(access, past_the_mark, &yes));
    const auto close = [](const File* file) {
      const auto lock = enter_hdf5();
      delete file;
    };
    return {new File(H5Fopen(path.c_str(), H5F_ACC_RDONLY, access)), close};
  }

  /// The root has the empty path.
  [[nodiscard]] Hdf5Handle object(const std::string& path) const {
    // A soft link may lead through an external one, so those are stopped where they would be followed.
    bool is_external = false;
    const auto forbid = [](const char*, const char*, const char*, const char*, unsigned*, hid_t, void* flag) {
      *static_cast<bool*>(flag) = true;
      return -1;
    };
    const Hdf5Handle access(H5Pcreate(H5P_LINK_ACCESS));
    hdf5_check(H5Pset_elink_cb(access, forbid, &is_external));
    const hid_t id = H5Oopen(file_, ("/" + path).c_str(), access);
    if (is_external) refuse("it is an external link, which is not followed");
    return Hdf5Handle(id);
  }

 private:
  explicit File(hid_t id) : file_(id) {}
  Hdf5Handle file_;
};

Entry describe_dataset(const std::shared_ptr<const File>& file, const std::string& path, hid_t opened) {
  // This comes first, since HDF5 may open a virtual dataset's sources to learn its shape.
  const Hdf5Handle creation(H5Dget_create_plist(opened));
  if (H5Pget_layout(creation) == H5D_VIRTUAL || H5Pget_external_count(creation) > 0)
    refuse("its data lies in another file, which is not followed");
  const Shape shape = shape_of(Hdf5Handle(H5Dget_space(opened)));
  const auto read = [file, path, shape](SizeGuard& guard) {
    const auto lock = enter_hdf5();
    const Hdf5Handle dataset = file->object(path);
    const Hdf5Handle type(H5Dget_type(dataset));
    require_plain(type);
    if (shape_of(Hdf5Handle(H5Dget_space(dataset))) != shape) refuse("it changed while the file was read");
    const auto element_bytes = static_cast<Index>(H5Tget_size(type));
    guard.admit("it", shape, element_bytes, check_storage(dataset, shape.size(), element_bytes, guard));
    return read_value(type, shape,
                      [&](hid_t as, void* to) { return H5Dread(dataset, as, H5S_ALL, H5S_ALL, H5P_DEFAULT, to); });
  };
  return {.kind = kind_of(Hdf5Handle(H5Dget_type(opened))), .shape = shape, .read = read};
}

Entry describe_attribute(const std::shared_ptr<const File>& file, const std::string& owner, hid_t object,
                         const std::string& name) {
  const Hdf5Handle opened(H5Aopen(object, name.c_str(), H5P_DEFAULT));
  const Shape shape = shape_of(Hdf5Handle(H5Aget_space(opened)));
  const auto read = [file, owner, name, shape](SizeGuard& guard) {
    const auto lock = enter_hdf5();
    const Hdf5Handle attribute(H5Aopen(file->object(owner), name.c_str(), H5P_DEFAULT));
    const Hdf5Handle type(H5Aget_type(attribute));
    require_plain(type);
    if (shape_of(Hdf5Handle(H5Aget_space(attribute))) != shape) refuse("it changed while the file was read");
    guard.admit("it", shape, static_cast<Index>(H5Tget_size(type)), false);
    return read_value(type, shape, [&](hid_t as, void* to) { return H5Aread(attribute, as, to); });
  };
  return {.kind = kind_of(Hdf5Handle(H5Aget_type(opened))), .shape = shape, .read = read};
}

std::string joined(const std::string& owner, const std::string& name) {
  return owner.empty() ? name : owner + "/" + name;
}

/// Lists a file level by level, so that the limits cut off what lies deepest.
class Lister {
 public:
  explicit Lister(const std::filesystem::path& path) : file_(File::open(path)) {}

  Contents list() {
    search({});
    for (; !waiting_.empty(); waiting_.pop_front()) {
      const Group& group = waiting_.front();
      keeping_faults(group.path, group.owner, [&] { search(group); });
    }
    return std::move(contents_);
  }

 private:
  using Identity = std::array<unsigned long, 2>;
  struct Group {
    std::string path;
    std::string owner;
    std::vector<Identity> ancestors;
  };

  template <typename Info>
  static herr_t keep_name(hid_t /*object*/, const char* name, const Info* /*info*/, void* names) {
    static_cast<std::vector<std::string>*>(names)->emplace_back(name);
    return 0;
  }

  void keeping_faults(const std::string& path, const std::string& owner, const std::function<void()>& work) {
    try {
      work();
    } catch (const InputError& error) {
      contents_.entries.emplace(path, Entry::unreadable(error.what())).first->second.owner = owner;
    }
  }

  void search(const Group& group) {
    if (group.ancestors.size() > deepest_group) refuse("it is a group nested more than ", deepest_group, " deep");
    if (contents_.entries.size() + contents_.groups.size() > most_entries)
      refuse("it is a group that lies past the first ", most_entries, " entries");
    const Hdf5Handle handle = file_->object(group.path);
    H5G_stat_t status{};
    hdf5_check(H5Gget_objinfo(handle, ".", true, &status));
    const Identity identity{status.objno[0], status.objno[1]};
    if (std::ranges::count(group.ancestors, identity) > 0) refuse("it is a group nested in itself");
    std::vector<Identity> ancestors = group.ancestors;
    ancestors.push_back(identity);

    std::vector<std::string> names;
    hdf5_check(H5Literate(handle, H5_INDEX_NAME, H5_ITER_NATIVE, nullptr, keep_name<H5L_info_t>, &names));
    if (!group.path.empty()) contents_.groups.push_back(group.path);
    for (const std::string& name : names) {
      const std::string path = joined(group.path, name);
      keeping_faults(path, group.path, [&] {
        const Hdf5Handle object = file_->object(path);
        if (H5Iget_type(object) == H5I_GROUP) return waiting_.push_back({path, group.path, ancestors});
        if (H5Iget_type(object) != H5I_DATASET) refuse("it is a named type, not an array");
        Entry entry = describe_dataset(file_, path, object);
        entry.owner = group.path;
        contents_.entries[path] = entry;
        add_attributes(object, path);
      });
    }
    add_attributes(handle, group.path);
  }

  void add_attributes(hid_t object, const std::string& owner) {
    std::vector<std::string> names;
    hdf5_check(H5Aiterate2(object, H5_INDEX_NAME, H5_ITER_NATIVE, nullptr, keep_name<H5A_info_t>, &names));
    for (const std::string& name : names) {
      Entry entry;
      try {
        entry = describe_attribute(file_, owner, object, name);
      } catch (const InputError& error) {
        entry = Entry::unreadable(error.what());
      }
      entry.owner = owner;
      contents_.add_attribute(joined(owner, name), entry);
    }
  }

  std::shared_ptr<const File> file_;
  std::deque<Group> waiting_;
  Contents contents_;
};

}  // namespace

bool is_hdf5(const std::filesystem::path& path) {
  const auto lock = enter_hdf5();
  return H5Fis_hdf5(path.c_str()) > 0;
}

Contents list_hdf5(const std::filesystem::path& path) {
  const auto lock = enter_hdf5();
  return Lister(path).list();
}

}  // namespace losscheck
