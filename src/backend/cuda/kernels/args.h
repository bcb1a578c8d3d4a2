/* What the host tells each kernel. No struct here has padding, since launches are compared as bytes. */
#pragma once

#include "backend/cuda/kernels/layout.h"
#include "backend/pick.h"

typedef struct {
    const uint8_t *tiles;
    const float *gains, *bias; /* by output; there may be no bias */
    uint32_t groups, chunks, format, tile_bytes;
} device_matrix;

typedef struct {
    float *values;
    uint32_t *halves; /* the same rows as inputs to a product, or NULL */
    uint32_t cols, chunks;
} device_rows; /* a row takes chunks * CHUNK floats */

typedef struct {
    const float *weight, *bias; /* no weight: no normalising */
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
    MAX_STREAMED_ROWS = 64, /* in tiles of 16. Tiled products have too few blocks for so few rows */
    PREPARE_WARPS = 12,
    MAX_RING_DEPTH = 3,
    TILED_WARPS = 8,
    TILED_ROW_TILES = 4,
    TILED_SIGNALS = TILED_ROW_TILES + 2 * TILED_WARPS, /* for one stage */
    MAX_TILED_STAGES = 3,
    SIGNAL_BYTES = 1024, /* at the start of shared memory */
};

/* As many as the registers of half a multiprocessor allow. */
#define STREAMED_WARPS(order) ((order) == INPUTS_FEW ? 16 : (order) == INPUTS_NARROW ? 12 : 8)

typedef struct {
    device_rows in; /* without halves, the kernel makes them in shared memory */
    device_norm norm;
    device_matrix matrices[PRODUCT_PARTS]; /* if gated, the second is the first's gate */
    device_rows outs[PRODUCT_PARTS];
    uint32_t block_ends[PRODUCT_PARTS]; /* a block works on one of the outputs */
    uint32_t rows, finish;
    uint32_t depth, slot_bytes;                          /* of a ring of tiles */
    uint32_t inputs_at, sums_at, scales_at, partials_at; /* in shared memory */
    uint32_t unused;
} product_args;

/* ---- Attention ---- */

enum { SEGMENT = 256, SEGMENT_PAGES = SEGMENT / PANEL, SLAB = 128, QUERY_TILE = 16, PROMPT_QUERY_TILES = 4 };

/* Rows of one sequence. */
typedef struct {
    const uint32_t *pages;
    uint32_t first_row, rows, position;
    uint32_t first_query, queries; /* query q is head q % sharing of row q / sharing. No queries: no work */
    uint32_t first_segment, end_segment;
    uint32_t part, parts; /* if several items share the queries, they are neighbours, and take a segment each */
    uint32_t unused;
} attention_item;

/* One segment's softmax of a tile of queries. */
typedef struct {
    float peaks[QUERY_TILE], sums[QUERY_TILE], values[QUERY_TILE][SLAB];
} attention_part;

typedef struct {
    const uint32_t *pages;
    uint32_t position, in_span; /* how many rows of its span precede it */
} row_place;

typedef struct {
    device_rows q, k, v, out, rotary_table; /* attention stores the keys and values too, if there are any */
    device_norm query_norm, key_norm;
    uint8_t *layer; /* in page 0 */
    uint64_t page_bytes;
    const row_place *places;
    const attention_item *items;
    attention_part *parts;
    uint32_t *arrivals; /* by part; zero between launches */
    uint32_t rows, item_count, kv_heads, sharing, head_dim, panels, slabs, window;
    float scale;
    uint32_t sees_ahead; /* to the end of a row's span */
} attention_args;

PORTABLE uint32_t attention_shared_bytes(uint32_t query_tiles, uint32_t panels) {
    return query_tiles * QUERY_TILE * ((panels * PANEL + SEGMENT) * 2 + SEGMENT_PAGES * 2 * 4);
}

/* ---- Moving rows ---- */

typedef struct {
    device_matrix tokens, positions; /* the second may have no tiles */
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
    const uint32_t *from_rows; /* NULL is each row's own */
    uint64_t first_col;
} copy_args;

typedef struct {
    device_rows in, out;
    device_norm norm;
    uint64_t adds; /* to `out` */
} norm_args;

enum { NORM_WARPS = 16 };

/* As backend_convolution. */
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
    uint32_t first_recent, first_emitted; /* places in the history and then the tail; past them if unused */
    int32_t slot;
    uint32_t wanted, edited, wants_candidates;
} device_pick;

/* Of PICK_BLOCK logits. The ranks are those of kernels/rank.h. */
typedef struct {
    uint64_t best, best_raw;
    float mass_raw; /* beside the best raw logit's */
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

/* Each gives a kernel's address. */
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
