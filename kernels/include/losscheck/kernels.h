/* CTC and transducer losses in CUDA. docs/c-api.md is the guide, and docs/losses.md has the formulas.
 *
 * Every call only queues work on `stream` of the current device. None allocates, synchronises or keeps state,
 * so calls may come from any thread and may be captured in a CUDA graph.
 */
#ifndef LOSSCHECK_KERNELS_H
#define LOSSCHECK_KERNELS_H

/* NOLINTBEGIN(modernize-*): this header is C. */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum losscheck_op {
  LOSSCHECK_CTC,
  LOSSCHECK_RNNT,
  LOSSCHECK_RNNT_SIMPLE,
  LOSSCHECK_RNNT_PRUNED,
  LOSSCHECK_TDT,
  LOSSCHECK_RNNT_MULTI_BLANK
} losscheck_op;

typedef enum losscheck_dtype {
  LOSSCHECK_FLOAT16,
  LOSSCHECK_BFLOAT16,
  LOSSCHECK_FLOAT32,
  LOSSCHECK_FLOAT64,
  LOSSCHECK_INT32,
  LOSSCHECK_INT64
} losscheck_dtype;

typedef enum losscheck_topology { LOSSCHECK_REGULAR, LOSSCHECK_MODIFIED, LOSSCHECK_CONSTRAINED } losscheck_topology;

/* Values of `log_scores` beside 0. The second differs in one way: if no row's probabilities add up to more than 1 by
 * more than rounding explains, and there is no delay penalty, a negative loss becomes 0. The gradient is the same. */
enum { LOSSCHECK_LOG_SCORES = 1, LOSSCHECK_LOG_PROBABILITIES = 2 };

/* An array in device memory. `data` may be NULL if it has no elements. `strides` is a host array with one entry
 * for each axis, counted in elements, or NULL for row-major order.
 * The "working type" below is float64 for float64 logits, and float32 for all others. */
typedef struct losscheck_array {
  void* data;
  losscheck_dtype dtype;
  const int64_t* strides;
} losscheck_array;

/* Start from all zeros, which is every option's default, and fill in what the op uses. */
typedef struct losscheck_problem {
  losscheck_op op;
  int64_t batch, frames, symbols, classes; /* B, T, U and V: padded sizes, with the blank among the classes. */
  int64_t width;                           /* R, where there are ranges. */
  int64_t duration_count;                  /* D, for TDT and the multi-blank loss. */

  losscheck_array logits; /* CTC [B,T,V], RNN-T and multi-blank [B,T,U+1,V], pruned [B,T,R,V], TDT [B,T,U+1,V+D]. */
  losscheck_array am, lm; /* The simple loss and the gather: [B,T,V] and [B,U+1,V]. */
  /* Each of these is int32 or int64. */
  losscheck_array targets;                       /* [B,U] */
  losscheck_array input_lengths, target_lengths; /* [B] */
  losscheck_array ranges;                        /* [B,T,R] */
  losscheck_array durations;                     /* [D]. Multi-blank: entry i is that of class blank - 1 - i. */

  int64_t blank;
  losscheck_topology topology;
  int log_scores; /* The inputs are log-scores already: apply no softmax. See above. */
  int zero_infinity, hat;
  double delay_penalty, fastemit_lambda, clamp, lm_only_scale, am_only_scale, sigma;
  int loss_only; /* Nothing follows losscheck_forward, which then does less. */
} losscheck_problem;

typedef struct losscheck_workspace {
  void* data; /* Device memory with any contents. */
  size_t bytes;
} losscheck_workspace;

typedef enum losscheck_code { LOSSCHECK_OK, LOSSCHECK_BAD_ARGUMENT, LOSSCHECK_DEVICE_ERROR } losscheck_code;

/* The strings are static. After LOSSCHECK_BAD_ARGUMENT, nothing has been queued. */
typedef struct losscheck_result {
  losscheck_code code;
  const char* argument;
  const char* reason;
} losscheck_result;

