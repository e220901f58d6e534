#include "cases/generate/far_out.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "cases/generate/factors.h"

namespace losscheck {
namespace {

// Just past a limit, and no multiple of a warp.
constexpr Index past_8_bits = 260;
constexpr Index past_a_block = 1030;
constexpr Index past_two_blocks = 2060;
constexpr Index past_four_blocks = 4100;
constexpr Index past_shared_doubles = 6200;  ///< 48 KiB hold 6,144 doubles, or 4,096 floats three times.
constexpr Index past_shared_floats = 12'300;
constexpr Index past_15_bits = 33'000;
constexpr Index past_16_bits = 66'000;

/// The mass that leaks off the alignment adds up over the steps.
constexpr double vast_margin = 11;

constexpr double dearest_in_two_dtypes = 3e5;
constexpr double dearest_in_quick = 4.5e7;
constexpr double dearest_in_full = 1.6e8;

bool has_classes(const OpSpec& op) { return op.is_loss() || op.input_with(Axis::classes) != nullptr; }

/// Confident logits keep the loss small, and so the budget tight, at any length.
Case confident_case(const OpSpec& op, const std::string& family, const std::string& why) {
  Case entry = bare_case(op, family, why);
  Recipe& recipe = entry.recipe;
  recipe.logits = Logits::peaked;
  recipe.labels = Labels::seams;
  recipe.lengths = Lengths::thresholds;
  recipe.weighted = op.is_loss();
  recipe.weights = Weights::nonzero;
  recipe.sizes.width = 5;
  return entry;
}

Case sized(Case entry, const std::string& word, const Sizes& sizes) {
  entry.name += "/" + word;
  set_sizes(entry.recipe, sizes);
  entry.recipe.salt = seed_of(entry.name);
  return entry;
}

Case with_frames(Case entry, Index frames, Index batch) {
  const bool is_vast = frames >= past_15_bits;
  if (is_vast) entry.recipe.margin = vast_margin;
  const Sizes sizes{.batch = batch, .frames = frames, .symbols = is_vast ? 1 : 2, .classes = 4};
  // Its one symbol comes past the limit.
  if (is_vast) entry.recipe.alignment = Alignment::late;
  return sized(std::move(entry), fmt::format("frames={}", frames), sizes);
}

Case with_symbols(Case entry, Index symbols, Index batch) {
  if (symbols >= past_15_bits) entry.recipe.margin = vast_margin;
  return sized(std::move(entry), fmt::format("symbols={}", symbols),
               {.batch = batch, .frames = 4, .symbols = symbols, .classes = 5});
}

/// About half of each row's mass stays with the many, so that a softmax which drops some of them shows.
Case with_classes(Case entry, Index classes) {
  entry.recipe.labels = Labels::extremes;
  entry.recipe.lengths = Lengths::descending;
  constexpr double nats_per_bit = 0.7;
  entry.recipe.margin = nats_per_bit * static_cast<double>(std::bit_width(static_cast<std::uint64_t>(classes)));
  return sized(std::move(entry), fmt::format("classes={}", classes),
               {.batch = 3, .frames = 3, .symbols = 3, .classes = classes});
}

Case with_batch(Case entry, Index batch) {
  entry.recipe.logits = Logits::random;
  entry.recipe.labels = Labels::random;
  return sized(std::move(entry), fmt::format("batch={}", batch),
               {.batch = batch, .frames = 3, .symbols = 2, .classes = 4});
}

Case with_level(Case entry, const Level& level) {
  level.apply(entry);
  entry.name += "/" + level.word;
  return entry;
}

class FarOut {
 public:
  explicit FarOut(const OpSpec& op)
      : op_(op),
        base_(confident_case(
            op, "far_out", "Past a warp, a block, shared memory, 16 bits and a grid, one axis or product at a time.")) {
  }

  std::vector<Case> run() {
    add_each_axis(in_every_dtype());
    for (const Level& option : option_switches(op_)) add_each_axis(with_level(base_, option));
    add_lengths();
    if (has_classes(op_)) add_classes();
    if (op_.input_with(Axis::width) != nullptr || op_.output_width != nullptr) add_widths();
    if (const ArraySpec* array = op_.input_with(Axis::durations)) add_durations(array->usual_values);
    add_products();
    std::ranges::stable_sort(cases_, {}, &Case::suite);
    return std::move(cases_);
  }

