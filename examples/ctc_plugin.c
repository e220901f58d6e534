/* CTC in float64 on the host, as a plug-in. docs/plugins.md walks through it. */
#include <losscheck/plugin.h>
#include <math.h>

typedef struct {
  const double* logits; /* [frames, classes] */
  const int32_t* labels;
  int64_t frames, states, classes, blank;
} Sequence;

static double log_add(double a, double b) {
  if (a == -INFINITY) return b;
  if (b == -INFINITY) return a;
  return fmax(a, b) + log1p(exp(-fabs(a - b)));
}

static int64_t class_of(const Sequence* sequence, int64_t state) {
  return state % 2 == 0 ? sequence->blank : sequence->labels[state / 2];
}

/* Sums `row` over state s and the one or two states that lead to it from the direction `step`. */
static double neighbours(const Sequence* sequence, const double* row, int64_t s, int64_t step) {
  double sum = row[s];
  for (int64_t other = s + step, hops = 0; hops < 2 && other >= 0 && other < sequence->states; other += step, ++hops) {
    if (class_of(sequence, other) != class_of(sequence, s)) sum = log_add(sum, row[other]);
  }
  return sum;
}

/* `grad` holds the log-probabilities until each frame's gradient replaces them. Returns the loss. */
static double solve(const Sequence* sequence, double weight, double* grad, double* alpha) {
  const int64_t states = sequence->states;
  const int64_t classes = sequence->classes;
  for (int64_t s = 0; s < states; ++s) alpha[s] = s == 0 ? 0 : -INFINITY;
  for (int64_t t = 0; t < sequence->frames; ++t) {
    double* scores = grad + t * classes;
    double total = -INFINITY;
    for (int64_t v = 0; v < classes; ++v) total = log_add(total, sequence->logits[t * classes + v]);
    for (int64_t v = 0; v < classes; ++v) scores[v] = sequence->logits[t * classes + v] - total;
    for (int64_t s = 0; s < states; ++s)
      alpha[(t + 1) * states + s] = neighbours(sequence, alpha + t * states, s, -1) + scores[class_of(sequence, s)];
  }
  const double log_total = neighbours(sequence, alpha + sequence->frames * states, states - 1, -1);

  double* beta = alpha; /* Row 0 is free by now. */
  for (int64_t s = 0; s < states; ++s) beta[s] = s == states - 1 ? 0 : -INFINITY;
  for (int64_t t = sequence->frames - 1; t >= 0; --t) {
    double* row = grad + t * classes;
    double* through = alpha + (t + 1) * states;
    for (int64_t s = 0; s < states; ++s) {
      const double onward = neighbours(sequence, beta, s, 1);
      through[s] += onward;
      beta[s] = onward + row[class_of(sequence, s)];
    }
    for (int64_t v = 0; v < classes; ++v) row[v] = log_total == -INFINITY ? 0 : weight * exp(row[v]);
    for (int64_t s = 0; s < states && log_total != -INFINITY; ++s)
      row[class_of(sequence, s)] -= weight * exp(through[s] - log_total);
  }
  return -log_total;
}

static size_t workspace_bytes(const losscheck_call* call) {
  return sizeof(double) * (call->frames + 1) * (2 * call->symbols + 1);
}

static losscheck_answer run(const losscheck_call* call, const char** message) {
  const double* logits = losscheck_find(call, "logits")->data;
  const int32_t* targets = losscheck_find(call, "targets")->data;
  const int32_t* frames = losscheck_find(call, "input_lengths")->data;
  const int32_t* symbols = losscheck_find(call, "target_lengths")->data;
  const double* grad_loss = losscheck_find(call, "grad_loss")->data;
  double* loss = losscheck_find(call, "loss")->data;
  double* grad = losscheck_find(call, "grad")->data;
  const int64_t size = call->frames * call->classes;
  for (int64_t b = 0; b < call->batch; ++b) {
    if (frames[b] < 0 || frames[b] > call->frames || symbols[b] < 0 || symbols[b] > call->symbols) {
      *message = "a length is out of bounds";
      return LOSSCHECK_REFUSED;
    }
    const Sequence sequence = {
        logits + b * size, targets + b * call->symbols, frames[b], 2 * symbols[b] + 1, call->classes, call->blank};
    loss[b] = solve(&sequence, grad_loss[b], grad + b * size, call->workspace);
    for (int64_t i = frames[b] * call->classes; i < size; ++i) grad[b * size + i] = 0; /* The padding. */
  }
  return LOSSCHECK_DONE;
}

const losscheck_plugin* losscheck_get_plugin(void) {
  static const losscheck_plugin plugin = {.version = LOSSCHECK_PLUGIN_VERSION,
                                          .ops = "ctc",
                                          .dtypes = "float64",
                                          .workspace_bytes = workspace_bytes,
                                          .run = run};
  return &plugin;
}
