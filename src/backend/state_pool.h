/* The shapes of the pools in which a backend keeps sequences' state between passes.
 *
 * A pool is an array of equal pages, and each page holds state for all of the pool's layers. Layers whose state differs
 * in shape, in head size for example, need separate pools. */
#pragma once

#include "backend/op.h"
#include "base/error.h"

/* How the KV cache stores its numbers. Attention over the first two is in floats, and over k12v8 in integers. */
typedef enum { KV_F16, KV_Q8_0, KV_K12V8, KV_CPU_DEFAULT = KV_K12V8 } kv_type;

/* A NULL name leaves `*out` as it is. */
pl_status kv_type_parse(const char *name, kv_type *out, pl_error *error);
const char *kv_type_name(kv_type type);

typedef struct {
    kv_type type;
    uint32_t heads, kv_heads, head_dim; /* kv_heads divides heads */
    bool windowed;                      /* a span finds these pages through `window_pages`, not `pages` */
} kv_shape;

/* The compressed cache of latent attention, which all heads share. */
typedef struct {
    kv_type type;
    uint32_t dim, rope_dim; /* of the latent, which OP_WIDTH_UNIT divides, and of the rotary key */
} latent_shape;

typedef enum {
    STATE_KV,         /* a page holds the keys and values of PAGE_TOKENS positions */
    STATE_INDEX,      /* a page holds the keys of sparse attention's indexer for as many */
    STATE_LATENT,     /* a page holds the latents and rotary keys of as many */
    STATE_DELTA_NET,  /* a page holds one sequence's recurrent state, whose bytes are the same on any host */
    STATE_SHORT_CONV, /* likewise */
    STATE_MAMBA,      /* likewise */
} state_kind;

typedef struct {
    state_kind kind;
    uint32_t layers, page_count;
    union {
        kv_shape kv;
        indexer_config index;
        latent_shape latent;
        delta_config delta;
        conv_config conv;
        mamba_config mamba;
    };
} state_pool_shape;

/* The halves that an indexer keeps in a page: a key for each position, and one for each group. */
static inline size_t index_page_values(const indexer_config *index) {
    return (size_t)(PAGE_TOKENS + PAGE_TOKENS / index->group_size) * index->head_dim;
}

/* The floats that one value head of a delta net keeps: the earlier inputs of its convolution, then its matrix. */
static inline size_t delta_head_values(const delta_config *delta) {
    return (size_t)(3 * (delta->taps - 1) + delta->head_dim) * delta->head_dim;
}

/* The floats that a convolution keeps: its earlier inputs. */
static inline size_t conv_state_values(conv_config conv) {
    return (size_t)(conv.taps - 1) * conv.channels;
}

static inline size_t mamba_head_values(const mamba_config *mamba) {
    return (size_t)mamba->head_dim * mamba->state_size;
}

/* Whether a layer keeps the same in pools of these two shapes. Their numbers of layers and pages do not matter. */
bool state_pool_holds_same(const state_pool_shape *a, const state_pool_shape *b);

/* The size of one page, which is the same on every backend. */
uint64_t state_pool_page_bytes(const state_pool_shape *shape);

/* The span's page table for a pool of this shape. */
static inline const uint32_t *span_pages(const batch_span *span, const kv_shape *shape) {
    return shape->windowed ? span->window_pages : span->pages;
}