 private:
  void add(Case entry) {
    const double cost = problem_cost(op_.op, entry.recipe.problem_sizes());
    if (cost > dearest_in_full) return;
    if (cost > dearest_in_quick) entry.suite = Suite::full;
    const bool is_cheap = cost <= dearest_in_two_dtypes && entry.recipe.sizes.batch < past_8_bits;
    const bool is_plain = changed_options(entry.recipe.options).size() == op_.required_options.size();
    if (is_cheap && is_plain && entry.dtypes.size() == 1) entry.dtypes.push_back(Dtype::float64);
    cases_.push_back(std::move(entry));
  }

  /// For what takes the emulator far longer than its cost says.
  void add_to_full(Case entry) {
    entry.suite = Suite::full;
    add(std::move(entry));
  }

  [[nodiscard]] Case in_every_dtype() const {
    Case entry = base_;
    entry.dtypes = {Dtype::float32, Dtype::float64, Dtype::float16, Dtype::bfloat16};
    return entry;
  }

  /// A kernel's route for large problems may forget an option, a dtype, or a sequence with no path.
  void add_each_axis(Case entry) {
    constexpr Index batch = 3;
    constexpr double dearest_lattice = 2e6;
    if (op_.is_loss()) entry.recipe.flaw = Flaw::starved;
    add(with_frames(entry, past_a_block, batch));
    const Case tall = with_symbols(entry, past_a_block, batch);
    const bool is_dear = problem_cost(op_.op, tall.recipe.problem_sizes()) > dearest_lattice;
    add(is_dear ? with_symbols(entry, past_8_bits, batch) : tall);
    add(with_batch(entry, past_8_bits));
    if (has_classes(op_)) add(with_classes(entry, past_four_blocks));
  }

  void add_lengths() {
    // These batches have two sequences for each power of two from 32 on, and the longest.
    add(with_frames(base_, past_four_blocks, 17));
    add(with_symbols(base_, 270, 9));
    for (const Index frames : {128, 1024}) add(with_frames(base_, frames, 2));
    for (const Index symbols : {63, 64, 127, 128, 255}) add(with_symbols(base_, symbols, 2));
    // A loop over the nodes that leaves the gradient to autograd takes the square of their number.
    if (op_.is_loss() && op_.lattice.has_row_per_node) {
      add(with_frames(base_, past_15_bits, 1));
      add_to_full(with_frames(base_, past_16_bits, 1));
    } else {
      add(with_frames(base_, past_16_bits, 1));
    }
    // A wrong arc at the block's end carries little weight beside a confident alignment, and float32 could hide it.
    Case exact = base_;
    exact.dtypes.push_back(Dtype::float64);
    add(with_symbols(exact, 1025, 1));
    for (const Index symbols : {past_two_blocks, past_four_blocks}) add(with_symbols(base_, symbols, 1));
    add_to_full(with_symbols(base_, past_16_bits, 1));
    for (const Index batch : {Index{64}, past_two_blocks}) add(with_batch(base_, batch));
    add_to_full(with_batch(base_, past_16_bits));
  }

  void add_classes() {
    for (const Index classes : {Index{64}, Index{128}, Index{129}, Index{512}, Index{1024}, Index{2048}, Index{2049},
                                Index{4096}, past_shared_doubles, past_16_bits})
      add(with_classes(base_, classes));
    if (!op_.is_loss()) return;
    const Case last = with_level(base_, {"blank_last", [](Case& entry) { entry.recipe.options.blank = blank_at_end; }});
    for (const Index classes : {past_a_block, past_16_bits}) add(with_classes(last, classes));
    // Whole tiles of a row are masked, the first one too.
    Case masked = with_level(base_, {"unused_mask", [](Case& entry) { entry.recipe.masks = Masks::unused; }});
    masked.recipe.options.blank = blank_in_middle;
    masked = with_classes(masked, past_shared_floats);
    masked.recipe.labels = Labels::random;
    add(masked);
  }

  void add_widths() {
    for (const Index width : {Index{32}, Index{33}, Index{70}, past_8_bits, past_a_block}) {
      Case entry = base_;
      entry.recipe.sizes.width = width;
      if (op_.output_width != nullptr) entry.recipe.options.range_width = width;
      entry.recipe.lengths = Lengths::ascending;
      // The alignment climbs through whole windows.
      entry.recipe.alignment = Alignment::early;
      const Index symbols = op_.is_loss() ? 2 * width + 5 : width + 20;
      // An op that copies its rows takes a warp for each.
      if (width > past_8_bits && op_.outputs.front().role == Role::copy) entry.suite = Suite::full;
      add(sized(entry, fmt::format("width={}", width), {.batch = 2, .frames = 6, .symbols = symbols, .classes = 4}));
    }
  }

