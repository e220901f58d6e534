#include <algorithm>

#include "cases/files/document.h"
#include "cases/files/hdf5_handle.h"

namespace losscheck {
namespace {

void write_attribute(hid_t object, const std::string& name, const Scalar& value) {
  const auto write = [&](hid_t type, const void* from) {
    const Hdf5Handle space(H5Screate(H5S_SCALAR));
    hdf5_check(
        H5Awrite(Hdf5Handle(H5Acreate2(object, name.c_str(), type, space, H5P_DEFAULT, H5P_DEFAULT)), type, from));
  };
  if (const auto* whole = std::get_if<Index>(&value)) return write(H5T_NATIVE_INT64, whole);
  if (const auto* real = std::get_if<double>(&value)) return write(H5T_NATIVE_DOUBLE, real);
  const Hdf5Handle type(H5Tcopy(H5T_C_S1));
  hdf5_check(H5Tset_size(type, H5T_VARIABLE));
  hdf5_check(H5Tset_cset(type, H5T_CSET_UTF8));
  const char* characters = std::get<std::string>(value).c_str();
  write(type, static_cast<const void*>(&characters));
}

void write_array(hid_t group, const std::string& name, const Tensor& given) {
  constexpr Index smallest_compressed = 512;
  constexpr hsize_t chunk_elements = 1 << 17;
  const Tensor tensor = is_integer(given.dtype()) ? given : given.as(working_dtype(given.dtype()));
  const std::map<Dtype, hid_t> types{{Dtype::float32, H5T_NATIVE_FLOAT},
                                     {Dtype::float64, H5T_NATIVE_DOUBLE},
                                     {Dtype::int32, H5T_NATIVE_INT32},
                                     {Dtype::int64, H5T_NATIVE_INT64}};
  const hid_t type = types.at(tensor.dtype());
  const std::vector<hsize_t> shape(tensor.shape().begin(), tensor.shape().end());
  const auto rank = static_cast<int>(shape.size());

  const Hdf5Handle creation(H5Pcreate(H5P_DATASET_CREATE));
  hdf5_check(H5Pset_obj_track_times(creation, false));
  if (tensor.size() >= smallest_compressed) {
    std::vector<hsize_t> chunk = shape;
    hsize_t room = chunk_elements;
    for (auto size = chunk.rbegin(); size != chunk.rend(); ++size) {
      *size = std::min(*size, room);
      room /= *size;
    }
    hdf5_check(H5Pset_chunk(creation, rank, chunk.data()));
    hdf5_check(H5Pset_shuffle(creation));
    hdf5_check(H5Pset_deflate(creation, 1));
  }
  const Hdf5Handle space(rank == 0 ? H5Screate(H5S_SCALAR) : H5Screate_simple(rank, shape.data(), nullptr));
  const Hdf5Handle dataset(H5Dcreate2(group, name.c_str(), type, space, H5P_DEFAULT, creation, H5P_DEFAULT));
  if (tensor.size() > 0) hdf5_check(H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, tensor.data()));
}

void write_group(hid_t group, const Document& document) {
  for (const auto& [name, value] : document.attributes) write_attribute(group, name, value);
  for (const auto& [name, tensor] : document.arrays) write_array(group, name, tensor);
  for (const auto& [name, child] : document.groups) {
    write_group(Hdf5Handle(H5Gcreate2(group, name.c_str(), H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT)), child);
  }
}

}  // namespace

// Built in memory, since HDF5 does not recover from a full disk.
std::string to_hdf5(const Document& document) {
  const auto lock = enter_hdf5();
  const Hdf5Handle access(H5Pcreate(H5P_FILE_ACCESS));
  hdf5_check(H5Pset_fapl_core(access, (1 << 16) + document.byte_count() / 16, false));
  const Hdf5Handle file(H5Fcreate("/dev/null/in-memory", H5F_ACC_TRUNC, H5P_DEFAULT, access));
  write_group(file, document);
  hdf5_check(H5Fflush(file, H5F_SCOPE_GLOBAL));
  std::string image(hdf5_check(H5Fget_file_image(file, nullptr, 0)), '\0');
  hdf5_check(H5Fget_file_image(file, image.data(), image.size()));
  return image;
}

}  // namespace losscheck
