/* The arithmetic. Every table gives the same bits; docs/exactness.md says how. Kernels neither allocate nor thread. */
#pragma once

#include "base/error.h"
#include "kernels/packed.h"
#include "kernels/vocab.h"

/* Rises whenever a change alters the bits of any logit. Stored state must carry it. */
enum { ARITHMETIC_VERSION = 1 };

/* Some groups of a packed matrix times one tile of input rows. */
typedef struct {
    const packed_matrix *matrix;
    size_t first_group, groups;
    const void *inputs; /* block b of row r is entry b * tile_rows + r; all tile_rows of them are readable */
    uint32_t rows;      /* 1 to tile_rows */
    const float *bias;  /* or NULL */
    float *out;
    size_t out_stride;
    bool add; /* to what `out` holds */
} matmul_tile;

/* Attention works on panels of 32 x 32 values: keys as [dimension][position], values as [position][dimension]. */
enum { PANEL = 32, PANEL_PREFETCHES = 4 };

typedef struct {
    int8_t q[PANEL][PANEL];
    uint16_t scales[PANEL]; /* one for each position */
} q8_panel;

typedef enum { PANEL_F16, PANEL_Q8_KEYS, PANEL_Q8_VALUES } panel_kind;

/* out[i][j] += the sum of a[i][k] * panel[k][j], for k from `first` to end - 1 in turn. */
typedef struct {
    panel_kind kind;
    const void *panel;
    const void *upcoming[PANEL_PREFETCHES]; /* that share of a panel is prefetched at each */
    uint32_t first, end;
    const float *a;
    float *out;
    size_t a_stride, out_stride;
    uint32_t rows;
    bool fresh; /* start from zero, not from `out` */
} panel_product;

/* Some rows of one head of a delta net. For each in turn, state *= decay; state += key x (value - key . state) *
 * strength; and query . state replaces the value. */
typedef struct {
    float *state; /* dim / PANEL strips of [key dimension][PANEL value dimensions] */
    size_t dim;
    float *inputs; /* for each row: a query, a key and a value */
    const float *decays, *strengths;
    uint32_t rows; /* at least 1 */
} delta_run;

typedef struct {
    const char *name;
    uint32_t lanes, tile_rows; /* lanes: outputs in a packed group; it divides RUN */

    /* `count` is a multiple of the kind's block. Block b goes to entry b * tile_rows of `out`. */
    void (*prepare_input[INPUT_KINDS])(const float *values, size_t count, void *out);
    void (*matmul[QUANT_TYPE_END])(const matmul_tile *tile);
    void (*decode_row)(const packed_matrix *matrix, uint32_t row, float *out);
    void (*multiply_panel)(const panel_product *product);

    /* Any `count`; `out` may be `in`; `bias` may be NULL. */
    void (*rms_norm)(const float *in, const float *weight, const float *bias, float epsilon, size_t count, float *out);
    void (*layer_norm)(const float *in, const float *weight, const float *bias, float epsilon, size_t count,
                       float *out);
    /* Turns values[i] with values[pairs + i]. `turn` holds the cosines, then the sines. */
    void (*rotate)(float *values, const float *turn, size_t pairs);
    void (*to_half)(const float *values, size_t count, uint16_t *out); /* saturates */
    /* out = out * keep + in * take */
    void (*blend)(float *out, float keep, const float *in, float take, size_t count);
    void (*silu_gate)(const float *gate, float *up, size_t count); /* up *= silu(gate) */
    void (*gelu_gate)(const float *gate, float *up, size_t count);
    void (*sigmoid_gate)(const float *gate, float *up, size_t count);
    void (*gelu)(float *values, size_t count);
    float (*dot)(const float *a, const float *b, size_t count);

    /* out = silu(the sum of inputs[tap] * that row of `weights`). `count` is a multiple of PANEL. */
    void (*convolve)(const float *const *inputs, const float *weights, size_t weight_stride, uint32_t taps,
                     size_t count, float *out);
    void (*advance_delta)(const delta_run *run);

    vocab_kernels vocab;
} kernels;

/* `name` is an instruction set, or "auto" or NULL for the best that this CPU has. */
pl_status kernels_select(const char *name, const kernels **out, pl_error *error);

/* The tables that this CPU can run, scalar first and the best last. NULL past the end. */
const kernels *kernels_available(size_t index);
