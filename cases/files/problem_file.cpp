#include "cases/files/problem_file.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "cases/errors.h"
#include "cases/transform.h"

namespace losscheck {
namespace {

const std::map<std::string, std::vector<std::string>>& other_names() {
  static const std::map<std::string, std::vector<std::string>> names{
      {"logits", {"log_probs", "logprobs", "acts", "activations", "emissions"}},
      {"targets", {"labels", "symbols"}},
      {"input_lengths", {"logit_lengths", "logits_lengths", "act_lens", "frame_lengths", "input_lens"}},
      {"target_lengths", {"label_lengths", "labels_lengths", "label_lens", "target_lens"}},
      {"grad_loss", {"grad_output"}},
      {"loss", {"losses", "costs", "nll"}},
      {"grad", {"grads", "gradient", "gradients", "grad_logits", "logits_grad", "grad_log_probs", "log_probs_grad"}},
      {"blank", {"blank_id", "blank_index", "blank_label", "termination_symbol"}},
  };
  return names;
}

const std::vector<std::string>& setting_names() {
  static const std::vector<std::string> names = [] {
    std::vector<std::string> all = option_names();
    all.insert(all.end(), {"op", "layout", "reduction", "dtype"});
    return all;
  }();
  return names;
}

/// The name under which `entries` holds `standard`, or nothing.
template <typename Map>
std::optional<std::string> stored_name(const Map& entries, const std::string& standard) {
  if (entries.contains(standard)) return standard;
  std::optional<std::string> found;
  if (!other_names().contains(standard)) return found;
  for (const std::string& name : other_names().at(standard)) {
    if (!entries.contains(name)) continue;
    if (found) refuse("it holds both ", *found, " and ", name, "; save the one that is meant as ", standard);
    found = name;
  }
  return found;
}

class DumpReader {
 public:
  DumpReader(const Document& document, const Attributes& settings) : document_(document) {
    require_known_version(document);
    for (const std::string& name : setting_names()) {
      if (const auto stored = stored_name(document.attributes, name))
        settings_.attributes[name] = document.attributes.at(*stored);
      else if (const auto array = stored_name(document.arrays, name))
        settings_.attributes[name] = only_value(*array);
    }
    declares_op_ = settings_.attributes.contains("op");
    for (const auto& [name, value] : settings) settings_.attributes[name] = value;
  }

  Dump read(bool with_outputs) {
    read_options();
    const OpSpec& op = spec(problem().op);
    for (const ArraySpec& array : op.inputs) take(array, problem().inputs);
    for (const ArraySpec& array : op.outputs) {
      if (with_outputs && array.role != Role::stage) take(array, dump_.outputs);
    }
    if (op.is_loss()) untangle_axes();
    if (settings_.attributes.contains("dtype")) round_to(parse_real_dtype(settings_.text("dtype")));
    if (op.is_loss() && problem().options.blank < 0) count_blank_from_end();
    validate(problem());
    problem() = with_dtype(problem(), problem().dtype());
    if (op.is_loss()) read_reduction();
    if (with_outputs) check_outputs();
    const std::string logits_name = stored_name(document_.arrays, "logits").value_or("");
    if (logits_name.ends_with("probs") && !settings_.attributes.contains("normalize"))
      decide_normalisation(logits_name);
    return dump_;
  }

 private:
  Problem& problem() { return dump_.problem; }

  [[nodiscard]] Scalar only_value(const std::string& name) const {
    const Tensor& tensor = document_.arrays.at(name);
    if (tensor.size() != 1) refuse(name, " has shape ", to_string(tensor.shape()), "; expected one value");
    return is_integer(tensor.dtype()) ? Scalar(tensor.integer(0)) : Scalar(tensor.get(0));
  }

  void read_options() {
    if (!settings_.attributes.contains("op"))
      refuse("op is missing; add --set op=NAME, with ctc, rnnt, rnnt_simple, rnnt_pruned or tdt");
    problem().op = parse_op(settings_.text("op"));
    if (spec(problem().op).is_loss() && !settings_.attributes.contains("blank")) {
      refuse("blank is missing, and libraries disagree on it; add --set blank=0, or blank=-1 for the last class");
    }
    for (const std::string& name : option_names()) {
      if (settings_.attributes.contains(name)) set_option(problem().options, name, settings_.attributes.at(name));
    }
  }

  void take(const ArraySpec& array, Arrays& into) {
    const std::optional<std::string> name = stored_name(document_.arrays, array.name);
    if (!name) return;
    Tensor tensor = document_.arrays.at(*name);
    if (*name != array.name) dump_.notes.push_back("read " + *name + " as " + array.name);
    if (array.role == Role::integer && !is_integer(tensor.dtype())) {
      const Tensor whole = tensor.as(Dtype::int64);
      if (whole.values() == tensor.values()) tensor = whole;
    }
    if (array.role == Role::weights && is_integer(tensor.dtype())) tensor = tensor.as(Dtype::float64);
    const bool is_column = tensor.shape().size() == 2 && tensor.shape()[1] == 1;
    if (array.axes == "B" && (is_column || (tensor.shape().empty() && array.role == Role::integer)))
      tensor = tensor.reshaped({tensor.size()});
    into[array.name] = tensor;
  }

