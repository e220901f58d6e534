#include <cuda_runtime_api.h>

#include <chrono>
#include <thread>

#include "kernels/runtime/device.h"

namespace losscheck::kernels {
namespace {

template <typename Error = std::runtime_error>
void check(cudaError_t error, const char* call) {
  if (error != cudaSuccess) throw Error(std::string(call) + ": " + cudaGetErrorString(error));
}

std::string version_text(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

cudaStream_t as_stream(void* stream) { return static_cast<cudaStream_t>(stream); }

std::shared_ptr<CUevent_st> create_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreate(&event), "cudaEventCreate");
  return {event, cudaEventDestroy};
}

class Gpu final : public Device {
 public:
  explicit Gpu(int index) : index_(index) {
    check<DeviceUnavailable>(cudaSetDevice(index), "cudaSetDevice");
    check<DeviceUnavailable>(cudaGetDeviceProperties(&properties_, index), "cudaGetDeviceProperties");
    require_kernels();
  }

  [[nodiscard]] const Api& api() const override { return on_cuda::api(); }
  [[nodiscard]] bool is_gpu() const override { return true; }
  [[nodiscard]] std::string name() const override { return "cuda:" + std::to_string(index_); }
  [[nodiscard]] std::map<std::string, std::string> properties() const override {
    int driver = 0;
    check(cudaDriverGetVersion(&driver), "cudaDriverGetVersion");
    return {{"gpu", properties_.name},
            {"gpu_architecture", "sm_" + std::to_string(properties_.major * 10 + properties_.minor)},
            {"gpu_memory_mib", std::to_string(properties_.totalGlobalMem >> 20U)},
            {"cuda_driver", version_text(driver)}};
  }

  void enter(std::uint64_t /*schedule*/) const override { check(cudaSetDevice(index_), "cudaSetDevice"); }
  [[nodiscard]] DeviceMemory allocate(std::size_t bytes) const override {
    void* memory = nullptr;
    const cudaError_t error = cudaMalloc(&memory, bytes);
    if (error == cudaErrorMemoryAllocation) throw std::bad_alloc();
    check(error, "cudaMalloc");
    return {static_cast<std::byte*>(memory), cudaFree};
  }
  [[nodiscard]] std::shared_ptr<void> create_stream() const override {
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreate");
    return {stream, cudaStreamDestroy};
  }

  void copy(void* to, const void* from, std::size_t bytes, void* stream) const override {
    if (bytes > 0) check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, as_stream(stream)), "cudaMemcpyAsync");
  }
  void fill(void* to, int byte, std::size_t bytes, void* stream) const override {
    if (bytes > 0) check(cudaMemsetAsync(to, byte, bytes, as_stream(stream)), "cudaMemsetAsync");
  }
  void stall(void* stream) const override {
    const auto sleep = [](void*) { std::this_thread::sleep_for(std::chrono::milliseconds(2)); };
    check(cudaLaunchHostFunc(as_stream(stream), sleep, nullptr), "cudaLaunchHostFunc");
  }
  void synchronize(void* stream) const override {
    check(cudaStreamSynchronize(as_stream(stream)), "cudaStreamSynchronize");
  }

  [[nodiscard]] double seconds(void* stream, const std::function<void()>& queue) const override {
    const auto start = create_event();
    const auto stop = create_event();
    check(cudaEventRecord(start.get(), as_stream(stream)), "cudaEventRecord");
    queue();
    check(cudaEventRecord(stop.get(), as_stream(stream)), "cudaEventRecord");
    synchronize(stream);
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, start.get(), stop.get()), "cudaEventElapsedTime");
    return milliseconds / 1e3;
  }

  void run_as_graph(void* stream, const std::function<void()>& queue) const override {
    check(cudaStreamBeginCapture(as_stream(stream), cudaStreamCaptureModeThreadLocal), "cudaStreamBeginCapture");
    queue();
    cudaGraph_t graph = nullptr;
    check(cudaStreamEndCapture(as_stream(stream), &graph), "cudaStreamEndCapture");
    const std::shared_ptr<void> graph_owner(graph, cudaGraphDestroy);
    cudaGraphExec_t executable = nullptr;
    check(cudaGraphInstantiate(&executable, graph, 0), "cudaGraphInstantiate");
    const std::shared_ptr<void> executable_owner(executable, cudaGraphExecDestroy);
    check(cudaGraphLaunch(executable, as_stream(stream)), "cudaGraphLaunch");
    synchronize(stream);
  }

 private:
  /// A build for other cards must read as "could not test", not as a fault in the kernels.
  void require_kernels() const {
    void* lengths = nullptr;
    check<DeviceUnavailable>(cudaMalloc(&lengths, sizeof(int)), "cudaMalloc");
    const std::shared_ptr<void> owner(lengths, cudaFree);
    check<DeviceUnavailable>(cudaMemset(lengths, 0, sizeof(int)), "cudaMemset");
    const losscheck_array zero{.data = lengths, .dtype = LOSSCHECK_INT32, .strides = nullptr};
    losscheck_problem problem{};
    problem.batch = 1;
    problem.width = 1;
    problem.input_lengths = zero;
    problem.target_lengths = zero;
    const losscheck_result result = losscheck_prune_ranges(&problem, {}, {}, nullptr, nullptr);
    if (result.code != LOSSCHECK_OK)
      throw DeviceUnavailable(std::string(result.reason) + " (built for " + cuda_build() + ")");
    check<DeviceUnavailable>(cudaDeviceSynchronize(), "cudaDeviceSynchronize");
  }

  int index_;
  cudaDeviceProp properties_{};
};

}  // namespace

std::shared_ptr<const Device> open_gpu(int index) { return std::make_shared<Gpu>(index); }

bool is_exclusive(int index) {
  int mode = cudaComputeModeDefault;
  check(cudaDeviceGetAttribute(&mode, cudaDevAttrComputeMode, index), "cudaDeviceGetAttribute");
  return mode == cudaComputeModeExclusiveProcess;
}

void release_gpu(int index) {
  check(cudaSetDevice(index), "cudaSetDevice");
  check(cudaDeviceReset(), "cudaDeviceReset");
}

int gpu_count() {
  int count = 0;
  return cudaGetDeviceCount(&count) == cudaSuccess ? count : 0;
}

std::string cuda_build() { return "CUDA " + version_text(CUDART_VERSION) + ", architectures " LOSSCHECK_ARCHITECTURES; }

}  // namespace losscheck::kernels
