#include <catch.h>

#include "cases/errors.h"
#include "harness/workers/process.h"

namespace losscheck {
namespace {

std::string ending_of(const std::string& script) {
  constexpr double patience = 20;
  Process process({"sh", "-c", script});
  try {
    return process.link.receive(patience);
  } catch (Link::Failure failure) {
    CHECK(failure == Link::Failure::closed);
  }
  process.end();
  return process.ending_id();
}

}  // namespace

TEST_CASE("a worker's ending has a stable id, whatever its children do") {
  CHECK(ending_of("sleep 100 & exit 3") == "exit 3");
  CHECK(ending_of("ulimit -c 0; setsid sleep 100 & kill -SEGV $$") == "SIGSEGV");
  CHECK_THROWS_AS(Process({"/no/such/program"}), CannotTest);
}

}  // namespace losscheck
