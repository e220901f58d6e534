#include "harness/candidates/spec.h"

#include <sstream>

namespace losscheck {
namespace {

using Kind = CandidateSpec::Kind;

/// `text` is a file or a module, and then a colon and the function, unless that was forgotten.
void read_function(const std::string& text, CandidateSpec& spec) {
  const std::size_t colon = text.ends_with(".py") ? std::string::npos : text.rfind(':');
  const std::string source = text.substr(0, colon);
  if (colon != std::string::npos) spec.function = text.substr(colon + 1);
  if (source.ends_with(".py"))
    spec.file = source;
  else
    spec.module = source;
}

bool names_a_plugin(const std::string& text) {
  return text.find(".py:") == std::string::npos && (text.ends_with(".so") || text.find(".so.") != std::string::npos);
}

}  // namespace

const std::vector<Library>& libraries() {
  static const std::vector<Library> table{
      {"torch", "torch.nn.functional.ctc_loss"},
      {"torch-cudnn", "the same, with the int32 host targets that let PyTorch switch to cuDNN", {}, true},
      {"torchaudio", "torchaudio.functional.rnnt_loss"},
      {"k2", "k2's transducer losses, or fast_rnnt's"},
      {"optax", "optax.ctc_loss"},
      {"nemo", "NeMo's CTC, RNN-T, TDT and multi-blank losses"},
      {"transformers", "the RNN-T and TDT losses of transformers"},
      {"keras", "keras.ops.ctc_loss, on JAX"},
      {"losscheck", "losscheck.torch, the installed Python package", all_promises()},
  };
  return table;
}

CandidateSpec parse_candidate(const std::string& text) {
  constexpr std::string_view connection_prefix = "connection:";
  constexpr std::string_view torch_prefix = "torch:";
  constexpr std::string_view jax_prefix = "jax:";
  CandidateSpec spec{.text = text};

  if (std::ranges::count(libraries(), text, &Library::name) > 0) {
    spec.kind = Kind::library;
  } else if (text.starts_with(connection_prefix)) {
    spec.kind = Kind::connection;
    std::istringstream numbers(text.substr(connection_prefix.size()));
    char comma = 0;
    if (!(numbers >> spec.socket >> comma >> spec.memory)) spec.socket = -1;
  } else if (names_a_plugin(text)) {
    spec.kind = Kind::plugin;
    spec.file = text;
  } else if (text.starts_with(torch_prefix)) {
    spec.kind = Kind::torch_function;
    read_function(text.substr(torch_prefix.size()), spec);
  } else if (text.starts_with(jax_prefix)) {
    spec.kind = Kind::jax_function;
    read_function(text.substr(jax_prefix.size()), spec);
  } else if (!text.starts_with("fault:") && (text.find(':') != std::string::npos || text.ends_with(".py"))) {
    spec.kind = Kind::numpy_function;
    read_function(text, spec);
  }
  return spec;
}

}  // namespace losscheck
