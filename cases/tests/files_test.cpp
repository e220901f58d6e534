#include <catch.h>
#include <unistd.h>
#include <zip.h>

#include <cmath>
#include <fstream>

#include "cases/errors.h"
#include "cases/files/contents.h"
#include "cases/files/memory.h"
#include "cases/files/problem_file.h"
#include "cases/generate/random.h"
#include "cases/generate/recipe.h"

namespace losscheck {
namespace {

struct Scratch {
  std::filesystem::path folder =
      std::filesystem::temp_directory_path() / ("losscheck-files-" + std::to_string(getpid()));
  Scratch() { require_writable(folder); }
  ~Scratch() { std::filesystem::remove_all(folder); }
};

std::string as_npz(const std::filesystem::path& path, const std::string& npy) {
  zip_t* archive = zip_open(path.c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr);
  zip_set_file_compression(
      archive, zip_file_add(archive, "logits.npy", zip_source_buffer(archive, npy.data(), npy.size(), 0), 0),
      ZIP_CM_STORE, 0);
  zip_close(archive);
  return path;
}

std::string with_length(const std::string& header, std::size_t length_bytes) {
  std::string length(length_bytes, '\0');
  length[0] = static_cast<char>(header.size());
  return length + header;
}

const std::string npy = std::string("\x93NUMPY\x01\0", 8) +
                        with_length("{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }\n", 2) +
                        std::string("\0\1\0\2\0\3\0\4\0\5\xff\xfa", 12);
const std::string safetensors =
    with_length(R"({"__metadata__":{"blank":"-1"},"logits":{"dtype":"BF16","shape":[2],"data_offsets":[0,4]}})", 8) +
    "\x80\x3f\x40\xc0";

Tensor logits_in(const std::filesystem::path& path) {
  const std::shared_ptr<const Contents> contents = read_document(path).contents;
  if (!contents->entries.contains("logits")) refuse("logits is missing");
  SizeGuard guard(contents->file_bytes);
  return contents->entries.at("logits").read_array(guard);
}

std::string mutated(std::string bytes, Random& random) {
  const std::vector<std::string> pieces{"9999999999", "-",  "0",   "(",    ")",    ",",
                                        "'",          "\"", "[",   "{",    "U",    "O",
                                        "V",          "f",  "1e9", "\xff", "null", "18446744073709551615"};
  for (Index changes = random.between(1, 3); changes > 0 && !bytes.empty(); --changes) {
    const auto at = static_cast<std::size_t>(random.between(0, std::ssize(bytes) - 1));
    const std::string piece =
        random.chance(0.7) ? random.pick(pieces) : std::string(1, static_cast<char>(random.between(0, 255)));
    bytes.replace(at, random.chance(0.6) ? piece.size() : random.between(0, 30), piece);
  }
  return bytes;
}

}  // namespace

TEST_CASE("any problem comes back from HDF5 with the same bits and options") {
  const Scratch scratch;
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    const Problem problem = generate(random_recipe(seed), seed, static_cast<Dtype>(seed % 4));
    replace_file(scratch.folder / "problem.h5", to_hdf5(to_document(problem)));
    const Problem read = to_dump(read_document(scratch.folder / "problem.h5")).problem;
    CHECK(fingerprint(read.inputs) == fingerprint(problem.inputs));
    CHECK(to_document(read).attributes == to_document(problem).attributes);
  }
}

TEST_CASE("byte order, Fortran order and bfloat16 are decoded") {
  const Scratch scratch;
  CHECK(logits_in(as_npz(scratch.folder / "a", npy)).values() == std::vector<double>{1, 3, 5, 2, 4, -6});
  replace_file(scratch.folder / "b", safetensors);
  CHECK(logits_in(scratch.folder / "b").values() == std::vector<double>{1, -3});
  CHECK(read_document(scratch.folder / "b").number("blank") == -1);
}

