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

/// The same logits, where class 2 is the blank, class 1 a big blank of two frames, and the target is [0].
class MultiBlankFixture : public Fixture {
 public:
  MultiBlankFixture() : Fixture(LOSSCHECK_RNNT_MULTI_BLANK) {
    problem.blank = 2;
    problem.duration_count = 1;
    problem.durations = integers({2});
    problem.targets = integers({0, 0});
  }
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

TEST_CASE("the multi-blank loss counts RNN-T's two paths, and one that ends in the big blank") {
  MultiBlankFixture multi;
  multi.problem.loss_only = GENERATE(0, 1);
  CHECK_THAT(multi.losses()[1], WithinAbs(-std::log(2.0 / 27 + 1.0 / 9), 5e-7));
  multi.problem.durations = multi.integers({std::int64_t{1} << 40});
  CHECK_THAT(multi.losses()[1], WithinAbs(-std::log(2.0 / 27), 5e-7));
}

TEST_CASE("the multi-blank gradient may overwrite its logits") {
  MultiBlankFixture multi;
  multi.losses();
  REQUIRE(multi.api.backward(&multi.problem, {}, multi.problem.logits, {}, multi.workspace, nullptr).code ==
          LOSSCHECK_OK);
  // Node (0, 1) is left by the big blank with occupancy 3/5, and by the ordinary one with 1/5.
  const std::vector<float> row = multi.download(static_cast<const float*>(multi.problem.logits.data) + 3, 3);
  const std::array used{0.0, 0.6, 0.2};
  for (std::size_t v = 0; v < row.size(); ++v) CHECK_THAT(row[v], WithinAbs(0.8 / 3 - used[v], 2e-7));
}

TEST_CASE("a deep multi-blank sequence keeps its blanks apart") {
  MultiBlankFixture multi;
  constexpr float mask = -1e12F;
  std::vector<float> logits(24);
  for (std::size_t i = 0; i < logits.size(); i += 3) logits[i] = mask;
  multi.problem.logits.data = multi.upload(logits);
  CHECK_THAT(multi.losses()[0], WithinRel(-mask, 3e-7F));
  // Each blank has probability 1/2. Node (0, 1) is left by the big one with occupancy 1/2, and by the other with 1/4.
  const std::vector<float> gradient = multi.gradient(24);
  CHECK_THAT(gradient[4], WithinAbs(0.75 / 2 - 0.5, 2e-7));
  CHECK_THAT(gradient[5], WithinAbs(0.75 / 2 - 0.25, 2e-7));
}

TEST_CASE("a label that is a big blank flags its sequence, and a duration below 1 flags them all") {
  MultiBlankFixture multi;
  std::vector<int> expected;
  SECTION("label") {
    multi.problem.targets = multi.integers({1, 0});
    expected = {LOSSCHECK_BAD_TARGET, 0};
  }
  SECTION("duration") {
    multi.problem.durations = multi.integers({GENERATE(0, -1, -2'000'000'000)});
    expected = {LOSSCHECK_BAD_DURATION, LOSSCHECK_BAD_DURATION};
  }
  const std::vector<float> losses = multi.losses();
  CHECK(multi.download(multi.status, 2) == expected);
  for (std::size_t b = 0; b < losses.size(); ++b) CHECK(std::isnan(losses[b]) == (expected[b] != 0));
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

TEST_CASE("a needed class that is masked gives the right loss, and the right gradient or NaN with a status") {
  Fixture ctc;
  const float mask = GENERATE(-1e4F, -1e7F, -1e9F, -1e12F, -1e17F, -1e20F, -1e30F, -FLT_MAX);
  CAPTURE(mask);
  // Sequence 0 has two paths that count, with the label in either frame. Sequence 1 has no mask.
  std::vector<float> logits(12);
  logits[1] = logits[4] = mask;
  ctc.problem.logits.data = ctc.upload(logits);
  const std::vector<float> losses = ctc.losses();
  CHECK_THAT(losses[0], WithinRel(static_cast<float>(std::numbers::ln2 - mask), 3e-7F));
  CHECK_THAT(losses[1], WithinAbs(ln3, 3e-7));

  const bool resolved = mask > -0x1p58F;
  CHECK(ctc.download(ctc.status, 2) == std::vector<int>{resolved ? 0 : LOSSCHECK_UNRESOLVED, 0});
  const std::vector<float> gradient = ctc.gradient(12);
  for (std::size_t i = 0; i < 6; ++i) {
    if (resolved)
      CHECK_THAT(gradient[i], WithinAbs((std::array{0.0, -0.5, 0.5}[i % 3]), 2e-7));
    else
      CHECK(std::isnan(gradient[i]));
  }
  CHECK_THAT(gradient[7], WithinAbs(-1.0 / 3, 2e-7));

  float* occupancy = ctc.upload(std::vector<float>(4, 7));
  REQUIRE(ctc.api.read_stage(&ctc.problem, LOSSCHECK_SYMBOL_OCCUPANCY, occupancy, ctc.workspace, nullptr).code ==
          LOSSCHECK_OK);
  const float first = ctc.download(occupancy, 1)[0];
  CHECK((resolved ? std::abs(first - 0.5) < 2e-7 : std::isnan(first)));
}

TEST_CASE("a deep sequence keeps its scores, alpha and beta") {
  Fixture deep(GENERATE(LOSSCHECK_CTC, LOSSCHECK_RNNT));
  const bool is_ctc = deep.problem.op == LOSSCHECK_CTC;
  constexpr float mask = -1e9F;
  std::vector<float> logits(is_ctc ? 12 : 24);
  for (std::size_t i = 1; i < logits.size(); i += 3) logits[i] = mask;
  deep.problem.logits.data = deep.upload(logits);
  deep.losses();
  const auto first_of = [&](losscheck_stage stage) {
    float* values = deep.upload(std::vector<float>(12, 7));
    REQUIRE(deep.api.read_stage(&deep.problem, stage, values, deep.workspace, nullptr).code == LOSSCHECK_OK);
    return deep.download(values, 1)[0];
  };
  CHECK_THAT(first_of(LOSSCHECK_BLANK_SCORE), WithinAbs(-std::numbers::ln2, 2e-7));
  CHECK_THAT(first_of(LOSSCHECK_SYMBOL_SCORE), WithinRel(mask, 3e-7F));
  CHECK_THAT(first_of(LOSSCHECK_ALPHA), WithinAbs(is_ctc ? -std::numbers::ln2 : 0, 2e-7));
  CHECK_THAT(first_of(LOSSCHECK_BETA), WithinRel(mask, 3e-7F));
}

TEST_CASE("a loss that overflows is infeasible") {
  Fixture rnnt(LOSSCHECK_RNNT);
  rnnt.problem.zero_infinity = GENERATE(0, 1);
  const float mask = GENERATE(-0.6F * FLT_MAX, -FLT_MAX);
  std::vector<float> logits(24);
  for (std::size_t i = 0; i < logits.size(); i += 3) logits[i] = mask;
  rnnt.problem.logits.data = rnnt.upload(logits);
  CHECK(rnnt.losses()[0] == (rnnt.problem.zero_infinity != 0 ? 0 : INFINITY));
  CHECK(rnnt.gradient(24) == std::vector<float>(24));
}

TEST_CASE("loss_only loses nothing over many masked frames") {
  Fixture masked(GENERATE(LOSSCHECK_CTC, LOSSCHECK_RNNT));
  constexpr std::int64_t frames = 3000;
  constexpr float mask = -1e9F;
  const bool is_ctc = masked.problem.op == LOSSCHECK_CTC;
  std::vector<float> logits(2 * frames * (is_ctc ? 3 : 6));
  for (std::size_t i = 0; i < logits.size(); i += 3) logits[i] = mask;
  masked.problem.frames = frames;
  masked.problem.logits.data = masked.upload(logits);
  masked.problem.input_lengths = masked.integers({frames, frames});
  masked.problem.target_lengths = masked.integers({0, 0});
  const std::vector<float> full = masked.losses();
  masked.problem.loss_only = 1;
  CHECK(masked.losses() == full);
  CHECK_THAT(full[0], WithinRel(static_cast<float>(frames * (std::numbers::ln2 - mask)), 2e-7F));
}

TEST_CASE("log-probabilities give no negative loss by rounding, and other log-scores keep theirs") {
  Fixture confident(GENERATE(LOSSCHECK_CTC, LOSSCHECK_RNNT));
  // The paths of sequence 0 weigh 1 + 3e-7 or more in all, and those of sequence 1 weigh 1.001.
  std::vector<float> scores;
  for (const float excess : {3e-7F, 1e-3F}) {
    const float rest = std::log(excess);
    const std::vector<float> first_label{rest, 0, -99};
    const std::vector<float> only_label{-99, 0, -99};
    const std::vector<float> only_blank{0, -99, -99};
    const auto rows = confident.problem.op == LOSSCHECK_CTC
                          ? std::vector{first_label, only_label}
                          : std::vector{first_label, only_blank, only_label, only_blank};
    for (const std::vector<float>& row : rows) scores.insert(scores.end(), row.begin(), row.end());
  }
  confident.problem.logits.data = confident.upload(scores);
  confident.problem.log_scores = LOSSCHECK_LOG_SCORES;
  const std::vector<float> plain = confident.losses();
  const std::vector<float> gradient = confident.gradient(scores.size());
  REQUIRE(plain[0] < 0);
  CHECK_THAT(plain[1], WithinAbs(-std::log1p(1e-3), 2e-7));

  confident.problem.log_scores = LOSSCHECK_LOG_PROBABILITIES;
  CHECK(confident.losses() == std::vector{0.0F, plain[1]});
  CHECK(confident.gradient(scores.size()) == gradient);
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

TEST_CASE("the gather's gradient drops the rows whose range is bad") {
  // The second frame's ranges are not consecutive, so its second row is a constant NaN and depends on no row of `lm`.
  Fixture gather(LOSSCHECK_RNNT_PRUNED);
  gather.problem.batch = 1;
  gather.problem.symbols = 2;
  gather.problem.classes = 1;
  gather.problem.width = 2;
  const std::int64_t bad_range = GENERATE(0, 2, 3, -1);
  gather.problem.ranges = gather.integers({1, 2, 0, bad_range});
  float* upstream = gather.upload(std::vector<float>{1, 2, 4, NAN});
  float* grad_lm = gather.upload(std::vector<float>(3, 7));
  const auto floats = [](float* data) {
    return losscheck_array{.data = data, .dtype = LOSSCHECK_FLOAT32, .strides = nullptr};
  };
  REQUIRE(gather.api.gather_backward(&gather.problem, {}, floats(upstream), {}, floats(grad_lm), nullptr).code ==
          LOSSCHECK_OK);
  CHECK(gather.download(grad_lm, 3) == std::vector<float>{4, 1, 2});
}

TEST_CASE("a workspace that is too small is refused") {
  Fixture ctc;
  ctc.losses();
  --ctc.workspace.bytes;
  CHECK(refused_argument(ctc.api.forward(&ctc.problem, ctc.loss, nullptr, ctc.workspace, nullptr)) == "workspace");
}

}  // namespace losscheck::kernels
