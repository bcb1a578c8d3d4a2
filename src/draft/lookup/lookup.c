/* The drafter contract for lookup. A sequence's state is an index of its tokens. It keeps no checkpoints, because the
 * index is rebuilt faster than one could be stored. */
#include "draft/lookup/lookup.h"

#include <string.h>

#include "base/error.h"
#include "base/mem.h"
#include "base/mix.h"
#include "draft/lookup/hunch.h"
#include "draft/lookup/ranker.h"

enum {
    SEQUENCE_TOKENS = 32768 - HISTORY_UNDO, /* 28 bytes each */
    STORED_TOKENS = 131072 - HISTORY_UNDO,  /* 36 bytes each */
    SHARED_CONTEXTS = 65536,                /* 64 bytes each */
    PRIVATE_CONTEXTS = 1024,
    STORED_PER_REPLY = 8192, /* one long reply neither stalls the step nor displaces all the others */
    STORED_LEAD_IN = 8,      /* tokens of the prompt kept before a reply, so that its first words can be found */
};

typedef struct {
    history replies;
    recycler recycled;
} shared_memory;

typedef struct {
    history text;
    recycler private_recycled; /* without cache_prompt */
    evidence_sources sources;

    /* The target's candidates in the last pass, whose first row was that of token `verified_from` of the text. */
    pl_draft_verified verified[PL_DRAFT_MAX_DEPTH + 1];
    uint32_t verified_count;
    uint64_t verified_from;
} lookup_sequence;

typedef struct {
    shared_memory *shared;
    lookup_sequence **sequences, **spare; /* `spare` is room for reordering */
    uint32_t count, capacity;
} lookup_group;

static void sequence_destroy(lookup_sequence *seq) {
    if (!seq) return;
    history_free(&seq->text);
    recycler_free(&seq->private_recycled);
    mem_free(seq);
}

static void push_all(history *h, uint64_t owner, const pl_token *tokens, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) history_push(h, owner, tokens[i]);
}

static void group_dispose(void *self) {
    lookup_group *group = self;
    for (uint32_t index = 0; index < group->count; index++) sequence_destroy(group->sequences[index]);
    mem_free(group->sequences);
    mem_free(group->spare);
    mem_free(group);
}

static pl_status group_open(void *self, const pl_draft_setup *setup, void **out, pl_error *error) {
    lookup_group *group = mem_zalloc(1, sizeof *group);
    if (!group) return error_no_memory(error);
    *group = (lookup_group){.shared = self, .capacity = setup->max_rows};
    group->sequences = mem_alloc(group->capacity, sizeof *group->sequences);
    group->spare = mem_alloc(group->capacity, sizeof *group->spare);
    if (!group->sequences || !group->spare) {
        group_dispose(group);
        return error_no_memory(error);
    }
    *out = group;
    return PL_OK;
}

static uint32_t group_row_count(const void *self) {
    return ((const lookup_group *)self)->count;
}

static pl_status group_prepare_append(void *self, const pl_draft_row *joining, void **prepared, pl_error *error) {
    lookup_group *group = self;
    if (group->count == group->capacity)
        return error_set(error, PL_ERR_INVALID, "the lookup drafter was opened for %u sequences", group->capacity);
    lookup_sequence *seq = mem_zalloc(1, sizeof *seq);
    if (!seq || !history_alloc(&seq->text, MIN(joining->max_count, SEQUENCE_TOKENS), false) ||
        (!joining->cache_prompt && !recycler_init(&seq->private_recycled, PRIVATE_CONTEXTS))) {
        sequence_destroy(seq);
        return error_no_memory(error);
    }
    seq->sources = (evidence_sources){
        .text = &seq->text,
        .replies = joining->cache_prompt ? &group->shared->replies : NULL,
        .recycled = joining->cache_prompt ? &group->shared->recycled : &seq->private_recycled,
        .owner = joining->cache_salt[0] ^ mix_bits(joining->cache_salt[1]),
        .prompt_count = joining->prompt_count,
        .temperature = joining->temperature,
        .seed = joining->seed,
    };
    push_all(&seq->text, 0, joining->tokens, joining->processed);
    *prepared = seq;
    return PL_OK;
}