  void add_with_durations(const std::string& word, const std::vector<double>& durations, Index frames) {
    Case entry = base_;
    entry.recipe.logits = Logits::random;
    entry.recipe.options.blank = blank_at_end;
    set_durations(entry.recipe, durations);
    add(sized(entry, word, {.batch = 3, .frames = frames, .symbols = 2, .classes = 5}));
  }

  void add_durations(const std::vector<double>& usual) {
    for (const Index count : {Index{9}, Index{17}, Index{33}, Index{70}, past_8_bits}) {
      std::vector<double> durations(count);
      std::iota(durations.begin(), durations.end(), usual.front());
      add_with_durations(fmt::format("duration_count={}", count), durations, count + 8);
    }
    const auto with_longest = [&](Index longest) {
      std::vector<double> durations = usual;
      durations.push_back(static_cast<double>(longest));
      return durations;
    };
    for (const Index longest : {Index{9}, Index{17}, Index{33}, Index{70}, past_8_bits, past_a_block})
      add_with_durations(fmt::format("longest_duration={}", longest), with_longest(longest), longest + 8);
    // These fit no sequence, unless they wrap round.
    for (const Index longest : {Index{65'539}, longest_axis})
      add_with_durations(fmt::format("longest_duration={}", longest), with_longest(longest), 9);
  }

  void add_products() {
    add(sized(base_, "nodes_past_16_bits", {.batch = 1, .frames = 330, .symbols = 210, .classes = 4}));

    constexpr Index past_24_bits = 18'000'000;
    Case entry = sized(base_, "elements_past_24_bits", {.batch = 3, .frames = 150, .symbols = 20, .classes = 4});
    entry.suite = Suite::full;
    entry.recipe.margin = 14;
    Sizes& sizes = entry.recipe.sizes;
    Index& axis = has_classes(op_) ? sizes.classes : sizes.batch;
    Index largest = 1;
    for (const ArraySpec& input : op_.inputs)
      largest = std::max(largest, element_count(input.shape(entry.recipe.problem_sizes())));
    axis *= past_24_bits / largest + 1;
    // Its cost is in its elements, which take less memory than as many cells, so no limit applies.
    cases_.push_back(entry);
  }

  const OpSpec& op_;
  Case base_;
  std::vector<Case> cases_;
};

}  // namespace

std::vector<Case> far_out_cases(const OpSpec& op) { return FarOut(op).run(); }

std::vector<Case> all_checks_cases(const OpSpec& op) {
  Case base = confident_case(op, "all_checks",
                             "Kernels switch routes with size, so large ragged problems get every check too.");
  base.effort = Effort::all;
  base.recipe.lengths = Lengths::descending;
  std::vector<Case> cases{with_frames(base, past_a_block, 2), with_symbols(base, past_8_bits, 2)};
  if (has_classes(op)) cases.push_back(with_classes(base, past_two_blocks));
  base.recipe.lengths = Lengths::uneven;
  cases.push_back(sized(base, "every_axis", {.batch = 3, .frames = 70, .symbols = 33, .classes = 36}));
  return cases;
}

std::vector<Case> huge_loss_cases(const OpSpec& op) {
  if (!op.is_loss()) return {};
  Case base =
      bare_case(op, "huge_loss", "A loss past any finite stand-in for log 0 is still finite, and not infeasible.");
  base.dtypes = {Dtype::float32, Dtype::float64};
  base.recipe.logits = Logits::constant;
  base.recipe.labels = Labels::equal;
  base.recipe.options.blank = lowest_blank(base.recipe);
  const Index label = base.recipe.options.blank + 1;
  base.recipe.sizes = {.batch = 1, .frames = 1, .symbols = 1, .classes = label + 2, .width = 2};
  Case zeroing = base;
  zeroing.name += "/zero_infinity=1";
  zeroing.recipe.options.zero_infinity = true;

  // Powers of two keep the one path's sums exact. No gradient is defined under the deeper one, so none is asked for.
  constexpr int resolved_bits = 55;
  constexpr int unresolved_bits = 110;
  std::vector<Case> cases;
  for (const Case& plain : {base, zeroing}) {
    for (const int bits : {resolved_bits, unresolved_bits}) {
      Case& entry = cases.emplace_back(plain);
      entry.name += fmt::format("/bits={}", bits);
      Tensor row(Dtype::float64, {op.inputs.front().shape(entry.recipe.problem_sizes()).back()});
      row.set(label, -std::ldexp(1.0, bits));
      entry.recipe.given["row"] = row;
      entry.recipe.given[names::grad_loss] = Tensor::of(Dtype::float64, {1}, {bits == resolved_bits ? 1.0 : 0.0});
    }
  }
  return cases;
}

}  // namespace losscheck
