/* Embeddings of the n-grams that end at each token, added to several residual streams (streams.h). Two layers share the
 * work, since each keeps a state of its own: the lookup remembers the last tokens, and the injection, which must come
 * next, remembers the inputs of its convolution.
 *
 *     gated[s] = value(embedding) * a gate from the product of key(embedding)[s] and stream[s], both normalised
 *     stream[s] += gated[s] + silu(conv(norm(gated[s]))) */
#pragma once

#include "layers/layer.h"

enum { NGRAM_TABLE, NGRAM_MULTIPLIERS, NGRAM_SIZES, NGRAM_OFFSETS, NGRAM_LOOKUP_TENSORS };

/* GGUF keeps the table outside the numbered blocks, so the lookup is added with NO_BLOCK. */
typedef struct {
    layer base;
    ngram_hash hash;
    uint32_t table_rows, head_dim;
    uint32_t folder_shards;                      /* into how many tensors a folder may have cut the table */
    char folder_names[NGRAM_LOOKUP_TENSORS][80]; /* see ngram_lookup_name_tensors */
} ngram_lookup_layer;

/* Names the tensors for a folder, which keeps them in a block. */
void ngram_lookup_name_tensors(ngram_lookup_layer *lookup, uint32_t block);

typedef struct {
    layer base;
    uint32_t streams, width;  /* the width is that of one stream */
    uint32_t embedding_width; /* of all the lookup's heads together */
    uint32_t taps, dilation;  /* of the convolution */
} ngram_injection_layer;

extern const layer_kind ngram_lookup_kind, ngram_injection_kind;
