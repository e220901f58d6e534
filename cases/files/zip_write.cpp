#include <zip.h>

#include <memory>

#include "cases/files/document.h"

namespace losscheck {

std::string to_zip(const std::map<std::string, std::string>& files) {
  const std::unique_ptr<zip_source_t, void (*)(zip_source_t*)> memory(zip_source_buffer_create(nullptr, 0, 0, nullptr),
                                                                      zip_source_free);
  zip_t* archive = zip_open_from_source(memory.get(), ZIP_TRUNCATE, nullptr);
  if (archive == nullptr) throw std::bad_alloc();
  zip_source_keep(memory.get());  // Or closing the archive would free it.
  for (const auto& [name, text] : files) {
    const zip_int64_t index =
        zip_file_add(archive, name.c_str(), zip_source_buffer(archive, text.data(), text.size(), 0), 0);
    zip_set_file_compression(archive, index, ZIP_CM_STORE, 0);
  }
  zip_stat_t written;
  if (zip_close(archive) != 0 || zip_source_stat(memory.get(), &written) != 0 || zip_source_open(memory.get()) != 0)
    throw std::bad_alloc();
  std::string bytes(written.size, '\0');
  zip_source_read(memory.get(), bytes.data(), bytes.size());
  zip_source_close(memory.get());
  return bytes;
}

}  // namespace losscheck
