#include "cases/files/problem_file.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "cases/errors.h"
#include "cases/files/boundary.h"
#include "cases/files/clues.h"
#include "cases/files/packing.h"
#include "cases/files/reduction.h"
#include "cases/files/unread.h"
#include "cases/transform.h"

namespace losscheck {
namespace {

Shape first_axes_swapped(Shape shape) {
  if (shape.size() >= 2) std::swap(shape[0], shape[1]);
  return shape;
}

Tensor first_axes_swapped(const Tensor& tensor) {
  std::vector<std::size_t> order(tensor.shape().size());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[0], order[1]);
  return tensor.transposed(order);
}

/// Integers that were saved as floats. Any others are left for `validate` to refuse.
Tensor whole_if_possible(const Tensor& tensor) {
  if (is_integer(tensor.dtype())) return tensor;
  const Tensor whole = tensor.as(Dtype::int64);
  return whole.values() == tensor.values() ? whole : tensor;
}

class DumpReader {
 public:
  DumpReader(const Document& document, const Attributes& settings, bool with_outputs)
      : inventory_(document, settings), with_outputs_(with_outputs) {}

  Dump read() {
    refuse_batch_in_group(inventory_);
    read_settings();
    read_arrays();
    if (boundary_) {
      boundary_->explaining_lengths([&] { bring_into_standard_form(); });
    } else {
      bring_into_standard_form();
    }
    problem() = with_dtype(problem(), problem().dtype());
    look_for_absent_arrays();
    if (op().is_loss()) read_reduction();
    check_outputs();
    const std::string logits_name = paths_.contains(names::logits) ? paths_.at(names::logits) : "";
    if (in_lower_case(logits_name).ends_with("probs") && !settings_.attributes.contains("normalize"))
      decide_normalisation(dump_, logits_name);
    if (!settings_.attributes.contains("dtype")) note_hidden_half_precision(dump_);
    note_what_is_left();
    return dump_;
  }

 private:
  Problem& problem() { return dump_.problem; }
  [[nodiscard]] const OpSpec& op() const { return spec(dump_.problem.op); }
  /// A setting that is a word.
  [[nodiscard]] std::string word(const std::string& name) const { return in_lower_case(settings_.text(name)); }

  void bring_into_standard_form() {
    if (op().is_loss()) untangle_logits();
    read_lengths(names::input_lengths, op().inputs.front().name);
    read_lengths(names::target_lengths, op().is_loss() ? names::targets : names::symbol_occupancy);
    if (boundary_) boundary_->require_agreement(problem().inputs);
    if (op().is_loss()) untangle_targets_and_weights();
    if (has_packed_logits(problem())) unpack_logits();
    if (settings_.attributes.contains("dtype")) round_to(dtype_named(settings_.text("dtype")));
    if (op().is_loss() && problem().options.blank < 0) read_negative_blank();
    validate(problem());
  }

  void read_setting(const std::string& name) {
    if (const std::optional<Scalar> value = inventory_.setting(name)) settings_.attributes[name] = *value;
  }

  [[noreturn]] void refuse_missing_op() {
    // Logits that cannot be read are the worse news, and no setting helps with that.
    const ArraySpec& logits = all_ops().front().inputs.front();
    if (const auto path = inventory_.find(logits)) std::ignore = inventory_.read(*path, logits);
    refuse_misnamed_settings(inventory_, settings_.attributes, nullptr);
    std::vector<std::string> losses;
    for (const OpSpec& known : all_ops()) {
      if (known.is_loss()) losses.push_back(known.name);
    }
    refuse(fmt::format("op is missing; add --set op=NAME, with one of {}", fmt::join(losses, ", ")));
  }

  void read_settings() {
    for (const std::string& name : setting_names()) {
      if (std::ranges::count(option_names(), name) == 0) read_setting(name);
    }
    if (!settings_.attributes.contains("op")) refuse_missing_op();
    problem().op = op_named(settings_.text("op"));
    for (const std::string& name : option_names()) read_option(name);
    refuse_misnamed_settings(inventory_, settings_.attributes, &op());
    if (op().is_loss() && !settings_.attributes.contains("blank"))
      refuse("blank is missing, and libraries disagree on it; add --set blank=0, or blank=-1 for the last class");
    const std::string unit = word("length_unit");
    if (!unit.empty() && unit != "count" && unit != "fraction")
      refuse_unknown("length_unit", unit, {"count", "fraction"});
  }

