#pragma once

#include <filesystem>

namespace losscheck {

/// The memory that this process may use, in bytes: the least of the machine's, its cgroups' and its own limit.
[[nodiscard]] double usable_memory();

/// The least memory limit of this process's cgroups (v1 and v2) and of their ancestors, or infinity.
/// `root` is the folder that holds proc/ and the cgroup mounts.
[[nodiscard]] double cgroup_memory_limit(const std::filesystem::path& root);

}  // namespace losscheck
