/* ReLU and Linear, as a shared library. The first word of the config chooses between them.
 *
 *     cc -O2 -shared -fPIC example.c -o libexample.so
 *     refimpl conform libexample.so --layers ReLU,Linear
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "refimpl.h"

typedef struct {
  enum { RELU, LINEAR } kind;
  double negative_slope;
} Layer;

static int refuse(int status, char *message, const char *reason) {
  snprintf(message, REFIMPL_MESSAGE_SIZE, "%s", reason);
  return status;
}

/* Computing in double lets one text serve both dtypes. */

static double get(const refimpl_tensor *tensor, int64_t i) {
  if (tensor->dtype == REFIMPL_FLOAT32) return ((const float *)tensor->data)[i];
  return ((const double *)tensor->data)[i];
}

static void set(const refimpl_tensor *tensor, int64_t i, double value) {
  if (tensor->dtype == REFIMPL_FLOAT32) ((float *)tensor->data)[i] = (float)value;
  else ((double *)tensor->data)[i] = value;
}

/* ReLU: y = x where x > 0, and negative_slope * x elsewhere. */

/* With no slope this is 0, even of an infinity. */
static double leak(double value, double slope) { return slope == 0 ? 0 : slope * value; }

static void relu_forward(const refimpl_call *call, double slope) {
  for (int64_t i = 0; i < refimpl_size(&call->inputs[0]); i++) {
    double x = get(&call->inputs[0], i);
    set(&call->outputs[0], i, x <= 0 ? leak(x, slope) : x);
  }
}

static void relu_backward(const refimpl_call *call, double slope) {
  for (int64_t i = 0; i < refimpl_size(&call->inputs[0]); i++) {
    double x = get(&call->inputs[0], i), dy = get(&call->grad_outputs[0], i);
    int closed = x <= 0 || (isnan(x) && slope != 0);
    set(&call->grad_inputs[0], i, closed ? leak(dy, slope) : dy);
  }
}

/* Linear: y[n, o] = bias[o] + the sum over i of x[n, i] * weight[o, i]. */

/* All axes of x but the last count as n. */
static int64_t row_count(const refimpl_tensor *x) {
  refimpl_tensor leading = *x;
  leading.ndim--;
  return refimpl_size(&leading);
}

static int linear_shapes(const refimpl_call *call, char *message) {
  const refimpl_tensor *x = &call->inputs[0], *weight = &call->inputs[1], *bias = &call->inputs[2];
  if (x->ndim < 1 || weight->ndim != 2 || weight->shape[1] != x->shape[x->ndim - 1])
    return refuse(REFIMPL_ERROR, message, "x must be (..., in), and weight (out, in)");
  if (bias->dtype != REFIMPL_ABSENT && (bias->ndim != 1 || bias->shape[0] != weight->shape[0]))
    return refuse(REFIMPL_ERROR, message, "bias must have one number for each row of weight");
  call->outputs[0] = *x;
  call->outputs[0].shape[x->ndim - 1] = weight->shape[0];
  return REFIMPL_OK;
}

static void linear_forward(const refimpl_call *call) {
  const refimpl_tensor *x = &call->inputs[0], *weight = &call->inputs[1], *bias = &call->inputs[2];
  int64_t rows = row_count(x), out = weight->shape[0], in = weight->shape[1];
  for (int64_t n = 0; n < rows; n++)
    for (int64_t o = 0; o < out; o++) {
      double total = bias->dtype == REFIMPL_ABSENT ? 0 : get(bias, o);
      for (int64_t i = 0; i < in; i++) total += get(x, n * in + i) * get(weight, o * in + i);
      set(&call->outputs[0], n * out + o, total);
    }
}

static void linear_backward(const refimpl_call *call) {
  const refimpl_tensor *x = &call->inputs[0], *weight = &call->inputs[1], *dy = call->grad_outputs;
  int64_t rows = row_count(x), out = weight->shape[0], in = weight->shape[1];
  if (call->propagate_down[0]) /* dx = dy weight */
    for (int64_t n = 0; n < rows; n++)
      for (int64_t i = 0; i < in; i++) {
        double total = 0;
        for (int64_t o = 0; o < out; o++) total += get(dy, n * out + o) * get(weight, o * in + i);
        set(&call->grad_inputs[0], n * in + i, total);
      }
  if (call->propagate_down[1]) /* dweight = dy transposed, times x */
    for (int64_t o = 0; o < out; o++)
      for (int64_t i = 0; i < in; i++) {
        double total = 0;
        for (int64_t n = 0; n < rows; n++) total += get(dy, n * out + o) * get(x, n * in + i);
        set(&call->grad_inputs[1], o * in + i, total);
      }
  if (call->propagate_down[2]) /* dbias = the sum of dy's rows */
    for (int64_t o = 0; o < out; o++) {
      double total = 0;
      for (int64_t n = 0; n < rows; n++) total += get(dy, n * out + o);
      set(&call->grad_inputs[2], o, total);
    }
}

/* The functions that refimpl calls. */

int refimpl_abi_version(void) { return REFIMPL_ABI_VERSION; }

int refimpl_create(const char *config, refimpl_layer *layer, char *message) {
  Layer chosen = {LINEAR, 0};
  if (refimpl_is(config, "ReLU")) {
    char *end;
    const char *slope = refimpl_option(config, "negative_slope", "0");
    chosen = (Layer){RELU, strtod(slope, &end)};
    if (end == slope || (*end != ' ' && *end != '\0'))
      return refuse(REFIMPL_ERROR, message, "negative_slope must be a number");
    layer->inputs = "x";
  } else if (refimpl_is(config, "Linear")) {
    layer->inputs = "x, weight, bias?";
  } else {
    return refuse(REFIMPL_UNSUPPORTED, message, "the config must begin with ReLU or Linear");
  }
  layer->state = malloc(sizeof chosen);
  if (!layer->state) return refuse(REFIMPL_ERROR, message, "out of memory");
  *(Layer *)layer->state = chosen;
  return REFIMPL_OK;
}

void refimpl_destroy(void *state) { free(state); }

int refimpl_output_shapes(void *state, const refimpl_call *call, char *message) {
  const Layer *layer = state;
  if (layer->kind == LINEAR) return linear_shapes(call, message);
  call->outputs[0] = call->inputs[0];
  return REFIMPL_OK;
}

int refimpl_forward(void *state, const refimpl_call *call, char *message) {
  const Layer *layer = state;
  (void)message;
  if (layer->kind == LINEAR) linear_forward(call);
  else relu_forward(call, layer->negative_slope);
  return REFIMPL_OK;
}

/* Backward is never called unless some gradient is wanted, so ReLU need not look. */
int refimpl_backward(void *state, const refimpl_call *call, char *message) {
  const Layer *layer = state;
  (void)message;
  if (layer->kind == LINEAR) linear_backward(call);
  else relu_backward(call, layer->negative_slope);
  return REFIMPL_OK;
}