  void read_option(const std::string& name) {
    const bool applies = name == "blank" || std::ranges::count(op().options, name) > 0;
    const bool is_from_file = !inventory_.is_set(name);
    // An array named `sigma` is nothing to CTC.
    if (!applies && is_from_file && !inventory_.holds_one_value(name)) return;
    read_setting(name);
    if (!settings_.attributes.contains(name)) return;
    const Scalar& value = settings_.attributes.at(name);
    const bool is_text = std::holds_alternative<std::string>(value);
    try {
      set_option(problem().options, name, is_text ? parse_scalar(word(name)) : value);
      if (!applies && changed_options(problem().options).contains(name))
        refuse(name, " is ", to_string(value), ", but ", name, " has no meaning for ", op().name);
    } catch (const InputError& error) {
      refuse(error.what(), is_from_file ? ". If it is unrelated, add " + set_flag("ignore", name) : "");
    }
  }

  void read_arrays() {
    const bool has_lengths = op().takes(names::input_lengths);
    for (const std::string& name : array_names()) {
      const bool applies = name == Boundary::standard_name ? has_lengths : op().find(name) != nullptr;
      if (inventory_.is_set(name) && !applies) refuse("--set ", name, ": ", op().name, " has no array of that name");
    }
    for (const ArraySpec& array : op().inputs) take(array, problem().inputs);
    if (has_lengths) read_boundary();
    for (const ArraySpec& array : op().outputs) {
      if (with_outputs_ && array.role != Role::stage) take(array, dump_.outputs);
      if (!with_outputs_) inventory_.pass_over(array.name);
    }
    for (const ArraySpec& array : op().inputs) {
      if (!array.optional && !problem().inputs.contains(array.name)) refuse_missing_input(inventory_, op(), array);
    }
  }

  void read_boundary() {
    const ArraySpec array{.name = Boundary::standard_name, .axes = {}, .role = Role::integer, .optional = true};
    const std::optional<std::string> path = inventory_.find(array);
    if (!path) return;
    const Tensor rows = whole_if_possible(inventory_.read(*path, array));
    try {
      boundary_.emplace(*path, rows).supply_lengths(problem().inputs);
    } catch (const InputError& error) {
      refuse(error.what(), ". If it is unrelated, add ", set_flag(array.name, Inventory::none));
    }
    for (const char* name : {names::input_lengths, names::target_lengths}) {
      if (paths_.contains(name)) continue;
      paths_[name] = *path;
      dump_.notes.push_back(fmt::format("read {} from {}", name, *path));
    }
  }

  void take(const ArraySpec& array, Arrays& into) {
    const bool may_be_listed = array.axes == Axes{Axis::durations};
    if (const auto listed = may_be_listed ? inventory_.listed_integers(array.name) : std::nullopt) {
      into[array.name] = *listed;
      return;
    }
    const std::optional<std::string> path = inventory_.find(array);
    if (!path) return;
    paths_[array.name] = *path;
    Tensor tensor = inventory_.read(*path, array);
    if (inventory_.local_name(*path) != array.name) dump_.notes.push_back("read " + *path + " as " + array.name);
    const bool is_lengths = array.role == Role::integer && array.is_per_sequence();
    if (array.role == Role::integer && !is_lengths) tensor = whole_if_possible(tensor);
    if ((array.role == Role::weights || array.role == Role::loss) && is_integer(tensor.dtype()))
      tensor = tensor.as(Dtype::float64);
    const bool is_column = tensor.shape().size() == 2 && tensor.shape()[1] == 1;
    if (array.is_per_sequence() && (is_column || (tensor.shape().empty() && is_lengths)))
      tensor = tensor.reshaped({tensor.size()});
    into[array.name] = tensor;
  }