static void group_append(void *self, void *prepared) {
    lookup_group *group = self;
    group->sequences[group->count++] = prepared;
}

static void group_dispose_prepared(void *self, void *prepared) {
    (void)self;
    sequence_destroy(prepared);
}

static void group_filter_rows(void *self, const uint32_t *keep, uint32_t count) {
    lookup_group *group = self;
    for (uint32_t i = 0; i < count; i++) {
        group->spare[i] = group->sequences[keep[i]];
        group->sequences[keep[i]] = NULL;
    }
    for (uint32_t index = 0; index < group->count; index++) sequence_destroy(group->sequences[index]);
    memcpy(group->sequences, group->spare, count * sizeof *group->sequences);
    group->count = count;
}

static uint8_t source_of(const float *features) {
    float own = features[FEATURE_REQUEST + MATCH_LENGTH], stored = features[FEATURE_REPLIES + MATCH_LENGTH];
    if (stored > own) return LOOKUP_FROM_REPLIES;
    if (own > 0 || features[FEATURE_REPLACES] > 0 || features[FEATURE_INSERTS] > 0) return LOOKUP_FROM_REQUEST;
    return LOOKUP_FROM_CANDIDATES;
}

/* The last pass's rows for the newest token of the text, if that pass chose it. */
static last_pass find_last_pass(const lookup_sequence *seq) {
    uint64_t row = seq->text.count - 2 - seq->verified_from;
    if (row >= seq->verified_count || seq->verified[row].token != history_token(&seq->text, 1)) return (last_pass){0};
    return (last_pass){&seq->verified[row], row + 1 < seq->verified_count ? &seq->verified[row + 1] : NULL};
}

typedef struct {
    pl_token token;
    float chance; /* 0 if there is no guess */
    uint8_t source;
} guess;

static guess guess_next(const lookup_sequence *seq, uint32_t step, last_pass last) {
    evidence found, hunches;
    float chances[EVIDENCE_MAX_CANDIDATES];
    evidence_gather(&seq->sources, step, &found);
    uint32_t best = ranker_weigh(&found, chances);
    if (last.chosen && chances[best] < HUNCH_BELOW) {
        hunch_gather(&seq->sources, step, last, &found, chances, &hunches);
        best = ranker_weigh_hunches(&hunches, chances);
        return hunches.count ? (guess){hunches.candidates[best].token, chances[best], LOOKUP_FROM_HUNCH} : (guess){0};
    }
    const evidence_candidate *c = &found.candidates[best];
    return found.count ? (guess){c->token, chances[best], source_of(c->features)} : (guess){0};
}

/* Extends the sequence's text one guess at a time, then takes it all back. */
uint32_t lookup_propose(void *group, uint32_t index, const lookup_query *query, pl_token *tokens, float *confidence,
                        uint8_t *sources) {
    lookup_sequence *seq = ((lookup_group *)group)->sequences[index];
    uint64_t processed = seq->text.count;
    history_push(&seq->text, 0, query->pending);
    last_pass last = query->count ? (last_pass){0} : find_last_pass(seq);
    push_all(&seq->text, 0, query->after, query->count);
    uint32_t length = 0;
    for (float reach = 1; length < query->most; length++) {
        guess next = guess_next(seq, query->step + query->count + length, length ? (last_pass){0} : last);
        reach *= next.chance;
        if (next.chance == 0 || reach < query->floor) break;
        tokens[length] = next.token;
        confidence[length] = next.chance;
        sources[length] = next.source;
        history_push(&seq->text, 0, next.token);
    }
    while (seq->text.count > processed) history_pop(&seq->text);
    return length;
}