  /// Time-major or unbatched CTC logits, concatenated targets, and one grad_loss for the whole batch.
  void untangle_axes() {
    Arrays& inputs = problem().inputs;
    if (!inputs.contains("input_lengths") || !inputs.contains("target_lengths") || !inputs.contains("targets")) return;
    const Index batch = inputs.at("input_lengths").size();
    if (inputs.contains("logits")) {
      const Shape shape = inputs.at("logits").shape();
      if (problem().op == Op::ctc && shape.size() == 2 && batch == 1) {
        change_logits([&](const Tensor& tensor) { return tensor.reshaped({1, shape[0], shape[1]}); });
      } else if (shape.size() >= 3 && is_time_major(shape, batch)) {
        std::vector<std::size_t> order{1, 0, 2, 3};
        order.resize(std::min<std::size_t>(shape.size(), 4));
        if (order.size() == shape.size()) change_logits([&](const Tensor& tensor) { return tensor.transposed(order); });
        dump_.notes.emplace_back("read the logits as time-major");
      }
    }
    if (inputs.at("targets").shape().size() == 1 && is_integer(inputs.at("targets").dtype())) split_targets(batch);
    if (inputs.contains("grad_loss") && inputs.at("grad_loss").shape().empty()) {
      inputs["grad_loss"] =
          Tensor::of(Dtype::float64, {batch}, std::vector<double>(batch, inputs.at("grad_loss").get(0)));
    }
  }

  bool is_time_major(const Shape& shape, Index batch) {
    const std::string layout = settings_.text("layout");
    if (layout == "time_major" || layout == "TBV") return true;
    if (layout == "batch_major" || layout == "BTV") return false;
    if (!layout.empty()) refuse_unknown("layout", layout, {"batch_major", "time_major"});
    if (problem().op != Op::ctc || shape[1] != batch) return false;
    if (shape[0] != batch) return true;
    const bool is_standard_file = declares_op_ && document_.arrays.contains("logits");
    if (batch <= 1 || is_standard_file) return false;
    refuse("the logits have shape ", to_string(shape), " and the batch has ", batch,
           " sequences, so either axis could be time; add --set layout=batch_major or --set layout=time_major");
  }

  void change_logits(const std::function<Tensor(const Tensor&)>& change) {
    Tensor& logits = problem().inputs.at("logits");
    if (dump_.outputs.contains("grad")) {
      Tensor& grad = dump_.outputs.at("grad");
      if (grad.shape() != logits.shape())
        refuse("grad has shape ", to_string(grad.shape()), "; expected that of the logits, ",
               to_string(logits.shape()));
      grad = change(grad);
    }
    logits = change(logits);
  }

  void split_targets(Index batch) {
    const Tensor& joined = problem()["targets"];
    const Tensor& lengths = problem()["target_lengths"];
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
    const Tensor& positions = problem().inputs[problem().op == Op::rnnt_simple ? "lm" : "logits"];
    const std::size_t axis = problem().op == Op::rnnt_simple ? 1 : 2;
    if (problem().op != Op::ctc && problem().op != Op::rnnt_pruned && positions.shape().size() > axis) {
      longest = std::max(longest, positions.shape()[axis] - 1);
    }
    Tensor padded(Dtype::int64, {batch, longest});
    for (Index b = 0, next = 0; b < batch; ++b) {
      for (Index u = 0; u < lengths.integer(b); ++u) padded.set(b * longest + u, joined.get(next++));
    }
    problem().inputs["targets"] = padded;
    dump_.notes.emplace_back("read the targets as concatenated");
  }

  /// Half precision is often saved as float32, with the true dtype as a setting.
  void round_to(Dtype dtype) {
    for (auto& [name, tensor] : problem().inputs) {
      if (spec(problem().op).find(name)->role == Role::data && !is_integer(tensor.dtype())) tensor = tensor.as(dtype);
    }
  }

  void count_blank_from_end() {
    const Index blank = std::exchange(problem().options.blank, 0);
    validate_shapes(problem());
    const Index classes = problem().sizes().classes;
    problem().options.blank = blank >= -classes ? classes + blank : blank;
    dump_.notes.push_back("read blank " + std::to_string(blank) + " as class " +
                          std::to_string(problem().options.blank));
  }

