/* What a trained draft head is, apart from its layers. A head reads the hidden states of a larger model, its target,
 * and borrows that model's embedding and output head. docs/heads.md describes both kinds. */
#pragma once

#include "config/family.h"
#include "paceline/paceline.h"

enum { HEAD_MAX_TAPS = 64, HEAD_MAX_BLOCK = 64, HEAD_MAX_CANDIDATES = 64 };

typedef enum { HEAD_DFLASH, HEAD_MTP, HEAD_KINDS } head_kind;

typedef struct {
    head_kind kind;
    uint32_t width, vocab_size;              /* its own and the target's */
    uint32_t taps[HEAD_MAX_TAPS], tap_count; /* the target's blocks whose outputs it reads */

    /* DFlash. A logit becomes cap * tanh(scale * logit / cap), or with a cap of 0 is only scaled. */
    uint32_t block; /* the rows of one draft: the pending token, then masks */
    pl_token mask_token;
    float logit_scale, logit_cap;

    /* DFlash2; otherwise 0. */
    uint32_t selector_rank, selector_candidates;
} head_config;

/* Its body's config needs model_config_free, after a failure too. */
typedef struct {
    head_config config;
    model_description body;
} head_description;
