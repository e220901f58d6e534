// The C API itself, against answers worked out on paper. `verify` tests the losses at large.
// These run on the emulator, or on the first GPU if LOSSCHECK_TEST_GPU is set.
#include <catch.h>

#include <cfloat>
#include <cmath>
#include <numbers>

#include "kernels/runtime/device.h"

namespace losscheck::kernels {
namespace {

using Catch::Matchers::WithinAbs;
using Catch::Matchers::WithinRel;
const double ln3 = std::log(3.0);

/// Two sequences of two frames with the target [1], on three equal logits.
class Fixture {
 public:
  explicit Fixture(losscheck_op op = LOSSCHECK_CTC) {
    problem.op = op;
    problem.batch = problem.frames = 2;
    problem.symbols = 1;
    problem.classes = 3;
    problem.logits = {upload(std::vector<float>(op == LOSSCHECK_CTC ? 12 : 24)), LOSSCHECK_FLOAT32, nullptr};
    problem.targets = integers({1, 1});
    problem.input_lengths = integers({2, 2});
    problem.target_lengths = integers({1, 1});
  }

  template <typename Element>
  Element* upload(const std::vector<Element>& values) {
    void* memory = owned_.emplace_back(device->allocate(values.size() * sizeof(Element))).get();
    device->copy(memory, values.data(), values.size() * sizeof(Element), nullptr);
    device->synchronize(nullptr);
    return static_cast<Element*>(memory);
  }
  template <typename Element>
  std::vector<Element> download(const Element* memory, std::size_t count) const {
    std::vector<Element> values(count);
    device->copy(values.data(), memory, count * sizeof(Element), nullptr);
    device->synchronize(nullptr);
    return values;
  }
  losscheck_array integers(const std::vector<std::int64_t>& values) {
    return {upload(values), LOSSCHECK_INT64, nullptr};
  }

  losscheck_result forward() {
    const losscheck_result sized = api.workspace_size(&problem, &workspace.bytes);
    if (sized.code != LOSSCHECK_OK) return sized;
    workspace.data = upload(std::vector<char>(workspace.bytes + 1, -1)) + 1;  // Any alignment will do.
    return api.forward(&problem, loss, status, workspace, nullptr);
  }
  std::vector<float> losses() {
    REQUIRE(forward().code == LOSSCHECK_OK);
    return download(loss, 2);
  }
  std::vector<float> gradient(std::size_t count, losscheck_array grad_loss = {}) {
    float* grad = upload(std::vector<float>(count, 7));
    REQUIRE(api.backward(&problem, grad_loss, {grad, LOSSCHECK_FLOAT32, nullptr}, {}, workspace, nullptr).code ==
            LOSSCHECK_OK);
    return download(grad, count);
  }

 private:
  std::vector<DeviceMemory> owned_;

