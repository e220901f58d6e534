#include "harness/candidates/spec.h"

#include <sstream>

namespace losscheck {

const std::vector<Library>& libraries() {
  static const std::vector<Library> table{
      {"torch", "torch.nn.functional.ctc_loss"},
      {"torch-cudnn", "the same, with the int32 host targets that let PyTorch switch to cuDNN"},
      {"torchaudio", "torchaudio.functional.rnnt_loss"},
      {"k2", "k2's transducer losses, or fast_rnnt's"},
      {"optax", "optax.ctc_loss"},
      {"losscheck", "losscheck.torch, the installed Python package", all_promises()},
  };
  return table;
}

CandidateSpec parse_candidate(const std::string& text) {
  using Kind = CandidateSpec::Kind;
  constexpr std::string_view connection_prefix = "connection:";
  constexpr std::string_view torch_prefix = "torch:";
  CandidateSpec spec{.text = text};

  if (std::ranges::count(libraries(), text, &Library::name) > 0) {
    spec.kind = Kind::library;
  } else if (text.starts_with(connection_prefix)) {
    spec.kind = Kind::connection;
    std::istringstream numbers(text.substr(connection_prefix.size()));
    char comma = 0;
    if (!(numbers >> spec.socket >> comma >> spec.memory)) spec.socket = -1;
  } else if (text.find(".py:") != std::string::npos || text.ends_with(".py")) {
    const bool is_torch = text.starts_with(torch_prefix);
    spec.kind = is_torch ? Kind::torch_function : Kind::numpy_function;
    spec.file = is_torch ? text.substr(torch_prefix.size()) : text;
    const std::size_t colon = spec.file.rfind(':');
    if (spec.file.ends_with(".py") || colon == std::string::npos) return spec;
    spec.function = spec.file.substr(colon + 1);
    spec.file.resize(colon);
  } else if (text.ends_with(".so") || text.find(".so.") != std::string::npos) {
    spec.kind = Kind::plugin;
    spec.file = text;
  }
  return spec;
}

}  // namespace losscheck
