#pragma once

#include <hdf5.h>

#include <mutex>

#include "cases/errors.h"

namespace losscheck {

/// Throws the innermost message of HDF5's error stack if `result` is negative.
template <typename Result>
Result hdf5_check(Result result) {
  if (result >= 0) return result;
  std::string reason = "unknown error";
  const auto keep = [](unsigned /*depth*/, const H5E_error2_t* error, void* text) {
    if (error->desc != nullptr) *static_cast<std::string*>(text) = error->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_DOWNWARD, keep, &reason);
  const bool is_too_new = reason.find("version") != std::string::npos;
  if (!is_too_new) refuse("HDF5: ", reason);
  refuse("HDF5: ", reason, ". Unless it is damaged, its format is newer than this program's HDF5 ", H5_VERS_MAJOR, ".",
         H5_VERS_MINOR, "; save it without libver=\"latest\", or as .npz");
}

/// Owns any HDF5 identifier.
class Hdf5Handle {
 public:
  explicit Hdf5Handle(hid_t id) : id_(hdf5_check(id)) {}
  Hdf5Handle(const Hdf5Handle&) = delete;
  Hdf5Handle& operator=(const Hdf5Handle&) = delete;
  ~Hdf5Handle() { H5Idec_ref(id_); }
  operator hid_t() const { return id_; }

 private:
  hid_t id_;
};

/// HDF5 is not thread-safe, prints its errors unless told not to, and would load any filter plug-in that a file names.
[[nodiscard]] inline std::unique_lock<std::recursive_mutex> enter_hdf5() {
  static std::recursive_mutex mutex;
  std::unique_lock lock(mutex);
  H5dont_atexit();
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  H5PLset_loading_state(0);
  return lock;
}

}  // namespace losscheck