  /// Time-major logits or gradient, and unbatched CTC logits.
  void untangle_logits() {
    if (!problem().inputs.contains(names::logits)) return;
    const Index batch = problem()[names::input_lengths].size();
    const Shape shape = problem()[names::logits].shape();
    const auto grad = dump_.outputs.find(names::grad);
    if (grad != dump_.outputs.end() && grad->second.shape() != shape &&
        grad->second.shape() == first_axes_swapped(shape)) {
      grad->second = first_axes_swapped(grad->second);
      dump_.notes.emplace_back("swapped the gradient's first two axes, to match the logits");
    }
    if (op().customs.time_major && shape.size() == 2 && batch == 1) {
      change_logits([&](const Tensor& tensor) { return tensor.reshaped({1, shape[0], shape[1]}); });
    } else if (shape.size() >= 3 && is_time_major(shape, batch)) {
      change_logits([](const Tensor& tensor) { return first_axes_swapped(tensor); });
      dump_.notes.emplace_back("read the logits as time-major");
    }
  }

  /// Lengths that were saved as floats are counts, or, as in SpeechBrain, fractions of an axis of the array `padded`.
  void read_lengths(const std::string& name, const std::string& padded) {
    if (!problem().inputs.contains(name) || is_integer(problem()[name].dtype())) return;
    Tensor& lengths = problem().inputs.at(name);
    std::vector<double> values = lengths.values();
    const bool may_be_fractions = std::ranges::all_of(values, [](double value) { return value >= 0 && value <= 1; });
    lengths = whole_if_possible(lengths);
    if (!may_be_fractions || word("length_unit") == "count") return;

    const Shape& shape = problem()[padded].shape();
    if (shape.empty()) return;
    if (padded == names::logits && has_packed_logits(problem())) {
      refuse(paths_.at(name), " holds floats from 0 to 1, but packed logits have no padded length that they could be ",
             "fractions of; add --set length_unit=count if they are absolute");
    }
    const bool is_concatenated = shape.size() < 2 && lengths.size() != 1;
    const Index axis = name == names::input_lengths && shape.size() > 1 ? shape[1] : shape.back();
    // SpeechBrain multiplies in float32, and rounds halves to even.
    for (double& value : values) value = std::nearbyint(static_cast<float>(value) * static_cast<float>(axis));
    if (is_integer(lengths.dtype()) && values == lengths.values()) return;  // The two readings agree.
    if (word("length_unit").empty()) {
      refuse(paths_.at(name),
             " holds floats from 0 to 1, which is ambiguous; add --set length_unit=fraction if they are ",
             "relative to the padded length, as in SpeechBrain, or --set length_unit=count if they are absolute");
    }
    if (is_concatenated) refuse(name, " holds fractions, but ", padded, " has no padded length that they could be of");
    lengths = Tensor::of(Dtype::int64, lengths.shape(), values);
    dump_.notes.push_back(fmt::format("read {} as fractions of {}", name, axis));
  }

  /// Concatenated targets, and one grad_loss for the whole batch.
  void untangle_targets_and_weights() {
    Arrays& inputs = problem().inputs;
    const Index batch = inputs.at(names::input_lengths).size();
    if (inputs.at(names::targets).shape().size() == 1 && is_integer(inputs.at(names::targets).dtype()))
      split_targets(batch);
    if (inputs.contains(names::grad_loss) && inputs.at(names::grad_loss).shape().empty()) {
      inputs[names::grad_loss] =
          Tensor::of(Dtype::float64, {batch}, std::vector<double>(batch, inputs.at(names::grad_loss).get(0)));
    }
  }

  void unpack_logits() {
    const Packing packing(problem());
    const Shape& shape = packing.padded_shape();
    if (is_time_major(shape, shape[0]))
      refuse("layout is ", word("layout"), ", but packed logits hold one sequence after the other");
    // A small file can need much padding, so only the memory limits it.
    SizeGuard guard(std::numeric_limits<Index>::max());
    change_logits([&](const Tensor& packed) {
      guard.admit(paths_.at(names::logits) + ", once padded,", shape, facts(packed.dtype()).bytes, false);
      return packing.unpack(packed);
    });
    dump_.notes.push_back("read the logits as packed; indices are those of the padded shape " + to_string(shape));
  }

