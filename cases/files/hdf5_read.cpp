#include <array>
#include <optional>

#include "cases/files/formats.h"
#include "cases/files/hdf5_handle.h"

namespace losscheck {
namespace {

constexpr int most_objects = 10000;
constexpr int deepest_group = 4;

/// An attribute, or a small dataset, that holds one value. `read(type, to)` converts it to that memory type.
std::optional<Scalar> read_scalar(hid_t type, const std::function<herr_t(hid_t, void*)>& read) {
  constexpr std::size_t longest_text = 1 << 16;
  const H5T_class_t kind = H5Tget_class(type);
  if (kind == H5T_INTEGER || kind == H5T_ENUM) {  // h5py saves a boolean as an enum.
    Index whole = 0;
    hdf5_check(read(H5T_NATIVE_INT64, &whole));
    return whole;
  }
  if (kind == H5T_FLOAT) {
    double real = 0;
    hdf5_check(read(H5T_NATIVE_DOUBLE, &real));
    return real;
  }
  if (kind != H5T_STRING || H5Tget_size(type) > longest_text) return std::nullopt;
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

void read_attributes(hid_t object, Document& document) {
  std::vector<std::string> names;
  const auto keep = [](hid_t /*object*/, const char* name, const H5A_info_t* /*info*/, void* list) {
    static_cast<std::vector<std::string>*>(list)->emplace_back(name);
    return 0;
  };
  hdf5_check(H5Aiterate2(object, H5_INDEX_NAME, H5_ITER_NATIVE, nullptr, keep, &names));
  for (const std::string& name : names) {
    const Hdf5Handle attribute(H5Aopen(object, name.c_str(), H5P_DEFAULT));
    const Hdf5Handle type(H5Aget_type(attribute));
    const hssize_t count = H5Sget_simple_extent_npoints(Hdf5Handle(H5Aget_space(attribute)));
    const auto read = [&](hid_t as, void* to) { return H5Aread(attribute, as, to); };
    // A value that cannot be read is kept as words, so that an option in this form is refused, not ignored.
    document.attributes[name] = (count == 1 ? read_scalar(type, read) : std::nullopt).value_or("not a single value");
  }
}

Dtype dtype_of(hid_t type) {
  if (H5Tget_class(type) != H5T_FLOAT) return Dtype::int64;
  if (H5Tget_size(type) == 2) return H5Tget_ebias(type) == 15 ? Dtype::float16 : Dtype::bfloat16;
  return H5Tget_size(type) == 4 ? Dtype::float32 : Dtype::float64;
}

/// Returns true if the dataset is stored in chunks, which may be compressed.
bool check_storage(hid_t dataset, const Shape& shape, Index element_bytes, SizeGuard guard) {
  const Hdf5Handle creation(H5Dget_create_plist(dataset));
  const H5D_layout_t layout = H5Pget_layout(creation);
  if (layout == H5D_VIRTUAL || H5Pget_external_count(creation) > 0)
    refuse("its data lies in another file, which is not followed");
  for (int i = 0; i < H5Pget_nfilters(creation); ++i) {
    const H5Z_filter_t filter = H5Pget_filter2(creation, i, nullptr, nullptr, nullptr, 0, nullptr, nullptr);
    if (H5Zfilter_avail(filter) <= 0)
      refuse("it is compressed with filter ", filter, ", which is not built in; save it with gzip");
  }
  if (layout != H5D_CHUNKED) return false;
  std::array<hsize_t, H5S_MAX_RANK> chunk{};
  hdf5_check(H5Pget_chunk(creation, H5S_MAX_RANK, chunk.data()));
  guard.admit("its chunk", Shape(chunk.begin(), chunk.begin() + std::ssize(shape)), element_bytes, true);
  return true;
}

void read_dataset(hid_t dataset, const std::string& name, SizeGuard& guard, Document& document) {
  const Hdf5Handle space(H5Dget_space(dataset));
  const Hdf5Handle type(H5Dget_type(dataset));
  if (H5Sget_simple_extent_type(space) == H5S_NULL) return;
  std::array<hsize_t, H5S_MAX_RANK> sizes{};
  const int rank = hdf5_check(H5Sget_simple_extent_dims(space, sizes.data(), nullptr));
  const Shape shape(sizes.begin(), sizes.begin() + rank);
  const auto element_bytes = static_cast<Index>(H5Tget_size(type));
  guard.admit("it", shape, element_bytes, check_storage(dataset, shape, element_bytes, guard));

  const auto read = [&](hid_t as, void* to) { return H5Dread(dataset, as, H5S_ALL, H5S_ALL, H5P_DEFAULT, to); };
  const H5T_class_t kind = H5Tget_class(type);
  if (kind != H5T_INTEGER && kind != H5T_FLOAT) {
    const std::optional<Scalar> value = element_count(shape) == 1 ? read_scalar(type, read) : std::nullopt;
    if (value) document.attributes[name] = *value;
    return;
  }
  const Dtype dtype = dtype_of(type);
  Tensor tensor(is_integer(dtype) ? dtype : working_dtype(dtype), shape);
  const hid_t as = is_integer(dtype)         ? H5T_NATIVE_INT64
                   : dtype == Dtype::float64 ? H5T_NATIVE_DOUBLE
                                             : H5T_NATIVE_FLOAT;
  if (tensor.size() > 0) hdf5_check(read(as, tensor.data()));
  document.arrays[name] = tensor.as(dtype);
}

Document read_group(hid_t group, int depth, int& objects, SizeGuard& guard) {
  if (depth > deepest_group) refuse("groups are nested more than ", deepest_group, " deep");
  Document document;
  read_attributes(group, document);

  using Links = std::vector<std::pair<std::string, H5L_type_t>>;
  Links links;
  const auto keep = [](hid_t /*group*/, const char* name, const H5L_info_t* info, void* list) {
    static_cast<Links*>(list)->emplace_back(name, info->type);
    return static_cast<Links*>(list)->size() > most_objects ? 1 : 0;
  };
  hdf5_check(H5Literate(group, H5_INDEX_NAME, H5_ITER_NATIVE, nullptr, keep, &links));

  // A soft link may lead through an external one, so those are stopped where they would be followed.
  const Hdf5Handle access(H5Pcreate(H5P_LINK_ACCESS));
  const auto forbid = [](const char*, const char*, const char*, const char*, unsigned*, hid_t, void*) { return -1; };
  hdf5_check(H5Pset_elink_cb(access, forbid, nullptr));
  for (const auto& link : links) {
    const std::string& name = link.first;
    if (++objects > most_objects) refuse("it holds more than ", most_objects, " datasets and groups");
    within(name, [&] {
      if (link.second != H5L_TYPE_HARD && link.second != H5L_TYPE_SOFT)
        refuse("it is an external link, which is not followed");
      const Hdf5Handle object(H5Oopen(group, name.c_str(), access));
      if (H5Iget_type(object) == H5I_GROUP) document.groups[name] = read_group(object, depth + 1, objects, guard);
      if (H5Iget_type(object) == H5I_DATASET) read_dataset(object, name, guard, document);
    });
  }
  return document;
}

}  // namespace

bool is_hdf5(const std::filesystem::path& path) {
  const auto lock = enter_hdf5();
  return H5Fis_hdf5(path.c_str()) > 0;
}

Document read_hdf5(const std::filesystem::path& path, SizeGuard& guard) {
  const auto lock = enter_hdf5();
  const Hdf5Handle file(H5Fopen(path.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT));
  int objects = 0;
  return read_group(file, 0, objects, guard);
}

}  // namespace losscheck
