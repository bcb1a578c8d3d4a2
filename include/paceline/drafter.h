/* Drafters: guessers of the next few tokens, which the engine verifies in one pass.
 *
 * A proposal is kept only when it equals the token that would have been sampled anyway, so no drafter can change an
 * answer. One that fails, or breaks the rules below, is detached from the rows concerned and the requests carry on.
 * Only a failure of `open` is reported.
 *
 * A drafter owns its weights and outlives its groups. A group holds its state for the rows of a batch, one row a
 * request, numbered from 0 in the order of joining. A row's *processed* tokens have been through the target; its
 * *pending* token is the newest, chosen but not yet processed. A round is `draft`, the target's pass, then `commit`.
 * Everything else is called only between rounds.
 *
 * One thread at a time calls a group, and every request waits for it. What a call is given is valid only during that
 * call, unless stated. Arrays "by row" have an entry for each of the group's rows. Structs grow as in paceline.h.
 */
#ifndef PACELINE_DRAFTER_H
#define PACELINE_DRAFTER_H

#include "paceline.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
    PL_DRAFT_MAX_DEPTH = 32,   /* proposals for one row in one round, and the stride of the arrays that hold them */
    PL_DRAFT_SOURCES = 4,      /* see pl_draft_round.sources */
    PL_DRAFT_CANDIDATES = 8,   /* see pl_draft_verified */
    PL_CHECKPOINT_TOKENS = 32, /* positions in one page of a checkpoint */
};

/* What a group is opened for. */
typedef struct pl_draft_setup {
    size_t size;
    uint32_t vocab_size;
    uint32_t max_rows;
    uint32_t context_width; /* floats of context for one token: tap_count times the target's width */
} pl_draft_setup;

/* A row that joins: a new request, or one that resumes. */
typedef struct pl_draft_row {
    size_t size;
    const pl_token *tokens; /* the prompt, then the output so far */
    uint32_t token_count, prompt_count;
    uint32_t processed; /* the row starts with this many of them, below token_count; later calls bring the rest */
    uint32_t max_count; /* the most tokens that it will ever have, proposals included */

    /* As in pl_request_options, with defaults resolved. Banned end tokens are in logit_bias. */
    uint64_t seed;
    float temperature, top_p, min_p, repeat_penalty, presence_penalty, frequency_penalty;
    uint32_t top_k, repeat_last_n;
    const pl_logit_bias *logit_bias;
    size_t logit_bias_count;

    /* Text may pass from one row to another only if both have cache_prompt and their salts are equal. */
    bool cache_prompt;
    uint64_t cache_salt[2]; /* a hash of the request's */

    /* Pages from `capture` for the first checkpoint_tokens, at most `processed`. The last may have been captured from
     * a row that went on differently. The array and the pages are borrowed until `materialize` returns; without that
     * member, until `append` does. */
    const void *const *checkpoint;
    uint32_t checkpoint_tokens;

    double typical_p; /* as in pl_request_options */

    const struct pl_target_pages *target_pages; /* only the library's own drafters can read this */
} pl_draft_row;

/* The first half of a round. Proposal i of row r is at [r * PL_DRAFT_MAX_DEPTH + i]. */
typedef struct pl_draft_round {
    size_t size;
    const pl_token *pending; /* by row; negative for a row that sits this round out */
    const uint32_t *depth;   /* by row: the most proposals wanted, which may be 0 */
    const uint32_t *steps;   /* by row: the output index of the first proposal, for pl_draft_noise */
    float floor;             /* a hint: stop once the product of a row's confidences is below this */

    /* For the drafter to fill. They start as 0 proposals, confidence 0.5 and source 0. */
    uint32_t *lengths; /* by row */
    pl_token *tokens;
    float *confidence; /* the chance of being accepted if those before it are; the engine calibrates it */
    uint8_t *sources;  /* below PL_DRAFT_SOURCES: methods within one drafter, to be calibrated apart */

    /* NULL without the lookup drafter. Writes up to `most` tokens that lookup expects after the row's pending token and
     * the `count` proposals in `after`, with their confidences, and returns how many. It stops before their product
     * falls below `floor`. count + most is at most PL_DRAFT_MAX_DEPTH. */
    uint32_t (*look_up)(const struct pl_draft_round *round, uint32_t row, const pl_token *after, uint32_t count,
                        uint32_t most, float floor, pl_token *tokens, float *confidence);
    const void *engine; /* for look_up */
} pl_draft_round;

/* Token ids in the memory of the device that runs the target, laid out as pl_draft_round.tokens. The caller owns it. */
typedef struct pl_draft_buffer {
    size_t size;
    const char *device; /* "cpu", for which `memory` is an ordinary pointer, or "cuda" */
    void *memory;
    void *stream; /* on "cuda", the cudaStream_t on which to write the ids; the target's pass is queued behind them */
} pl_draft_buffer;

/* The target's likeliest tokens after `previous` and `token`, best first, by raw logit. */
typedef struct pl_draft_verified {
    pl_token previous, token;          /* `previous` is -1 at position 0 */
    pl_token ids[PL_DRAFT_CANDIDATES]; /* -1 past the end of a tiny vocabulary */
    float logits[PL_DRAFT_CANDIDATES];
} pl_draft_verified;

