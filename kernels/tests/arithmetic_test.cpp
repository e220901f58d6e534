#include "kernels/device/extended.h"

#include <catch.h>

#include <random>

namespace losscheck::kernels::on_emulator {
namespace {

template <typename Real>
long double log_of(Extended<Real> value) {
  return std::log(static_cast<long double>(value.mantissa)) + value.exponent * std::log(4.0L);
}

/// The largest of `error(x)`, in units of epsilon, for x spread over [low, high].
template <typename Real, typename Error>
double worst(double low, double high, const Error& error) {
  std::mt19937 random(1);
  std::uniform_real_distribution<double> spread(low, high);
  long double largest = 0;
  for (int i = 0; i < 20000; ++i) largest = std::max(largest, std::abs(error(static_cast<Real>(spread(random)))));
  return static_cast<double>(largest / std::numeric_limits<Real>::epsilon());
}

}  // namespace

TEMPLATE_TEST_CASE("exp and log are right to about an ulp", "", float, double) {
  using Real = TestType;
  // x itself comes rounded by up to |x| / 2 epsilon, and plain_exp may add a third of that.
  CHECK(worst<Real>(-80, 2, [](Real x) {
          return (plain_exp(x) / std::exp(static_cast<long double>(x)) - 1) / (1 + std::abs(x) / 6);
        }) < 1);
  CHECK(worst<Real>(-500, 500, [](Real x) { return log_of(extended_exp(TwoFloat<Real>{x, 0})) - x; }) < 1.5);
  CHECK(worst<Real>(1, 2, [](Real x) {
          const TwoFloat<Real> log = extended_log(Extended<Real>{x, -100});
          return static_cast<long double>(log.high) + log.low - log_of(Extended<Real>{x, -100});
        }) < 0.5);
  CHECK(plain_exp(Real{0}) == 1);
  CHECK(plain_exp(-Format<Real>::infinity) == 0);
  CHECK(std::isnan(plain_exp(canonical_nan<Real>())));
}

TEST_CASE("a float weight keeps its relative precision down to exp(-1e7)") {
  CHECK(worst<float>(-1.1e7, 0, [](float x) {
          return log_of(extended_exp(TwoFloat<float>{x, 0.25F})) - x - 0.25L;
        }) < 2);
}

TEMPLATE_TEST_CASE("the lowest finite score comes back finite", "", float, double) {
  using Real = TestType;
  const Real lowest = -Format<Real>::largest;
  CHECK(std::abs(extended_log(extended_exp(TwoFloat<Real>{lowest, 0})).high / lowest - 1) <=
        std::numeric_limits<Real>::epsilon());
  CHECK(extended_exp(TwoFloat<Real>{-Format<Real>::infinity, 0}).is_zero());
}

TEMPLATE_TEST_CASE("zero is neutral in sums and absorbs in products", "", float, double) {
  using Number = Extended<TestType>;
  const Number tiny{1.5, -1e6};
  CHECK((Number::zero() + Number::zero()).is_zero());
  CHECK((Number::zero() * tiny).is_zero());
  CHECK(log_of(tiny + Number::zero()) == log_of(tiny));
  CHECK(to_plain(Number{1.5, 0.5} + Number{1, -1}) == 3.25);
  CHECK(to_plain(Number::one() + tiny) == 1);
}

TEST_CASE("outputs have one NaN and one zero") {
  CHECK(bit_cast<std::uint32_t>(to_output<float>(-std::nanf("5"))) == 0x7fffffffU);
  CHECK(bit_cast<std::uint16_t>(to_output<Half>(-std::nanf(""))) == 0x7fffU);
  CHECK(bit_cast<std::uint32_t>(to_output<float>(-0.0F)) == 0);
  CHECK(bit_cast<std::uint16_t>(to_output<Half>(-1e-20F)) == 0);
  CHECK(bit_cast<std::uint16_t>(to_output<Bfloat>(-1e-44F)) == 0);
}

}  // namespace losscheck::kernels::on_emulator