static void propose(lookup_group *group, const pl_draft_round *round, pl_token *tokens) {
    for (size_t i = 0, first = 0; i < group->count; i++, first += PL_DRAFT_MAX_DEPTH) {
        if (round->pending[i] < 0 || !round->depth[i]) continue;
        lookup_query query = {round->pending[i], round->steps[i], .most = round->depth[i], .floor = round->floor};
        round->lengths[i] = lookup_propose(group, (uint32_t)i, &query, tokens + first, round->confidence + first,
                                           round->sources + first);
    }
}

static pl_status group_draft(void *self, const pl_draft_round *round, pl_error *error) {
    (void)error;
    propose(self, round, round->tokens);
    return PL_OK;
}

/* Drafting leaves no trace, so this serves as both `preview` and `draft_device`. */
static pl_status group_draft_into(void *self, const pl_draft_round *round, const pl_draft_buffer *buffer,
                                  pl_error *error) {
    if (strcmp(buffer->device, "cpu") != 0)
        return error_set(error, PL_ERR_UNSUPPORTED, "the lookup drafter cannot write to the device '%s'",
                         buffer->device);
    propose(self, round, buffer->memory);
    return PL_OK;
}

/* Both `commit` and `consume`. */
static pl_status group_take(void *self, const pl_draft_update *update, pl_error *error) {
    (void)error;
    lookup_group *group = self;
    for (uint32_t index = 0; index < group->count; index++) {
        if (!update->lengths[index]) continue;
        lookup_sequence *seq = group->sequences[index];
        uint32_t count = update->verified_counts ? MIN(update->verified_counts[index], COUNT_OF(seq->verified)) : 0;
        if (count) {
            seq->verified_from = seq->text.count;
            seq->verified_count = count;
            memcpy(seq->verified, update->verified[index], count * sizeof *seq->verified);
        }
        for (uint32_t i = 0; i < count; i++)
            recycler_learn(seq->sources.recycled, seq->sources.owner, &seq->verified[i]);
        push_all(&seq->text, 0, update->tokens[index], update->lengths[index]);
    }
    return PL_OK;
}

static void group_finish(void *self, uint32_t index, const pl_token *tokens, uint32_t count) {
    const evidence_sources *sources = &((lookup_group *)self)->sequences[index]->sources;
    if (!sources->replies || count <= sources->prompt_count) return;
    uint32_t first = sources->prompt_count - MIN(sources->prompt_count, STORED_LEAD_IN);
    push_all(sources->replies, sources->owner, tokens + first, MIN(count - first, STORED_PER_REPLY));
    history_push(sources->replies, sources->owner, HISTORY_BREAK);
}

pl_status lookup_drafter_create(pl_drafter *drafter, pl_error *error) {
    shared_memory *shared = mem_zalloc(1, sizeof *shared);
    *drafter = (pl_drafter){
        .size = sizeof *drafter,
        .self = shared,
        .name = "lookup",
        .wants_candidates = true,
        .open = group_open,
        .dispose = group_dispose,
        .row_count = group_row_count,
        .prepare_append = group_prepare_append,
        .append = group_append,
        .dispose_prepared = group_dispose_prepared,
        .filter_rows = group_filter_rows,
        .draft = group_draft,
        .commit = group_take,
        .consume = group_take,
        .draft_device = group_draft_into,
        .preview = group_draft_into,
        .finish = group_finish,
    };
    if (shared && history_alloc(&shared->replies, STORED_TOKENS, true) &&
        recycler_init(&shared->recycled, SHARED_CONTEXTS))
        return PL_OK;
    lookup_drafter_destroy(drafter);
    return error_no_memory(error);
}

bool lookup_is(const pl_drafter *drafter) {
    return drafter->draft == group_draft;
}

void lookup_drafter_destroy(pl_drafter *drafter) {
    shared_memory *shared = drafter->self;
    if (shared) {
        history_free(&shared->replies);
        recycler_free(&shared->recycled);
        mem_free(shared);
    }
    *drafter = (pl_drafter){0};
}
