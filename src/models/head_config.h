/* What a trained draft head is, apart from its layers. A head reads the hidden states of a larger model, its target,
 * and may borrow that model's embedding and output head. */
#pragma once

#include "config/family.h"
#include "models/head_kind.h"
#include "paceline/paceline.h"

enum { HEAD_MAX_TAPS = 64, HEAD_MAX_BLOCK = 64, HEAD_MAX_CANDIDATES = 64 };

typedef struct {
    head_kind kind;
    uint32_t width, vocab_size;              /* the target's */
    uint32_t taps[HEAD_MAX_TAPS], tap_count; /* the target's blocks whose outputs it reads */
    uint32_t own_tokens; /* if not 0, it has logits for only this many tokens, which head_tensors.token_map names */

    /* DFlash and DSpark. A logit becomes cap * tanh(scale * logit / cap), or with a cap of 0 is only scaled. */
    uint32_t block; /* the rows of one draft: the pending token, then masks */
    pl_token mask_token;
    bool first_row_guesses; /* each row guesses the token after its own. Otherwise each mask guesses its own */
    float logit_scale, logit_cap;

    /* DFlash2; otherwise 0. */
    uint32_t selector_rank, selector_candidates;
} head_config;

static inline uint32_t head_context_width(const head_config *config) {
    return config->tap_count * config->width;
}

static inline uint32_t head_logit_count(const head_config *config) {
    return config->own_tokens ? config->own_tokens : config->vocab_size;
}

/* Its body's config needs model_config_free, after a failure too. */
typedef struct {
    head_config config;
    model_description body;
} head_description;
