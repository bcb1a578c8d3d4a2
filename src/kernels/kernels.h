/* The CPU's arithmetic, as a table of functions for each instruction set. Every table gives the same bits, and
 * docs/exactness.md says how. Kernels neither allocate memory nor start threads. */
#pragma once

#include "base/error.h"
#include "kernels/integer_kv.h"
#include "kernels/packed.h"
#include "kernels/vocab.h"

/* Raise this whenever a change alters the bits of any logit. It is part of the disk cache's keys. */
enum { ARITHMETIC_VERSION = 1 };

/* One call of the matrix kernel: some groups of a packed matrix (packed.h), times one tile of input rows. */
typedef struct {
    const packed_matrix *matrix;
    size_t first_group, groups;
    const void *inputs; /* block b of row r is entry b * tile_rows + r; all tile_rows rows must be readable */
    uint32_t rows;      /* 1 to tile_rows, but see matmul_many */
    const float *bias;  /* may be NULL */
    float *out;
    size_t out_stride;
    bool add; /* add the product to `out`, instead of replacing it */
} matmul_tile;

/* The most that one call of matmul_many takes, and the working memory that it needs. */
enum { MANY_ROWS = 528, MANY_OUTPUTS = 128, MANY_ROWS_SPACE = 512 << 10 };

typedef void (*matmul_kernel)(const matmul_tile *tile);
typedef void many_rows_kernel(const matmul_tile *tiles, size_t tile_bytes, void *space);

many_rows_kernel avx2_matmul_many, avxvnni_matmul_many, avx512_matmul_many, amx_matmul_many, neon_matmul_many,
    i8mm_matmul_many;

/* Attention works on panels of 32 x 32 values: keys as [dimension][position], values as [position][dimension]. */
enum { PANEL = 32, PANEL_PREFETCHES = 4 };

typedef struct {
    int8_t q[PANEL][PANEL];
    uint16_t scales[PANEL]; /* one for each position */
} q8_panel;

typedef enum { PANEL_F16, PANEL_Q8_KEYS, PANEL_Q8_VALUES } panel_kind;

/* out[i][j] += the sum of a[i][k] * panel[k][j], adding the terms in order from k = first to end - 1. */
typedef struct {
    panel_kind kind;
    const void *panel;
    const void *upcoming[PANEL_PREFETCHES]; /* addresses to prefetch; a quarter of a panel is fetched from each */
    uint32_t first, end;
    const float *a;
    float *out;
    size_t a_stride, out_stride;
    uint32_t rows;
    bool fresh; /* start from zero, instead of adding to `out` */
} panel_product;

/* Some rows of one head of a delta net. For each row in order: state *= decay, then state += outer(key, value - key .
 * state) * strength, and then query . state is written over the value. */
typedef struct {
    float *state; /* dim / PANEL strips of [key dimension][PANEL value dimensions] */
    size_t dim;
    float *inputs; /* for each row: a query, a key and a value */
    const float *decays, *strengths;
    uint32_t rows; /* at least 1 */
} delta_run;

/* A strip of a Mamba-2 head's state stays in L1 beside the B and C of this many rows. */
enum { SCAN_STRIP = 16, SCAN_ROWS = 16 };

/* Some rows of one head of Mamba-2. For each row in order, with dt = softplus(its step):
 * state = state * exp(rate * dt) + outer(b, x * dt), and then gate = (c . state + skip * x) * silu(gate). */
typedef struct {
    float *state; /* head_dim / SCAN_STRIP strips of [state_size][SCAN_STRIP] */
    size_t head_dim, state_size;
    const float *x, *b, *c; /* of the first row: [head_dim], [state_size] and [state_size] */
    size_t input_stride;
    float steps[SCAN_ROWS];
    float rate, skip; /* the rate is negative */
    float *gates;     /* [rows, head_dim], or NULL if no output is wanted */
    size_t gate_stride;
    uint32_t rows; /* at most SCAN_ROWS */
} scan_run;

typedef struct {
    const char *name;
    uint32_t lanes, tile_rows; /* `lanes` is the number of outputs in a packed group, and divides RUN */

    /* Converts one row of activations for `matmul`. `count` is a multiple of the kind's block size, and block b goes to
     * entry b * tile_rows of `out`. */
    void (*prepare_input[INPUT_KINDS])(const float *values, size_t count, void *out);
    const matmul_kernel *matmul; /* by quant_type */
    /* The same for quantized weights and several tiles of rows, `tile_bytes` apart. It unpacks each weight once, into
     * `space`, which is aligned to a cache line. Scalar has none. */
    many_rows_kernel *matmul_many;
    uint32_t many_rows[INPUT_KINDS]; /* from about this many rows on, it is the faster */
    void (*decode_row)(const packed_matrix *matrix, uint32_t row, float *out);
    void (*multiply_panel)(const panel_product *product);
    /* The same with panel[j][k], for a panel of keys. */
    void (*multiply_transposed_panel)(const panel_product *product);

    /* These take any `count`. `out` may be `in`, and `bias` may be NULL. */
    void (*rms_norm)(const float *in, const float *weight, const float *bias, float epsilon, size_t count, float *out);
    void (*layer_norm)(const float *in, const float *weight, const float *bias, float epsilon, size_t count,
                       float *out);
    /* RoPE: rotates each pair (values[i], values[pairs + i]). `table` holds `pairs` cosines and then `pairs` sines. */
    void (*rotate)(float *values, const float *table, size_t pairs);
    void (*to_half)(const float *values, size_t count, uint16_t *out); /* clamps to the largest finite half */
    /* out = out * keep + in * take */
    void (*blend)(float *out, float keep, const float *in, float take, size_t count);
    void (*silu_gate)(const float *gate, float *up, size_t count); /* up *= silu(gate) */
    void (*gelu_gate)(const float *gate, float *up, size_t count);
    void (*sigmoid_gate)(const float *gate, float *up, size_t count);
    void (*softplus_gate)(const float *gate, float *up, size_t count);
    void (*scaled_tanh)(float *values, size_t count, float inner, float outer); /* outer * tanh(inner * value) */
    void (*gelu)(float *values, size_t count);
    void (*relu_squared)(float *values, size_t count);
    /* up = (clamp(up, -limit, limit) + 1) * g * sigmoid(alpha * g), where g = min(gate, limit) */
    void (*clamped_swiglu)(const float *gate, float *up, float alpha, float limit, size_t count);
    float (*dot)(const float *a, const float *b, size_t count);

    /* out = bias + the sum over taps of inputs[tap] * row `tap` of the weights, or the SiLU of that. `bias` may be
     * NULL. Here and in `product`, `count` is a multiple of 16. */
    void (*convolve)(const float *const *inputs, const float *weights, size_t weight_stride, uint32_t taps,
                     const float *bias, bool silu, size_t count, float *out);
    void (*product)(const float *a, const float *b, size_t count, float *out); /* element by element */
    void (*advance_delta)(const delta_run *run);
    void (*scan)(const scan_run *run);

    integer_kv_kernels integer_kv;
    vocab_kernels vocab;
} kernels;

/* Chooses a table. `name` is an instruction set, or else "auto" or NULL for the best that this CPU has. */
pl_status kernels_select(const char *name, const kernels **out, pl_error *error);

/* Lists the tables that this CPU can run, with scalar first and the best last. Returns NULL past the end. */
const kernels *kernels_available(size_t index);
