#include "cases/ops.h"

#include "cases/errors.h"

namespace losscheck {
namespace {

Index axis_size(char axis, const Sizes& sizes) {
  switch (axis) {
    case 'B': return sizes.batch;
    case 'T': return sizes.frames;
    case 'N': return sizes.frames + 1;
    case 'U': return sizes.symbols;
    case 'P': return sizes.symbols + 1;
    case 'S': return 2 * sizes.symbols + 1;
    case 'V': return sizes.classes;
    case 'R': return sizes.width;
    case 'D': return sizes.durations;
    default: return sizes.classes + sizes.durations;
  }
}

/// Adds the arrays that all losses share.
OpSpec loss(OpSpec op) {
  op.inputs.insert(op.inputs.end(), {{"targets", "BU", Role::integer},
                                     {"input_lengths", "B", Role::integer},
                                     {"target_lengths", "B", Role::integer},
                                     {"grad_loss", "B", Role::weights, true}});
  op.outputs.insert(op.outputs.begin(), {"loss", "B", Role::loss});
  const bool optional_occupancy = op.op != Op::rnnt_simple;
  const std::string nodes = op.op == Op::ctc ? "BTS" : "BNP";
  op.outputs.insert(op.outputs.end(), {{"symbol_occupancy", "BTU", Role::occupancy, optional_occupancy},
                                       {"blank_occupancy", "BTP", Role::occupancy, optional_occupancy},
                                       {"symbol_score", "BTU", Role::stage, true},
                                       {"blank_score", "BTP", Role::stage, true},
                                       {"alpha", nodes, Role::stage, true},
                                       {"beta", nodes, Role::stage, true}});
  op.options.emplace_back("zero_infinity");
  return op;
}

}  // namespace

Shape ArraySpec::shape(const Sizes& sizes) const {
  Shape result;
  for (const char axis : axes) result.push_back(axis_size(axis, sizes));
  return result;
}

Dtype ArraySpec::dtype(Dtype real) const {
  if (role == Role::integer) return Dtype::int32;
  return role == Role::data || role == Role::gradient || role == Role::copy ? real : working_dtype(real);
}

const ArraySpec* OpSpec::find(const std::string& array) const {
  for (const auto* side : {&inputs, &outputs}) {
    for (const ArraySpec& candidate : *side) {
      if (candidate.name == array) return &candidate;
    }
  }
  return nullptr;
}

const std::vector<OpSpec>& all_ops() {
  static const std::vector<OpSpec> table = [] {
    const std::vector<std::string> joiner_options{"normalize",       "rnnt_type", "delay_penalty",
                                                  "fastemit_lambda", "clamp",     "hat"};
    const ArraySpec am{"am", "BTV", Role::data};
    const ArraySpec lm{"lm", "BPV", Role::data};
    const ArraySpec grad_am{"grad_am", "BTV", Role::gradient};
    const ArraySpec grad_lm{"grad_lm", "BPV", Role::gradient};
    const ArraySpec ranges{"ranges", "BTR", Role::integer};
    return std::vector<OpSpec>{
        loss({Op::ctc, "ctc", {{"logits", "BTV", Role::data}}, {{"grad", "BTV", Role::gradient}}, {"normalize"}}),
        loss({Op::rnnt, "rnnt", {{"logits", "BTPV", Role::data}}, {{"grad", "BTPV", Role::gradient}}, joiner_options}),
        loss({Op::rnnt_simple,
              "rnnt_simple",
              {am, lm},
              {grad_am, grad_lm},
              {"rnnt_type", "delay_penalty", "lm_only_scale", "am_only_scale", "range_width"}}),
        loss({Op::rnnt_pruned,
              "rnnt_pruned",
              {{"logits", "BTRV", Role::data}, ranges},
              {{"grad", "BTRV", Role::gradient}},
              joiner_options}),
        loss({Op::tdt,
              "tdt",
              {{"logits", "BTPW", Role::data}, {"durations", "D", Role::integer}},
              {{"grad", "BTPW", Role::gradient}},
              {"sigma"}}),
        {Op::prune_ranges,
         "prune_ranges",
         {{"blank_occupancy", "BTP", Role::data},
          {"symbol_occupancy", "BTU", Role::data},
          {"input_lengths", "B", Role::integer},
          {"target_lengths", "B", Role::integer}},
         {ranges},
         {"rnnt_type", "range_width"}},
        {Op::prune_gather,
         "prune_gather",
         {am, lm, ranges, {"grad_am_pruned", "BTRV", Role::data}, {"grad_lm_pruned", "BTRV", Role::data}},
         {{"am_pruned", "BTRV", Role::copy}, {"lm_pruned", "BTRV", Role::copy}, grad_am, grad_lm},
         {}},
    };
  }();
  return table;
}

Op parse_op(const std::string& name) {
  std::vector<std::string> known;
  for (const OpSpec& op : all_ops()) {
    if (name == known.emplace_back(op.name)) return op.op;
  }
  refuse_unknown("op", name, known);
}

}  // namespace losscheck
