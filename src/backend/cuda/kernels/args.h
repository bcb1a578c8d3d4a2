/* The arguments that the host passes to each CUDA kernel. No struct here may have padding, because launches are
 * compared byte for byte to find a cached graph. */
#pragma once

#include "backend/cuda/kernels/layout.h"
#include "backend/pick.h"

typedef struct {
    const uint8_t *tiles;
    const float *gains, *bias; /* one for each output; `bias` may be NULL */
    uint32_t groups, chunks, format, tile_bytes;
} device_matrix;

typedef struct {
    float *values;
    uint32_t *halves; /* the same rows, converted for a product to read; or NULL */
    uint32_t cols, chunks;
} device_rows; /* a row takes chunks * CHUNK floats */

typedef struct {
    const float *weight, *bias; /* with a NULL weight, the rows are not normalised */
    float epsilon;
    uint32_t centred;
} device_norm;

/* ---- Matrix products ---- */

typedef enum { FINISH_STORE, FINISH_ADD, FINISH_GELU, FINISH_SILU_GATED, FINISH_GELU_GATED } finish_kind;

PORTABLE uint32_t is_gated(uint32_t finish) {
    return finish >= FINISH_SILU_GATED;
}

enum {
    PRODUCT_PARTS = 3,
    MAX_STREAMED_ROWS = 64, /* up to here the tiled kernel would have too few thread blocks */
    PREPARE_WARPS = 12,
    MAX_RING_DEPTH = 3,
    TILED_WARPS = 8,
    TILED_ROW_TILES = 4,
    TILED_SIGNALS = TILED_ROW_TILES + 2 * TILED_WARPS, /* for one stage */
    MAX_TILED_STAGES = 3,
    SIGNAL_BYTES = 1024, /* at the start of shared memory */
};

/* The most warps whose registers fit in half a multiprocessor. */
#define STREAMED_WARPS(order) ((order) == INPUTS_FEW ? 16 : (order) == INPUTS_NARROW ? 12 : 8)

typedef struct {
    device_rows in; /* if it has no halves, the kernel makes them in shared memory */
    device_norm norm;
    device_matrix matrices[PRODUCT_PARTS]; /* if gated, the second is the first's gate */
    device_rows outs[PRODUCT_PARTS];
    uint32_t block_ends[PRODUCT_PARTS]; /* where each output's thread blocks end */
    uint32_t rows, finish;
    uint32_t depth, slot_bytes;                          /* of the ring buffer of tiles */
    uint32_t inputs_at, sums_at, scales_at, partials_at; /* offsets in shared memory */
    uint32_t unused;
} product_args;

/* ---- Attention ---- */

enum { SEGMENT = 256, SEGMENT_PAGES = SEGMENT / PANEL, SLAB = 128, QUERY_TILE = 16, PROMPT_QUERY_TILES = 4 };

/* One piece of attention's work: some queries of one sequence, over a range of segments. */
typedef struct {
    const uint32_t *pages;
    uint32_t first_row, rows, position;
    uint32_t first_query, queries; /* query q is head q % sharing of row q / sharing; an item with none is padding */
    uint32_t first_segment, end_segment;
    uint32_t part, parts; /* items that share their queries are neighbours, and take one segment each */
    uint32_t unused;
} attention_item;

/* One segment's softmax of a tile of queries. */
typedef struct {
    float peaks[QUERY_TILE], sums[QUERY_TILE], values[QUERY_TILE][SLAB];
} attention_part;

typedef struct {
    const uint32_t *pages;
    uint32_t position, in_span; /* `in_span` counts the rows of its span that come before it */
} row_place;

typedef struct {
    device_rows q, k, v, out, rotary_table; /* if k and v are given, the attention kernel also stores them */
    device_norm query_norm, key_norm;
    uint8_t *layer; /* where this layer's panels start in page 0 */
    uint64_t page_bytes;
    const row_place *places;
    const attention_item *items;
    attention_part *parts;
    uint32_t *arrivals; /* a counter for each part, which is zero between launches */
    uint32_t rows, item_count, kv_heads, sharing, head_dim, panels, slabs, window;
    float scale;
    uint32_t sees_ahead; /* a row also sees the later rows of its span */
} attention_args;

PORTABLE uint32_t attention_shared_bytes(uint32_t query_tiles, uint32_t panels) {
    return query_tiles * QUERY_TILE * ((panels * PANEL + SEGMENT) * 2 + SEGMENT_PAGES * 2 * 4);
}

/* ---- Moving rows ---- */

typedef struct {
    device_matrix tokens, positions; /* `positions` has no tiles if the model lacks that table */
    device_rows out;
    const pl_token *ids, *slots;
    const row_place *places;
    uint32_t vocab_size;
    float gain; /* of the token's embedding */
} embed_args;

typedef struct {
    device_rows out;
    const float *frequencies;
    const row_place *places;
    uint32_t pairs;
    float gain;
} rotary_args;

typedef struct {
    device_rows in, out;
    const uint32_t *from_rows; /* the input row for each output row; NULL for the same row */
    uint64_t first_col;
} copy_args;

typedef struct {
    device_rows in, out;
    device_norm norm;
    uint64_t adds; /* add to `out`, instead of replacing it */
} norm_args;

enum { NORM_WARPS = 16 };

/* See convolve_op in backend/op.h. */
typedef struct {
    device_rows in, out, weights;
    const float *base;
    const row_place *places;
    uint32_t taps, group, side, adds;
} convolve_args;

/* ---- Picking ---- */

enum { PICK_BLOCK = 256, PICK_CHUNK_BLOCKS = 16, PICK_CHUNK = PICK_BLOCK * PICK_CHUNK_BLOCKS, PICK_THREADS = 512 };

typedef struct {
    sample_params params; /* its bias is on the device */
    const pl_token *history, *tail;
    uint64_t noise_key;
    uint32_t history_count, tail_count;
    uint32_t first_recent, first_emitted; /* indices into the history followed by the tail; past its end if unused */
    int32_t slot;
    uint32_t wanted, edited, wants_candidates;
} device_pick;

/* Summarises PICK_BLOCK logits. The ranks are those of kernels/rank.h. */
typedef struct {
    uint64_t best, best_raw;
    float mass_raw; /* the probability mass, relative to that of the best raw logit */
    float mass;     /* scratch */
} block_summary;

typedef struct {
    device_rows logits;
    float *edited; /* laid out as the logits */
    block_summary *summaries;
    const device_pick *picks;
    pl_token *slots;
    pick_result *results; /* in host memory */
} pick_args;

enum { SUMMARISE_SHARED_BYTES = PICK_CHUNK * 9, CHOOSE_SHARED_BYTES = 2048 + PICK_THREADS / WARP * PICK_BLOCK * 4 };

typedef union {
    product_args product;
    attention_args attention;
    embed_args embed;
    rotary_args rotary;
    copy_args copy;
    norm_args norm;
    convolve_args convolve;
    pick_args pick;
} kernel_args;

/* Each of these returns the address of a kernel. */
#ifdef __cplusplus
extern "C" {
#endif
const void *prepare_kernel(void);
const void *streamed_product_kernel(input_order order);
const void *tiled_product_kernel(void);
const void *store_kv_kernel(bool q8);
const void *attention_kernel(bool q8, bool prompt);
const void *embed_kernel(void);
const void *rotary_kernel(void);
const void *copy_kernel(void);
const void *norm_kernel(void);
const void *convolve_kernel(void);
const void *summarise_kernel(void);
const void *choose_kernel(void);
#ifdef __cplusplus
}
#endif