/* What the device found wrong with a sequence, as a set of bits. */
enum {
  /* A bad input. The sequence's loss is NaN and its gradient 0. */
  LOSSCHECK_BAD_INPUT_LENGTH = 1,
  LOSSCHECK_BAD_TARGET_LENGTH = 2,
  LOSSCHECK_BAD_TARGET = 4,
  LOSSCHECK_BAD_RANGE = 8,
  LOSSCHECK_BAD_DURATION = 16,
  /* The inputs are valid, but the scores that the paths need add up to more than 2^58 (2.9e17) in size, as under a mask
   * of -1e30. The loss is right. The gradient and the stages are NaN; with am_only_scale, so is all of `grad_lm`. */
  LOSSCHECK_UNRESOLVED = 32
};

/* Reads the sizes, the options and the dtype of the logits, and no pointer. */
losscheck_result losscheck_workspace_size(const losscheck_problem* problem, size_t* bytes);

/* Writes `loss`, B values of the working type, and `status`, B values, unless that is NULL. */
losscheck_result losscheck_forward(const losscheck_problem* problem, void* loss, int32_t* status,
                                   losscheck_workspace workspace, void* stream);

/* Writes every element of the gradient of sum_b grad_loss[b] * loss[b]. It follows losscheck_forward, with the same
 * problem, logits and workspace, and may be repeated. `grad_loss` is [B] in the working type; NULL data means ones.
 * `grad` has the dtype and shape of `logits`, and may be that very array. For the simple loss it belongs to `am`, and
 * `grad_lm` to `lm`; those two must not overlap the inputs. Other ops ignore `grad_lm`. */
losscheck_result losscheck_backward(const losscheck_problem* problem, losscheck_array grad_loss, losscheck_array grad,
                                    losscheck_array grad_lm, losscheck_workspace workspace, void* stream);

typedef enum losscheck_stage {
  LOSSCHECK_SYMBOL_OCCUPANCY, /* [B,T,U] */
  LOSSCHECK_BLANK_OCCUPANCY,  /* [B,T,U+1] */
  LOSSCHECK_SYMBOL_SCORE,     /* [B,T,U]; this and the rest are logarithms. */
  LOSSCHECK_BLANK_SCORE,      /* [B,T,U+1] */
  LOSSCHECK_ALPHA,            /* [B,T+1,U+1], or [B,T,2U+1] for CTC. */
  LOSSCHECK_BETA
} losscheck_stage;

/* Copies what losscheck_forward left in the workspace to `values`: row-major, in the working type, 0 in padding. */
losscheck_result losscheck_read_stage(const losscheck_problem* problem, losscheck_stage stage, void* values,
                                      losscheck_workspace workspace, void* stream);

/* Chooses the windows of a pruned loss from occupancies, and writes them to problem->ranges. It reads the problem's
 * B, T, U, lengths and topology, and its width, which is at most U + 1. `symbol_occupancy` is [B,T,U] and
 * `blank_occupancy` [B,T,U+1]. `status` is [B], or NULL. */
losscheck_result losscheck_prune_ranges(const losscheck_problem* problem, losscheck_array symbol_occupancy,
                                        losscheck_array blank_occupancy, int32_t* status, void* stream);

/* am_pruned[b,t,r] = am[b,t] and lm_pruned[b,t,r] = lm[b,ranges[b,t,r]], both [B,T,R,V]. A bad range, one that is out
 * of bounds or is not ranges[b,t,0] + r, gives a row of NaN in lm_pruned. `status` is [B], or NULL. Here and below, an
 * output whose data is NULL is left out. */
losscheck_result losscheck_gather(const losscheck_problem* problem, losscheck_array am_pruned,
                                  losscheck_array lm_pruned, int32_t* status, void* stream);

/* The gradient of that gather, summed in a fixed order. It reads the problem's sizes and ranges.
 * `grad_am_pruned` and `grad_lm_pruned` are [B,T,R,V], `grad_am` is [B,T,V] and `grad_lm` [B,U+1,V].
 * A row with a bad range adds nothing to `grad_lm`. */
losscheck_result losscheck_gather_backward(const losscheck_problem* problem, losscheck_array grad_am_pruned,
                                           losscheck_array grad_lm_pruned, losscheck_array grad_am,
                                           losscheck_array grad_lm, void* stream);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