// LOSSCHECK_FUZZ_ROUNDS lengthens it. Under the sanitizers, a bad access or an overflow ends the test.
TEST_CASE("damaged .npy and .safetensors headers are read or refused, never anything else") {
  const Scratch scratch;
  const char* asked = std::getenv("LOSSCHECK_FUZZ_ROUNDS");
  const int rounds = asked == nullptr ? 2000 : std::stoi(asked);
  int refused = 0;
  for (int round = 0; round < rounds; ++round) {
    Random random(round);
    const std::filesystem::path path = scratch.folder / "damaged";
    if (round % 2 == 0)
      as_npz(path, mutated(npy, random));
    else
      replace_file(path, mutated(safetensors, random));
    try {
      const Index bytes = logits_in(path).byte_count();
      REQUIRE(bytes < 10000);
    } catch (const InputError&) {
      ++refused;
    }
  }
  CHECK(refused > rounds / 2);
  CHECK(refused < rounds);
}

TEST_CASE("of two files, each takes the names that it holds") {
  const Document plain{{}, {{"grad", Tensor()}}, {}};
  const Document renamed{{}, {{"dlogits", Tensor()}}, {}};
  const Attributes settings = parse_settings({"grad=dlogits", "loss=in_neither", "blank=0"});
  CHECK(settings_for(renamed, plain, settings) == settings);
  CHECK(settings_for(plain, renamed, settings) == parse_settings({"loss=in_neither", "blank=0"}));
}

TEST_CASE("a near miss is a slip of the hand, not another word") {
  const std::vector<std::string> known{"zero_infinity", "grad_lm", "grad", "dtype", "hat", "blank"};
  for (const char* name : {"zero_infinty", "ZeroInfinity", "zero-infinity", "zreo_infinty"})
    CHECK(near_miss(name, known) == "zero_infinity");
  CHECK(near_miss("lm.grad", known) == "grad_lm");
  CHECK(near_miss("blnak", known) == "blank");
  for (const char* name : {"grad", "grid", "type", "hot", "y_hat", "rank", ""}) CHECK_FALSE(near_miss(name, known));
}

TEST_CASE("the memory limit is the least of a cgroup's and its ancestors'") {
  const Scratch scratch;
  const auto write = [&](const std::filesystem::path& path, const std::string& text) {
    require_writable(scratch.folder / path.parent_path());
    replace_file(scratch.folder / path, text);
  };
  CHECK(cgroup_memory_limit(scratch.folder) == HUGE_VAL);

  SECTION("version 2, under Slurm") {
    write("proc/self/mountinfo", "30 24 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw\n");
    write("proc/self/cgroup", "0::/slurm/job_7/step_0\n");
    write("sys/fs/cgroup/slurm/job_7/step_0/memory.max", "max\n");
    write("sys/fs/cgroup/slurm/job_8/memory.max", "1000\n");
    CHECK(cgroup_memory_limit(scratch.folder) == HUGE_VAL);
    write("sys/fs/cgroup/slurm/memory.max", "9000\n");
    write("sys/fs/cgroup/slurm/job_7/memory.max", "4000\n");
    CHECK(cgroup_memory_limit(scratch.folder) == 4000);
  }
  SECTION("version 1, in a container that sees only its own subtree") {
    write("proc/self/mountinfo",
          "37 36 0:33 /docker/a /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu\n"
          "40 36 0:36 /docker/a /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n");
    write("proc/self/cgroup", "5:cpu:/docker/a/other\n4:memory:/docker/a/job\n0::/\n");
    write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9000\n");
    CHECK(cgroup_memory_limit(scratch.folder) == 9000);
    write("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "3000\n");
    CHECK(cgroup_memory_limit(scratch.folder) == 3000);
  }
}

TEST_CASE("a new file never replaces an earlier one, and leaves no draft behind") {
  const Scratch scratch;
  CHECK(create_file(scratch.folder / "report.h5", "first").filename() == "report.h5");
  CHECK(create_file(scratch.folder / "report.h5", "second!").filename() == "report-2.h5");
  CHECK(std::filesystem::file_size(scratch.folder / "report.h5") == 5);
  CHECK(std::distance(std::filesystem::directory_iterator(scratch.folder), {}) == 2);
}

}  // namespace losscheck
