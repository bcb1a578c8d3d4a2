/* A trained draft head on disk: a few layers that read a target's hidden states. Opening reads headers, and checks that
 * the head fits the target. */
#pragma once

#include "loader/source.h"
#include "models/head_config.h"

typedef struct {
    const model_config *body;                       /* the head's layers */
    const layer_tensors *layers;                    /* an entry for each of them */
    const weight_tensor *predecessors, *successors; /* DFlash2's codebooks; otherwise NULL */
    const pl_token *token_map;                      /* the token of each logit, if the config has own_tokens */
} head_tensors;

typedef struct head_source head_source;

/* `path` is a GGUF file or a Hugging Face folder. One that cannot be read is NOT_A_HEAD, and is left for source_open to
 * describe, so this fails only when out of memory. */
pl_status head_kind_at(const char *path, head_kind *out, pl_error *error);

/* Opens any kind of head. `options` may be NULL. */
pl_status head_open(const char *path, const source_options *options, const model_source *target, head_source **out,
                    pl_error *error);

/* Whether the model's files have tensors of a multi-token prediction head, usable or not. */
bool source_has_mtp(const model_source *model);

/* The head inside the target's own files, which must stay open until its weights are read. */
pl_status head_open_mtp(const model_source *target, head_source **out, pl_error *error);

void head_close(head_source *source);

/* These live as long as the source. */
const head_config *head_source_config(const head_source *source);
const head_tensors *head_source_tensors(const head_source *source);
uint64_t head_weight_bytes(const head_source *source);

/* Hashes the weights, as they are held, and the settings that shape the keys and values of the context of a head
 * that drafts blocks. */
pl_status head_digest(const head_source *source, kv_type kv, uint64_t digest[2], pl_error *error);
