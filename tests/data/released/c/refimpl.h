/* A layer in a shared library, for refimpl.LibProcess and `refimpl conform`.
 *
 * Define the functions at the end of this file, in any language that can export C symbols.
 * example.c has two whole layers. Calls on one state never overlap.
 */
#ifndef REFIMPL_H
#define REFIMPL_H

#include <stdint.h>
#include <string.h>

#define REFIMPL_ABI_VERSION 1
#define REFIMPL_MAX_AXES 16
#define REFIMPL_MESSAGE_SIZE 512

/* What a function returns. With the last two, write the reason to `message`. */
enum { REFIMPL_OK = 0, REFIMPL_ERROR = 1, REFIMPL_UNSUPPORTED = 2 };

/* Element types. Each is one bit, so that a set of them is an `|`. */
enum {
  REFIMPL_ABSENT = 0, /* an optional input that was left off, or a gradient that is not wanted */
  REFIMPL_FLOAT64 = 1,
  REFIMPL_FLOAT32 = 2,
  REFIMPL_FLOAT16 = 4,
  REFIMPL_BFLOAT16 = 8,
  REFIMPL_INT64 = 16,
  REFIMPL_BOOL = 32 /* one byte, 0 or 1 */
};

/* A dense, row-major array. refimpl owns the memory, which is valid during one call. */
typedef struct {
  void *data;
  int32_t dtype;
  int32_t ndim;
  int64_t shape[REFIMPL_MAX_AXES];
} refimpl_tensor;

/* What refimpl_create says about the layer. It arrives filled with the defaults. */
typedef struct {
  void *state;        /* handed to every later call. Default: NULL */
  const char *inputs; /* as in "x, labels:index, keep:mask, bias?". Default: "x...", any number */
  int32_t outputs;    /* how many. Default: 1 */
  int32_t dtypes;     /* the float types that it computes in. Default: FLOAT64 | FLOAT32 */
} refimpl_layer;

/* The arrays of one call. All its floats have one dtype. Those to fill arrive zeroed. */
typedef struct {
  int32_t input_count, output_count;
  const refimpl_tensor *inputs;
  refimpl_tensor *outputs;            /* forward fills their data, and backward may read it */
  const refimpl_tensor *grad_outputs; /* backward only: one for each output */
  const refimpl_tensor *grad_inputs;  /* backward only: one for each input, to fill */
  const uint8_t *propagate_down;      /* backward only: whether each of those is wanted */
  void *stream;                       /* GPU only: the cudaStream_t to queue the work on */
} refimpl_call;

static inline int64_t refimpl_size(const refimpl_tensor *tensor) {
  int64_t size = 1;
  for (int32_t axis = 0; axis < tensor->ndim; axis++) size *= tensor->shape[axis];
  return size;
}

/* `refimpl conform` passes a config such as "MaxPool2d kernel_size=3,3 ceil_mode=true ...". */

/* Whether `text` begins with this whole word: a config with a layer's name, say. */
static inline int refimpl_is(const char *text, const char *word) {
  size_t length = strlen(word);
  return strncmp(text, word, length) == 0 && (text[length] == ' ' || text[length] == '\0');
}

/* The text after "name=", to the end of the config, or `otherwise` if it has no such option. */
static inline const char *refimpl_option(const char *config, const char *name,
                                         const char *otherwise) {
  size_t length = strlen(name);
  for (const char *at = config; *at; at++) {
    int starts_word = at == config || at[-1] == ' ';
    if (starts_word && strncmp(at, name, length) == 0 && at[length] == '=') return at + length + 1;
  }
  return otherwise;
}

#ifdef _WIN32
#define REFIMPL_EXPORT __declspec(dllexport)
#else
#define REFIMPL_EXPORT __attribute__((visibility("default")))
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Return REFIMPL_ABI_VERSION. */
REFIMPL_EXPORT int refimpl_abi_version(void);

/* Make a layer. refimpl_destroy is called once for each that succeeded. */
REFIMPL_EXPORT int refimpl_create(const char *config, refimpl_layer *layer, char *message);
REFIMPL_EXPORT void refimpl_destroy(void *state);

/* Check the inputs, and set each output's ndim and shape (and dtype, if it is REFIMPL_INT64).
 * It precedes every forward. Only index inputs have data here, and it is on the host. */
REFIMPL_EXPORT int refimpl_output_shapes(void *state, const refimpl_call *call, char *message);

REFIMPL_EXPORT int refimpl_forward(void *state, const refimpl_call *call, char *message);

/* Optional. Other forwards may have run in between, so keep nothing from forward in `state`. */
REFIMPL_EXPORT int refimpl_backward(void *state, const refimpl_call *call, char *message);

/* Optional, each by itself: the same with `data` on the device. The CPU one stands in for it. */
REFIMPL_EXPORT int refimpl_forward_gpu(void *state, const refimpl_call *call, char *message);
REFIMPL_EXPORT int refimpl_backward_gpu(void *state, const refimpl_call *call, char *message);

#ifdef __cplusplus
}
#endif
#endif