/* Tokens that stay. The target has processed them, unless fill emitted them and the drafter has no tap_layers. */
typedef struct pl_draft_update {
    size_t size;
    const uint32_t *lengths;       /* by row; 0 for a row that takes no part */
    const pl_token *const *tokens; /* by row */
    const float *const *context;   /* by row: context_width floats for each token; NULL without tap_layers */

    /* By row, in `commit` with wants_candidates: the pending token's position, then those of the proposals verified,
     * rejected ones and other drafters' too. The engine gives fewer, or none, when they cost more than they win. */
    const uint32_t *verified_counts;
    const pl_draft_verified *const *verified;
    size_t context_stride; /* floats from one token's context to the next */
} pl_draft_update;

/* Fill one in and list it in pl_engine_options.drafters. It, and all that it points to, must outlive the engine.
 * Members marked optional may be NULL or 0. */
typedef struct pl_drafter {
    size_t size;
    void *self;
    const char *name; /* in statistics, and unlike any other drafter's */

    /* Optional. Names the checkpoints' format, weights and settings; pages are shared only under an equal name. */
    const char *name_space;
    size_t checkpoint_bytes; /* of one page */

    /* Optional. Up to 64 target layers, counted from 0, whose outputs are concatenated in this order into `context`.
     * Tokens that a row joins with have none. If the target has several residual streams, an output is their mean, and
     * the numbers after its last layer's are the single streams there. */
    const uint32_t *tap_layers;
    uint32_t tap_count;
    bool wants_candidates;

    /* Makes a group with no rows. */
    pl_status (*open)(void *self, const pl_draft_setup *setup, void **group, pl_error *error);
    /* Frees a group and its rows, even in the middle of a round. */
    void (*dispose)(void *group);
    uint32_t (*row_count)(const void *group);

    /* Does all that can fail in adding a row, and changes nothing. Only `row_count` may be called between
     * this and one of the next two. */
    pl_status (*prepare_append)(void *group, const pl_draft_row *row, void **prepared, pl_error *error);
    void (*append)(void *group, void *prepared);
    void (*dispose_prepared)(void *group, void *prepared);
    /* Optional. Copies whatever the rows still borrow. After a failure, the rows that borrow are filtered out. */
    pl_status (*materialize)(void *group, pl_error *error);
    /* Keeps the listed rows, in that order, and frees the others. */
    void (*filter_rows)(void *group, const uint32_t *keep, uint32_t count);

    /* Proposes tokens to follow each pending one. A row with no proposals still takes its pending token in. If this,
     * the pass, `commit` or `consume` fails, the next call filters out the rows that took part. */
    pl_status (*draft)(void *group, const pl_draft_round *round, pl_error *error);
    /* Ends the round. Each row in it keeps `lengths` tokens: the pending one and the proposals accepted. */
    pl_status (*commit)(void *group, const pl_draft_update *kept, pl_error *error);
    /* Optional. Takes in tokens chosen elsewhere, such as prompt chunks and another drafter's proposals, but never the
     * pending one. Without it, a row that falls behind leaves and joins again. */
    pl_status (*consume)(void *group, const pl_draft_update *tokens, pl_error *error);

    /* Optional. As `draft`, but fills only round->lengths, and leaves the ids in `buffer`, where they need not be until
     * the device's queued work has run. PL_ERR_UNSUPPORTED declines the call and changes nothing: return it for a
     * device that you do not know. On a GPU, an id outside the vocabulary ends its row's draft. */
    pl_status (*draft_device)(void *group, const pl_draft_round *round, const pl_draft_buffer *buffer, pl_error *error);
    /* Optional. What draft_device would propose, or its first positions. Starts no round and changes nothing. */
    pl_status (*preview)(void *group, const pl_draft_round *round, const pl_draft_buffer *buffer, pl_error *error);

    /* Optional, with name_space. Writes page `index` of a row's checkpoint: checkpoint_bytes, free of pointers, with
     * the state of the processed tokens from position index * PL_CHECKPOINT_TOKENS on. Returns how many positions the
     * page holds, which may be 0. Any first few of them must be usable without the rest. */
    uint32_t (*capture)(void *group, uint32_t row, uint32_t index, void *page);
    /* Optional. A row's request has ended with these tokens, prompt first. The row is filtered out next. */
    void (*finish)(void *group, uint32_t row, const pl_token *tokens, uint32_t count);

    /* Optional, for a drafter that puts off its work on the tokens that it takes in. Returns how many of them the row's
     * next draft would compute first. The engine asks for that draft only once it is worth their time, and the row
     * joins only when its prompt is over. Not with tap_layers. */
    uint32_t (*backlog)(const void *group, uint32_t row);
    /* It makes its proposals one by one and stops at pl_draft_round.floor, so it may be asked for more of them than
     * would pay on average. */
    bool stops_at_floor;
} pl_drafter;

#define PL_DRAFTER_INIT                                                                                                \
    { .size = sizeof(pl_drafter) }

/* Above temperature 0 the engine samples, of the tokens that top_k, top_p and min_p leave, the one with the most
 * logit / temperature + this noise. A drafter that does the same with its own logits agrees with it more often. */
PL_API double pl_draft_noise(uint64_t seed, uint32_t step, pl_token token);

#ifdef __cplusplus
}
#endif

#endif