  bool is_time_major(const Shape& shape, Index batch) {
    const std::string layout = word("layout");
    if (layout == "time_major" || layout == "tbv") return true;
    if (layout == "batch_major" || layout == "btv") return false;
    if (!layout.empty()) refuse_unknown("layout", layout, {"batch_major", "time_major"});
    if (!op().customs.time_major || shape[1] != batch) return false;
    if (shape[0] != batch) return true;
    const bool is_standard_file =
        inventory_.holds("op") && inventory_.local_name(paths_.at(names::logits)) == names::logits;
    if (batch <= 1 || is_standard_file) return false;
    refuse("the logits have shape ", to_string(shape), " and the batch has ", batch,
           " sequences, so either axis could be time; add --set layout=batch_major or --set layout=time_major");
  }

  void change_logits(const std::function<Tensor(const Tensor&)>& change) {
    Tensor& logits = problem().inputs.at(names::logits);
    if (dump_.outputs.contains(names::grad)) {
      Tensor& grad = dump_.outputs.at(names::grad);
      if (grad.shape() != logits.shape())
        refuse("grad has shape ", to_string(grad.shape()), "; expected that of the logits, ",
               to_string(logits.shape()));
      grad = change(grad);
    }
    logits = change(logits);
  }

  void split_targets(Index batch) {
    const Tensor& joined = problem()[names::targets];
    const Tensor& lengths = problem()[names::target_lengths];
    if (!is_integer(lengths.dtype()) || lengths.size() != batch) return;
    Index total = 0;
    Index longest = 0;
    for (Index b = 0; b < batch; ++b) {
      const Index length = lengths.integer(b);
      if (length < 0 || length > joined.size())
        refuse("target_lengths[", b, "] is ", length, "; expected 0 to ", joined.size());
      total += length;
      longest = std::max(longest, length);
    }
    if (total != joined.size() && batch != 1) {
      refuse("targets has one axis of ", joined.size(), " labels, but target_lengths adds up to ", total);
    }
    // An input with an axis of U + 1 positions says how far the targets are padded.
    if (const ArraySpec* array = op().input_with(Axis::positions)) {
      const Shape& shape = problem()[array->name].shape();
      const Index axis = std::ranges::find(array->axes, Axis::positions) - array->axes.begin();
      if (axis < std::ssize(shape)) longest = std::max(longest, shape[axis] - 1);
    }
    Tensor padded(Dtype::int64, {batch, longest});
    for (Index b = 0, next = 0; b < batch; ++b) {
      for (Index u = 0; u < lengths.integer(b); ++u) padded.set(b * longest + u, joined.get(next++));
    }
    problem().inputs[names::targets] = padded;
    dump_.notes.emplace_back("read the targets as concatenated");
  }

  /// Half precision is often saved as float32, with the true dtype as a setting.
  void round_to(Dtype dtype) {
    for (auto& [name, tensor] : problem().inputs) {
      if (spec(problem().op).find(name)->role == Role::data && !is_integer(tensor.dtype())) tensor = tensor.as(dtype);
    }
  }

  void read_negative_blank() {
    const Index blank = problem().options.blank;
    count_blank_from_end(problem());
    dump_.notes.push_back("read blank " + std::to_string(blank) + " as class " +
                          std::to_string(problem().options.blank));
  }

  void look_for_absent_arrays() {
    std::vector<Absent> absent;
    const auto consider = [&](const ArraySpec& array) {
      if (paths_.contains(array.name) || inventory_.is_set(array.name) || array.role == Role::stage) return;
      const Shape shape = array.shape(problem().sizes());
      std::vector<Shape> shapes{shape, array.is_per_sequence() ? Shape{shape[0], 1} : first_axes_swapped(shape)};
      if (array.name == names::grad) shapes.push_back(inventory_.at(paths_.at(names::logits)).shape);
      absent.push_back({.array = &array, .shapes = shapes});
    };
    std::ranges::for_each(op().inputs, consider);
    if (with_outputs_) std::ranges::for_each(op().outputs, consider);
    const bool is_reduced = !word("reduction").empty() && word("reduction") != "none";
    refuse_misnamed_arrays(inventory_, op(), absent, is_reduced || dump_.outputs.empty());
  }

