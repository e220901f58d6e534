#include "cases/files/memory.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <iterator>
#include <optional>
#include <sstream>
#include <vector>

namespace losscheck {
namespace {

namespace fs = std::filesystem;

bool lists_memory(const std::string& names) { return ("," + names + ",").find(",memory,") != std::string::npos; }

/// From lines of the form ID:CONTROLLERS:PATH. Version 2 has no controllers there.
std::optional<fs::path> own_cgroup(const fs::path& root, bool is_v2) {
  std::ifstream file(root / "proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string path;
  while (std::getline(file, id, ':') && std::getline(file, controllers, ':') && std::getline(file, path)) {
    if (is_v2 ? controllers.empty() : lists_memory(controllers)) return path;
  }
  return std::nullopt;
}

/// Where there is no limit, the file is absent or says "max".
double limit_in(const fs::path& file) {
  double bytes = 0;
  return std::ifstream(file) >> bytes ? bytes : HUGE_VAL;
}

double least_on_the_way(fs::path folder, const fs::path& way, const char* file) {
  double least = limit_in(folder / file);
  for (const fs::path& step : way) {
    if (step == "..") break;  // The cgroup lies outside what is mounted.
    folder /= step;
    least = std::min(least, limit_in(folder / file));
  }
  return least;
}

}  // namespace

double cgroup_memory_limit(const fs::path& root) {
  double least = HUGE_VAL;
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    // ID PARENT DEVICE TOP MOUNT_POINT ... - TYPE SOURCE OPTIONS. In a container, TOP may be the container's cgroup.
    constexpr std::size_t fewest_fields = 10;
    std::istringstream words(line);
    const std::vector<std::string> fields{std::istream_iterator<std::string>(words), {}};
    if (fields.size() < fewest_fields) continue;
    const fs::path top = fields[3];
    const fs::path mount_point = fields[4];
    const std::string& type = fields[fields.size() - 3];
    const bool is_v2 = type == "cgroup2";
    if (!is_v2 && !(type == "cgroup" && lists_memory(fields.back()))) continue;
    const fs::path way = own_cgroup(root, is_v2).value_or(top).lexically_relative(top);
    const char* file = is_v2 ? "memory.max" : "memory.limit_in_bytes";
    least = std::min(least, least_on_the_way(root / mount_point.relative_path(), way, file));
  }
  return least;
}

double usable_memory() {
  static const double of_cgroups = cgroup_memory_limit("/");
  const double of_machine = static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  rlimit address_space{};
  getrlimit(RLIMIT_AS, &address_space);
  return std::min({of_machine, of_cgroups, static_cast<double>(address_space.rlim_cur)});
}

}  // namespace losscheck
