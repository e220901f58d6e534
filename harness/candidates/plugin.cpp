#include "losscheck/plugin.h"

#include <dlfcn.h>

#include <algorithm>
#include <filesystem>
#include <iterator>

#include "cases/errors.h"
#include "cases/files/document.h"
#include "harness/candidates/built_in.h"
#include "harness/candidates/native.h"

namespace losscheck {
namespace {

std::set<std::string> words(const char* list) {
  std::istringstream text(list == nullptr ? "" : list);
  return {std::istream_iterator<std::string>(text), {}};
}

/// A plug-in of version 1 ends before the fields of a contract.
Contract contract_of(const losscheck_plugin& plugin) {
  if (plugin.version == 1) return {};
  const auto text = [](const char* list) { return std::string(list == nullptr ? "" : list); };
  Contract contract{.forms = parse_ids<Form>(text(plugin.takes)),
                    .assumptions = parse_ids<Assumption>(text(plugin.assume))};
  validate(contract);
  return contract;
}

/// Owns what a losscheck_call points to.
class PluginCall {
 public:
  PluginCall(const StagedCall& call, const std::set<std::string>& known_options) {
    for (const auto& [name, buffer] : call.buffers) {
      if (name == "workspace") continue;
      losscheck_tensor& tensor = tensors_.emplace_back(
          losscheck_tensor{name.c_str(), facts(buffer->dtype).name, buffer->data(), std::ssize(buffer->shape), {}, {}});
      std::ranges::copy(buffer->shape, tensor.shape);
      std::ranges::copy(buffer->strides, tensor.strides);
    }
    for (const auto& [name, value] : foreign_options(call.problem)) {
      if (!known_options.contains(name)) continue;  // Its contract implies this one.
      const auto& [key, text] = *texts_.emplace(name, to_string(value)).first;
      options_.push_back({key.c_str(), text.c_str(), std::strtod(text.c_str(), nullptr)});
    }
    tensors_.emplace_back();
    options_.emplace_back();
    const Sizes sizes = call.problem.sizes();
    view_ = {spec(call.problem.op).name.c_str(),
             facts(call.problem.dtype()).name,
             sizes.batch,
             sizes.frames,
             sizes.symbols,
             sizes.classes,
             call.problem.options.blank,
             tensors_.data(),
             options_.data(),
             call.buffers.contains("workspace") ? call["workspace"].data() : nullptr,
             call.stream};
  }

  [[nodiscard]] const losscheck_call* get() const { return &view_; }

 private:
  std::vector<losscheck_tensor> tensors_;
  std::map<std::string, std::string> texts_;
  std::vector<losscheck_option> options_;
  losscheck_call view_{};
};

class PluginCandidate final : public NativeCandidate {
 public:
  PluginCandidate(const std::string& path, const losscheck_plugin& plugin,
                  std::shared_ptr<const kernels::Device> device)
      : NativeCandidate(std::move(device)), plugin_(plugin) {
    traits_.spec = path;
    traits_.files = {path};
    traits_.contracts = {within(path, [&] { return contract_of(plugin); })};
    traits_.environment["plugin_hash"] = fingerprint(std::filesystem::path(path));
  }

 private:
  [[nodiscard]] std::set<std::string> accept(const Problem& problem, const Conditions& conditions) const override {
    const auto require = [](bool supported, const std::string& what) {
      if (!supported) throw Declined{Outcome::Kind::unsupported, what};
    };
    require(words(plugin_.ops).contains(spec(problem.op).name), spec(problem.op).name);
    require(words(plugin_.dtypes).contains(facts(problem.dtype()).name), facts(problem.dtype()).name);
    for (const auto& option : foreign_options(problem))
      require(words(plugin_.options).contains(option.first) || conditions.contract.implies(option.first), option.first);
    const Layout layout = conditions.layout;
    const bool is_row_major = layout == Layout::dense || layout == Layout::unaligned;
    require(
        is_row_major || (plugin_.takes_any_layout != 0 && layout != Layout::in_place && layout != Layout::wide_indices),
        "this layout");
    return words(plugin_.extra_outputs);
  }

  [[nodiscard]] std::size_t workspace_bytes(const StagedCall& call) const override {
    return plugin_.workspace_bytes == nullptr ? 0
                                              : plugin_.workspace_bytes(PluginCall(call, words(plugin_.options)).get());
  }

  void compute(const StagedCall& call) override {
    const char* message = nullptr;
    const losscheck_answer answer = plugin_.run(PluginCall(call, words(plugin_.options)).get(), &message);
    if (answer == LOSSCHECK_DONE) return;
    throw Declined{answer == LOSSCHECK_UNSUPPORTED ? Outcome::Kind::refused : Outcome::Kind::error,
                   message == nullptr ? "no reason given" : message};
  }

  const losscheck_plugin& plugin_;
};

}  // namespace

std::unique_ptr<Candidate> load_plugin(const std::string& path, const std::string& device) {
  if (!std::filesystem::exists(path)) refuse(path, ": no such file");
  void* library = dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw CannotTest(dlerror());
  const auto entry = reinterpret_cast<decltype(&losscheck_get_plugin)>(dlsym(library, "losscheck_get_plugin"));
  const losscheck_plugin* plugin = entry == nullptr ? nullptr : entry();
  if (plugin == nullptr) refuse(path, ": it does not define losscheck_get_plugin, or that returned NULL");
  if (plugin->version < 1 || plugin->version > LOSSCHECK_PLUGIN_VERSION)
    refuse(path, ": version is ", plugin->version, "; this program takes plug-ins of versions 1 to ",
           LOSSCHECK_PLUGIN_VERSION);
  within(path, [&] {
    if (plugin->run == nullptr) refuse("run is NULL");
    for (const std::string& op : words(plugin->ops)) std::ignore = parse_op(op);
    for (const std::string& dtype : words(plugin->dtypes)) std::ignore = parse_real_dtype(dtype);
    for (const std::string& option : words(plugin->options)) std::ignore = without_option({}, option);
  });
  if (plugin->on_gpu != 0 && device == "cpu") throw CannotTest(path + " runs on a GPU, and there is none to use");
  return std::make_unique<PluginCandidate>(path, *plugin, open_device(plugin->on_gpu != 0 ? device : "cpu"));
}

}  // namespace losscheck
