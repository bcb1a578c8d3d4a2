/* A trained draft head on disk: a few layers that read a target's hidden states, and borrow its embedding and its
 * output head. Opening reads headers, and checks that the head fits the target. */
#pragma once

#include "loader/source.h"

enum { HEAD_MAX_LAYERS = 64, HEAD_MAX_TAPS = 64, HEAD_MAX_BLOCK = 64, HEAD_MAX_CANDIDATES = 64 };

typedef enum { HEAD_DFLASH, HEAD_MTP, HEAD_KINDS } head_kind;

typedef struct {
    head_kind kind;
    model_config body;                       /* its own layers */
    uint32_t taps[HEAD_MAX_TAPS], tap_count; /* the target's layers whose outputs it reads */

    /* DFlash. */
    uint32_t block; /* rows of a draft: the pending token, then masks */
    pl_token mask_token;
    bool sees_ahead[HEAD_MAX_LAYERS];
    float logit_scale,
        logit_cap; /* a logit becomes cap * tanh(scale * logit / cap), or with a cap of 0 is only scaled */

    /* DFlash2; otherwise 0. */
    uint32_t conv_taps, conv_group;
    uint32_t selector_rank, selector_candidates;
} head_config;

typedef struct {
    const weight_tensor *base, *projection;
} convolution_tensors;

/* Those that a kind of head lacks are NULL. */
typedef struct {
    model_tensors body; /* layers and output_norm */
    const weight_tensor *fc, *hidden_norm, *embedding_norm;
    convolution_tensors around_attention[HEAD_MAX_LAYERS], around_ffn[HEAD_MAX_LAYERS];
    const weight_tensor *selector, *predecessors, *successors;
} head_tensors;

typedef struct head_source head_source;

/* `path` is a GGUF file or a Hugging Face folder. `options` may be NULL. */
pl_status head_open_dflash(const char *path, const source_options *options, const model_config *target,
                           head_source **out, pl_error *error);

/* The head inside the target's own files, which must stay open until its weights are read. */
pl_status head_open_mtp(const model_source *target, head_source **out, pl_error *error);

void head_close(head_source *source);

/* These live as long as the source. */
const head_config *head_source_config(const head_source *source);
const head_tensors *head_source_tensors(const head_source *source);
uint64_t head_weight_bytes(const head_source *source);

/* Hashes the weights, as they are held, and the settings that shape the keys and values of the context. */
pl_status head_digest(const head_source *source, uint64_t digest[2], pl_error *error);
