/* Lets `verify --candidate lib.so` judge your own loss. Define losscheck_get_plugin, and link nothing of ours.
 * docs/plugins.md is the tutorial. */
#ifndef LOSSCHECK_PLUGIN_H
#define LOSSCHECK_PLUGIN_H

/* NOLINTBEGIN(modernize-*): this header is C. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

#define LOSSCHECK_PLUGIN_VERSION 2

/* An input or an output, named and shaped as in a problem file. Integers are int32. The loss, grad_loss, occupancies,
 * alpha and beta are float64 in a float64 problem, and float32 in any other. `data` is NULL if there are no elements.
 */
typedef struct losscheck_tensor {
  const char* name;
  const char* dtype;
  void* data;
  int64_t rank;
  int64_t shape[4];
  int64_t strides[4]; /* In elements. Row-major, unless the plug-in sets `takes_any_layout`. */
} losscheck_tensor;

typedef struct losscheck_option {
  const char* name;
  const char* text;
  double number;
} losscheck_option;

typedef struct losscheck_call {
  const char* op;
  const char* dtype;
  int64_t batch, frames, symbols, classes; /* Padded sizes. */
  int64_t blank;
  const losscheck_tensor* tensors; /* Ends with a NULL name. Write every element of each output. */
  const losscheck_option* options; /* Those that differ from their defaults. Ends with a NULL name. */
  void* workspace;
  void* stream; /* A cudaStream_t, for a plug-in that runs on the GPU. */
} losscheck_call;

typedef enum losscheck_answer { LOSSCHECK_DONE, LOSSCHECK_UNSUPPORTED, LOSSCHECK_REFUSED } losscheck_answer;

typedef struct losscheck_plugin {
  int32_t version; /* LOSSCHECK_PLUGIN_VERSION */
  /* Lists of names, separated by spaces. Whatever is not listed counts as unsupported. NULL is an empty list. */
  const char* ops;           /* "ctc rnnt" */
  const char* dtypes;        /* "float32 float64" */
  const char* options;       /* "zero_infinity" */
  const char* extra_outputs; /* "alpha beta blank_occupancy symbol_occupancy"; each comes only when it is wanted. */
  int32_t on_gpu;            /* The tensors and the workspace are in device memory. */
  int32_t takes_any_layout;  /* It may be given strides, and integers on the host. */
  size_t (*workspace_bytes)(const losscheck_call* call); /* May be NULL. */
  /* Unless it is done, it points `message` at a static string. Several threads may call it at once. */
  losscheck_answer (*run)(const losscheck_call* call, const char** message);
  /* Its contract, in the words of --takes and --assume. These two are new in version 2. */
  const char* takes;  /* "log_probs time_major" */
  const char* assume; /* "finite_padding" */
} losscheck_plugin;

__attribute__((visibility("default"))) const losscheck_plugin* losscheck_get_plugin(void);

/* The tensor of that name, or NULL. */
static inline const losscheck_tensor* losscheck_find(const losscheck_call* call, const char* name) {
  for (const losscheck_tensor* tensor = call->tensors; tensor->name != NULL; ++tensor) {
    if (strcmp(tensor->name, name) == 0) return tensor;
  }
  return NULL;
}

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