  void read_reduction() {
    const Index batch = problem().sizes().batch;
    const std::string reduction = settings_.text("reduction");
    const std::vector<std::string> known{"none", "sum", "mean", "batch_mean"};
    if (!reduction.empty() && std::ranges::count(known, reduction) == 0) refuse_unknown("reduction", reduction, known);
    const auto loss = dump_.outputs.find("loss");
    const bool is_one_number =
        loss != dump_.outputs.end() && loss->second.size() == 1 && loss->second.shape() != Shape{batch};
    if (reduction.empty() && is_one_number && (batch != 1 || (problem().op == Op::ctc && problem().symbols(0) > 1))) {
      refuse("loss is one number for a batch of ", batch,
             "; add --set reduction=sum, reduction=mean (PyTorch's CTC also ",
             "divides by each target's length) or reduction=batch_mean");
    }
    if (is_one_number && batch == 1) loss->second = loss->second.reshaped({1});
    if (reduction.empty() || reduction == "none") return;

    std::vector<double> weights(batch, reduction == "sum" ? 1 : 1 / static_cast<double>(batch));
    Tensor grad_loss(Dtype::float64, {batch});
    for (Index b = 0; b < batch; ++b) {
      if (reduction == "mean" && problem().op == Op::ctc)
        weights[b] /= static_cast<double>(std::max<Index>(problem().symbols(b), 1));
      grad_loss.set(b, weights[b] * problem().grad_loss(b));
    }
    problem().inputs["grad_loss"] = grad_loss.as(working_dtype(problem().dtype()));
    if (loss != dump_.outputs.end() && loss->second.size() == 1) dump_.reduction = weights;
  }

  void check_outputs() {
    for (const auto& [name, tensor] : dump_.outputs) {
      const Shape shape = spec(problem().op).find(name)->shape(problem().sizes());
      if (tensor.shape() == shape || (name == "loss" && dump_.reduction)) continue;
      refuse(name, " has shape ", to_string(tensor.shape()), "; expected ", to_string(shape));
    }
  }

  /// Log-probabilities give the same loss with or without a softmax, but not the same gradient. The data tells which:
  /// without a softmax, no element of the gradient has the sign of grad_loss.
  void decide_normalisation(const std::string& name) {
    const Tensor logits = with_padding_values(problem(), std::nan(""), 0)["logits"];
    const Sizes sizes = problem().sizes();
    const Index row_size = logits.shape().back();
    const double tolerance = 1e-3 + 32 * facts(logits.dtype()).unit_roundoff;
    std::vector<double> row(sizes.classes);
    for (Index first = 0; first < logits.size(); first += row_size) {
      logits.read(first, row);
      double sum = 0;
      for (const double score : row) sum += std::exp(score);
      if (!(std::abs(sum - 1) > tolerance)) continue;
      Shape place = unravel(first, logits.shape());
      place.pop_back();
      refuse("the probabilities in ", name, to_string(place), " (batch first) add up to ", sum,
             "; add --set normalize=0 to take them as they are, or --set normalize=1 to apply a softmax");
    }
    if (!dump_.outputs.contains("grad") || problem().op == Op::tdt) return;
    const Tensor& grad = dump_.outputs.at("grad");
    double with_sign = 0;
    double against = 0;
    for (Index i = 0, per_sequence = grad.size() / std::max<Index>(sizes.batch, 1); i < grad.size(); ++i) {
      const double value = grad.get(i) * problem().grad_loss(i / per_sequence);
      if (std::isfinite(value)) (value > 0 ? with_sign : against) += std::abs(value);
    }
    if (with_sign > 0 || against == 0) return;
    problem().options.normalize = false;
    dump_.notes.push_back("read the gradient as that of " + name +
                          " itself (normalize=0), since it has no softmax term");
  }

  const Document& document_;
  Document settings_;
  bool declares_op_ = false;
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
  return DumpReader(document, settings).read(with_outputs);
}

Document to_document(const Problem& problem, const Arrays& outputs) {
  Document document{changed_options(problem.options), problem.inputs, {}};
  document.attributes["op"] = spec(problem.op).name;
  document.attributes["blank"] = problem.options.blank;
  if (facts(problem.dtype()).bytes == 2) document.attributes["dtype"] = facts(problem.dtype()).name;
  document.arrays.insert(outputs.begin(), outputs.end());
  return document;
}

Attributes parse_settings(const std::vector<std::string>& assignments) {
  Attributes settings;
  for (const std::string& assignment : assignments) {
    const std::size_t equals = assignment.find('=');
    if (equals == std::string::npos) refuse("--set ", assignment, ": expected NAME=VALUE, such as blank=0");
    const std::string name = assignment.substr(0, equals);
    if (std::ranges::count(setting_names(), name) == 0) refuse_unknown("setting", name, setting_names());
    settings[name] = parse_scalar(assignment.substr(equals + 1));
  }
  return settings;
}

}  // namespace losscheck