 public:
  std::shared_ptr<const Device> device = std::getenv("LOSSCHECK_TEST_GPU") != nullptr ? open_gpu(0) : open_emulator();
  const Api& api = device->api();
  losscheck_problem problem{};
  losscheck_workspace workspace{};
  float* loss = upload(std::vector<float>(2, 7));
  std::int32_t* status = upload(std::vector<std::int32_t>(2, 7));
};

std::string refused_argument(losscheck_result result) {
  return result.code == LOSSCHECK_BAD_ARGUMENT ? result.argument : "nothing";
}

}  // namespace

TEST_CASE("CTC on equal logits counts its three paths") {
  Fixture ctc;
  for (const float loss : ctc.losses()) CHECK_THAT(loss, WithinAbs(ln3, 3e-7));
  const std::vector<float> gradient = ctc.gradient(12);
  for (std::size_t i = 0; i < gradient.size(); ++i)
    CHECK_THAT(gradient[i], WithinAbs((std::array{0.0, -1.0 / 3, 1.0 / 3}[i % 3]), 2e-7));
  CHECK(ctc.download(ctc.status, 2) == std::vector{0, 0});
}

TEST_CASE("RNN-T on equal logits counts its two paths") {
  Fixture rnnt(LOSSCHECK_RNNT);
  CHECK_THAT(rnnt.losses()[1], WithinAbs(3 * ln3 - std::numbers::ln2, 5e-7));
  float* occupancy = rnnt.upload(std::vector<float>(8, 7));
  REQUIRE(rnnt.api.read_stage(&rnnt.problem, LOSSCHECK_BLANK_OCCUPANCY, occupancy, rnnt.workspace, nullptr).code ==
          LOSSCHECK_OK);
  CHECK(rnnt.download(occupancy, 4) == std::vector{0.5F, 0.5F, 0.0F, 1.0F});
}

TEST_CASE("backward can be repeated, with a broadcast grad_loss") {
  Fixture ctc;
  ctc.losses();
  const std::vector<float> plain = ctc.gradient(12);
  const std::int64_t broadcast = 0;
  const std::vector<float> doubled = ctc.gradient(12, {ctc.upload(std::vector{2.0F}), LOSSCHECK_FLOAT32, &broadcast});
  for (std::size_t i = 0; i < plain.size(); ++i) CHECK(doubled[i] == 2 * plain[i]);
}

TEST_CASE("loss_only gives the same bits from a smaller workspace, and no gradient") {
  Fixture full(GENERATE(LOSSCHECK_CTC, LOSSCHECK_RNNT));
  Fixture lean(full.problem.op);
  lean.problem.loss_only = 1;
  CHECK(lean.losses() == full.losses());
  CHECK(lean.workspace.bytes < full.workspace.bytes);
  CHECK(refused_argument(lean.api.backward(&lean.problem, {}, lean.problem.logits, {}, lean.workspace, nullptr)) ==
        "loss_only");
}

TEST_CASE("a bad label or length flags its own sequence and spares the other") {
  Fixture ctc;
  const std::int64_t past_int32 = (std::int64_t{1} << 32) + 1;
  const auto [field, value, bit] = GENERATE_COPY(table<losscheck_array losscheck_problem::*, std::int64_t, int>({
      {&losscheck_problem::targets, 3, LOSSCHECK_BAD_TARGET},
      {&losscheck_problem::targets, 0, LOSSCHECK_BAD_TARGET},
      {&losscheck_problem::targets, past_int32, LOSSCHECK_BAD_TARGET},
      {&losscheck_problem::input_lengths, past_int32, LOSSCHECK_BAD_INPUT_LENGTH},
      {&losscheck_problem::target_lengths, -1, LOSSCHECK_BAD_TARGET_LENGTH},
  }));
  ctc.problem.*field = ctc.integers({value, field == &losscheck_problem::input_lengths ? 2 : 1});
  const std::vector<float> losses = ctc.losses();
  CHECK(std::isnan(losses[0]));
  CHECK_THAT(losses[1], WithinAbs(ln3, 3e-7));
  CHECK(ctc.download(ctc.status, 2) == std::vector<int>{bit, 0});
  const std::vector<float> gradient = ctc.gradient(12);
  CHECK(std::count(gradient.begin(), gradient.begin() + 6, 0.0F) == 6);
}

TEST_CASE("NaN or +inf in a class that no path uses still makes the loss and gradient NaN") {
  Fixture ctc;
  ctc.problem.log_scores = GENERATE(0, 1);
  std::vector<float> logits(12);
  logits[5] = GENERATE(NAN, INFINITY);
  ctc.problem.logits.data = ctc.upload(logits);
  const std::vector<float> losses = ctc.losses();
  const std::vector<float> gradient = ctc.gradient(12);
  CHECK((std::isnan(losses[0]) && std::isfinite(losses[1])));
  for (std::size_t i = 0; i < gradient.size(); ++i) CHECK(std::isnan(gradient[i]) == (i < 6));
}

TEST_CASE("a needed class that is masked gives the right loss and a finite gradient, down to -FLT_MAX") {
  Fixture ctc;
  const float mask = GENERATE(-1e4F, -1e9F, -1e30F, -FLT_MAX);
  std::vector<float> logits(12);
  for (std::size_t i = 1; i < logits.size(); i += 3) logits[i] = mask;
  ctc.problem.logits.data = ctc.upload(logits);
  CHECK_THAT(ctc.losses()[0], WithinRel(static_cast<float>(std::numbers::ln2 - mask), 3e-7F));
  for (const float value : ctc.gradient(12)) CHECK(std::abs(value) <= 1);
}

TEST_CASE("what the host can see to be wrong is refused by name, before anything is queued") {
  Fixture ctc;
  std::vector<std::int64_t> on_host{1, 1};
  std::string expected;
  SECTION("targets on the host") {
    ctc.problem.targets.data = on_host.data();
    expected = "targets";
  }
  SECTION("null logits") {
    ctc.problem.logits.data = nullptr;
    expected = "logits";
  }
  SECTION("real lengths") {
    ctc.problem.input_lengths.dtype = LOSSCHECK_FLOAT64;
    expected = "input_lengths";
  }
  SECTION("a blank past the classes") {
    ctc.problem.blank = 3;
    expected = "blank";
  }
  SECTION("an option of another op") {
    ctc.problem.fastemit_lambda = 0.1;
    expected = "fastemit_lambda";
  }
  SECTION("sizes whose product overflows") {
    ctc.problem.op = LOSSCHECK_RNNT;
    ctc.problem.batch = ctc.problem.frames = ctc.problem.symbols = 1'000'000'000;
    expected = "problem";
  }
  CHECK(refused_argument(ctc.forward()) == expected);
  CHECK(ctc.download(ctc.status, 2) == std::vector{7, 7});
}

TEST_CASE("a sequence may start past element 2^31") {
  Fixture far(GENERATE(LOSSCHECK_CTC, LOSSCHECK_RNNT));
  const float expected = far.losses()[1];
  constexpr std::int64_t distance = (std::int64_t{1} << 31) + 64;
  constexpr std::size_t sequence_bytes = 12 * sizeof(std::uint16_t);
  const DeviceMemory memory = far.device->allocate(2 * distance + sequence_bytes);
  far.device->fill(memory.get(), 0xff, sequence_bytes, nullptr);
  far.device->fill(memory.get() + 2 * distance, 0, sequence_bytes, nullptr);
  const auto strides = far.problem.op == LOSSCHECK_CTC ? std::vector<std::int64_t>{distance, 3, 1}
                                                       : std::vector<std::int64_t>{distance, 6, 3, 1};
  far.problem.logits = {memory.get(), LOSSCHECK_FLOAT16, strides.data()};
  CHECK(far.losses()[1] == expected);
  REQUIRE(far.api.backward(&far.problem, {}, far.problem.logits, {}, far.workspace, nullptr).code == LOSSCHECK_OK);
  constexpr std::uint16_t one_third = 0x3555;
  CHECK(far.download(reinterpret_cast<const std::uint16_t*>(memory.get()) + distance, 3)[2] == one_third);
}

TEST_CASE("a workspace that is too small is refused") {
  Fixture ctc;
  ctc.losses();
  --ctc.workspace.bytes;
  CHECK(refused_argument(ctc.api.forward(&ctc.problem, ctc.loss, nullptr, ctc.workspace, nullptr)) == "workspace");
}

}  // namespace losscheck::kernels