  void note_what_is_left() {
    dump_.notes.insert(dump_.notes.end(), inventory_.choices().begin(), inventory_.choices().end());
    const std::string unread = list_unread(inventory_);
    if (unread.empty()) return;
    if (with_outputs_ && dump_.outputs.empty())
      refuse("it holds no loss and no gradient to judge; ", unread, ". To run its problem, use verify --input");
    dump_.notes.push_back(unread);
  }

  void read_reduction() {
    const Index batch = problem().sizes().batch;
    const std::string name = word("reduction");
    const Reduction reduction = name.empty() ? Reduction::none : parse_reduction(name);
    const auto loss = dump_.outputs.find(names::loss);
    const bool is_one_number =
        loss != dump_.outputs.end() && loss->second.size() == 1 && loss->second.shape() != Shape{batch};
    if (name.empty() && is_one_number &&
        (batch != 1 || (op().customs.mean_divides_by_length && problem().symbols(0) > 1))) {
      refuse("loss is one number for a batch of ", batch,
             "; add --set reduction=sum, reduction=mean_batch (the sum over the number of sequences), ",
             "reduction=mean_volume (over the number of labels) or reduction=mean_per_label (the mean of each loss ",
             "over its target's length, which is `mean` in NeMo, transformers and PyTorch's CTC)");
    }
    if (is_one_number && batch == 1) loss->second = loss->second.reshaped({1});
    if (reduction == Reduction::none) return;

    const std::vector<double> weights = reduction_weights(problem(), reduction);
    if (const auto infinite = std::ranges::find(weights, HUGE_VAL); infinite != weights.end()) {
      refuse("target_lengths[", infinite - weights.begin(), "] is 0, and ", name, " divides by 0, as in NeMo and ",
             "transformers, so neither the loss nor its gradient is finite. To judge the batch, save each sequence's ",
             "loss and the gradient of their sum");
    }
    weigh_sequences(problem(), weights, working_dtype(problem().dtype()));
    if (loss != dump_.outputs.end() && loss->second.size() == 1) dump_.reduction = weights;
    if (reduction == Reduction::mean && !op().customs.mean_divides_by_length) {
      dump_.notes.emplace_back(
          "read mean as mean_batch, as in torchaudio and k2; for NeMo's or transformers' mean, add --set "
          "reduction=mean_per_label");
    }
  }

  void check_outputs() {
    for (const auto& [name, tensor] : dump_.outputs) {
      const Shape shape = spec(problem().op).find(name)->shape(problem().sizes());
      if (tensor.shape() == shape || (name == names::loss && dump_.reduction)) continue;
      refuse(name, " has shape ", to_string(tensor.shape()), "; expected ", to_string(shape));
    }
  }

  Inventory inventory_;
  bool with_outputs_;
  Document settings_;
  /// Where each array was found.
  std::map<std::string, std::string> paths_;
  std::optional<Boundary> boundary_;
  Dump dump_;
};

}  // namespace

void require_known_version(const Document& document) {
  if (document.number("format_version") > format_version) {
    refuse("format_version is ", document.text("format_version"), ", and this program reads up to ", format_version,
           "; use a newer losscheck");
  }
}

Dump to_dump(const Document& document, const Attributes& settings, bool with_outputs) {
  require_known_version(document);
  return DumpReader(document, settings, with_outputs).read();
}

Document to_document(const Problem& problem, const Arrays& outputs) {
  Document document{changed_options(problem.options), problem.inputs, {}};
  document.attributes["op"] = spec(problem.op).name;
  document.attributes["blank"] = problem.options.blank;
  if (facts(problem.dtype()).bytes == 2) document.attributes["dtype"] = facts(problem.dtype()).name;
  document.arrays.insert(outputs.begin(), outputs.end());
  return document;
}

}  // namespace losscheck
