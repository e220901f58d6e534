#pragma once

#include "cases/files/memory.h"
#include "reports/finding.h"

namespace losscheck {

/// This build and this machine. Reports end up in public issues, so it holds no host name, no user name, no path,
/// and only a fixed list of variables.
[[nodiscard]] const Environment& host_environment();
/// The same, with a candidate's entries added.
[[nodiscard]] Environment environment_with(Environment entries);

}  // namespace losscheck
