/* The kernels' C API from start to end: CTC on two frames of three equal logits, whose loss is log 3. */
#include <cuda_runtime_api.h>
#include <losscheck/kernels.h>
#include <stdio.h>
#include <stdlib.h>

static void require(losscheck_result result) {
  if (result.code == LOSSCHECK_OK) return;
  fprintf(stderr, "losscheck: %s %s\n", result.argument, result.reason);
  exit(1);
}

/* Zeros if `values` is NULL. */
static void* on_device(const void* values, size_t bytes) {
  void* memory = NULL;
  cudaError_t error = cudaMalloc(&memory, bytes);
  if (error == cudaSuccess)
    error = values == NULL ? cudaMemset(memory, 0, bytes) : cudaMemcpy(memory, values, bytes, cudaMemcpyHostToDevice);
  if (error == cudaSuccess) return memory;
  fprintf(stderr, "CUDA: %s\n", cudaGetErrorString(error));
  exit(1);
}

int main(void) {
  const int32_t one = 1;
  const int32_t two = 2;
  losscheck_problem problem = {.op = LOSSCHECK_CTC, .batch = 1, .frames = 2, .symbols = 1, .classes = 3, .blank = 0};
  problem.logits.dtype = LOSSCHECK_FLOAT32;
  losscheck_workspace workspace = {0};
  require(losscheck_workspace_size(&problem, &workspace.bytes));
  printf("workspace: %zu bytes\n", workspace.bytes);

  workspace.data = on_device(NULL, workspace.bytes);
  problem.logits.data = on_device(NULL, 6 * sizeof(float));
  problem.targets = (losscheck_array){on_device(&one, sizeof one), LOSSCHECK_INT32, NULL};
  problem.input_lengths = (losscheck_array){on_device(&two, sizeof two), LOSSCHECK_INT32, NULL};
  problem.target_lengths = (losscheck_array){on_device(&one, sizeof one), LOSSCHECK_INT32, NULL};
  float* device_loss = on_device(NULL, sizeof(float));
  const losscheck_array none = {0};
  require(losscheck_forward(&problem, device_loss, NULL, workspace, NULL));
  require(losscheck_backward(&problem, none, problem.logits, none, workspace, NULL)); /* Over the logits. */

  float loss = 0;
  if (cudaMemcpy(&loss, device_loss, sizeof loss, cudaMemcpyDeviceToHost) != cudaSuccess) return 1;
  printf("loss: %f\n", loss);
  return 0;
}
