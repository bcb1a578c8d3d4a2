/* The row group. A row's state is an index of its tokens, rebuilt faster than a checkpoint could be kept. */
#include "draft/lookup/lookup.h"

#include <string.h>

#include "base/error.h"
#include "base/mem.h"
#include "base/mix.h"
#include "draft/lookup/ranker.h"

enum {
    ROW_TOKENS = 32768 - HISTORY_UNDO,     /* 28 bytes each */
    STORED_TOKENS = 131072 - HISTORY_UNDO, /* 36 bytes each */
    SHARED_CONTEXTS = 65536,               /* 64 bytes each */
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
} lookup_row;

typedef struct {
    shared_memory *shared;
    lookup_row **rows, **spare; /* `spare` is room for reordering */
    uint32_t count, capacity;
} lookup_group;

static void row_destroy(lookup_row *row) {
    if (!row) return;
    history_free(&row->text);
    recycler_free(&row->private_recycled);
    mem_free(row);
}

static void push_all(history *h, uint64_t owner, const pl_token *tokens, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) history_push(h, owner, tokens[i]);
}

static void group_dispose(void *self) {
    lookup_group *group = self;
    for (uint32_t r = 0; r < group->count; r++) row_destroy(group->rows[r]);
    mem_free(group->rows);
    mem_free(group->spare);
    mem_free(group);
}

static pl_status group_open(void *self, const pl_draft_setup *setup, void **out, pl_error *error) {
    lookup_group *group = mem_zalloc(1, sizeof *group);
    if (!group) return error_no_memory(error);
    *group = (lookup_group){.shared = self, .capacity = setup->max_rows};
    group->rows = mem_alloc(group->capacity, sizeof *group->rows);
    group->spare = mem_alloc(group->capacity, sizeof *group->spare);
    if (!group->rows || !group->spare) {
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
        return error_set(error, PL_ERR_INVALID, "the lookup drafter was opened for %u rows", group->capacity);
    lookup_row *row = mem_zalloc(1, sizeof *row);
    if (!row || !history_alloc(&row->text, MIN(joining->max_count, ROW_TOKENS), false) ||
        (!joining->cache_prompt && !recycler_init(&row->private_recycled, PRIVATE_CONTEXTS))) {
        row_destroy(row);
        return error_no_memory(error);
    }
    row->sources = (evidence_sources){
        .text = &row->text,
        .replies = joining->cache_prompt ? &group->shared->replies : NULL,
        .recycled = joining->cache_prompt ? &group->shared->recycled : &row->private_recycled,
        .owner = joining->cache_salt[0] ^ mix_bits(joining->cache_salt[1]),
        .prompt_count = joining->prompt_count,
        .temperature = joining->temperature,
        .seed = joining->seed,
    };
    push_all(&row->text, 0, joining->tokens, joining->processed);
    *prepared = row;
    return PL_OK;
}

static void group_append(void *self, void *prepared) {
    lookup_group *group = self;
    group->rows[group->count++] = prepared;
}

static void group_dispose_prepared(void *self, void *prepared) {
    (void)self;
    row_destroy(prepared);
}

static void group_filter_rows(void *self, const uint32_t *keep, uint32_t count) {
    lookup_group *group = self;
    for (uint32_t i = 0; i < count; i++) {
        group->spare[i] = group->rows[keep[i]];
        group->rows[keep[i]] = NULL;
    }
    for (uint32_t r = 0; r < group->count; r++) row_destroy(group->rows[r]);
    memcpy(group->rows, group->spare, count * sizeof *group->rows);
    group->count = count;
}

static uint8_t source_of(const float *features) {
    float own = features[FEATURE_REQUEST + MATCH_LENGTH], stored = features[FEATURE_REPLIES + MATCH_LENGTH];
    if (stored > own) return LOOKUP_FROM_REPLIES;
    if (own > 0 || features[FEATURE_REPLACES] > 0 || features[FEATURE_INSERTS] > 0) return LOOKUP_FROM_REQUEST;
    return LOOKUP_FROM_CANDIDATES;
}

/* Extends the row's text one guess at a time, then takes it all back. Returns the number of proposals. */
static uint32_t propose_chain(lookup_row *row, const pl_draft_round *round, uint32_t r, pl_token *tokens) {
    uint64_t processed = row->text.count;
    uint32_t length = 0, first = r * PL_DRAFT_MAX_DEPTH;
    float reach = 1;
    for (pl_token last = round->pending[r]; length < round->depth[r]; length++) {
        history_push(&row->text, 0, last);
        evidence found;
        evidence_gather(&row->sources, round->steps[r] + length, &found);
        float chance;
        const evidence_candidate *best = ranker_choose(&found, &chance);
        if (!best) break;
        reach *= chance;
        if (reach < round->floor) break;
        last = tokens[first + length] = best->token;
        round->confidence[first + length] = chance;
        round->sources[first + length] = source_of(best->features);
    }
    while (row->text.count > processed) history_pop(&row->text);
    return length;
}

static void propose(lookup_group *group, const pl_draft_round *round, pl_token *tokens) {
    for (uint32_t r = 0; r < group->count; r++)
        if (round->pending[r] >= 0) round->lengths[r] = propose_chain(group->rows[r], round, r, tokens);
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
    for (uint32_t r = 0; r < group->count; r++) {
        if (!update->lengths[r]) continue;
        lookup_row *row = group->rows[r];
        push_all(&row->text, 0, update->tokens[r], update->lengths[r]);
        for (uint32_t i = 0; update->verified_counts && i < update->verified_counts[r]; i++)
            recycler_learn(row->sources.recycled, row->sources.owner, &update->verified[r][i]);
    }
    return PL_OK;
}

static void group_finish(void *self, uint32_t r, const pl_token *tokens, uint32_t count) {
    const evidence_sources *sources = &((lookup_group *)self)->rows[r]->sources;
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

void lookup_drafter_destroy(pl_drafter *drafter) {
    shared_memory *shared = drafter->self;
    if (shared) {
        history_free(&shared->replies);
        recycler_free(&shared->recycled);
        mem_free(shared);
    }
    *drafter = (pl_drafter){0};
}
