/* A trained draft head on disk: a few layers that read a target's hidden states, and borrow its embedding and its
 * output head. Opening reads headers, and checks that the head fits the target. */
#pragma once

#include "loader/source.h"
#include "models/head_config.h"

typedef struct {
    const model_config *body;                       /* the head's layers */
    const layer_tensors *layers;                    /* an entry for each of them */
    const weight_tensor *predecessors, *successors; /* DFlash2's codebooks; otherwise NULL */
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

/* Hashes the weights, as they are held, and the settings that shape the keys and values of a DFlash head's context. */
pl_status head_digest(const head_source *source, uint64_t digest[2], pl_error *error);
