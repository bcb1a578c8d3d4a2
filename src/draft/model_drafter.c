/* The drafter contract for a draft model. Each sequence has a goal, the position up to which it must be computed, and
 * passes run until every sequence has reached its goal. Making a proposal moves the goal on by one. */
#include "draft/model_drafter.h"

#include <string.h>

#include "base/mem.h"
#include "draft/drafter_parts.h"
#include "draft/vocabulary.h"

/* Of a long text the model sees the start, and a *window* at the end. Computing a token costs it about a hundredth of
 * one of the target's passes, and a short reply would not earn back a long prompt. So the window starts short, and
 * widens once when the reply has gone on. It starts afresh when the model's attention has grown dear. */
enum {
    SHORT_WINDOW = 256,
    LONG_WINDOW = 1024,
    WIDEN_AFTER = 192, /* tokens of output */
    LONGEST_CONTEXT = 2048,
    LEAST_START = PAGE_TOKENS, /* the start is longer as far as it has been computed already */
    CUT_START = 512,           /* what stays of one that leaves the window no room to grow */
};

/* Lookup's tokens get a row in a pass while their chance is above the first. After the model has stopped, they go on
 * with the chain while it is above the second. */
static const float LEAST_HINT_CHANCE = 0.15f, LEAST_TAIL_CHANCE = 0.3f;

typedef struct {
    runner *model;
    sampler *sampler;
    char *name_space;
    uint32_t max_positions;
    device_slots slots;
    page_pool pool;
    bool *states_in_use; /* one flag for each pair of recurrent blocks; NULL if the model has none */
} provider;

/* The positions that the model skips. It numbers those after them as if they were not there. */
typedef struct {
    uint32_t start, length;
} text_gap;

typedef struct {
    pl_token *tokens; /* the processed ones, then the last draft, which may be slots */
    uint32_t processed, prompt_count, max_count;
    uint32_t computed; /* positions of `tokens` whose state is in the pages, or that are skipped */
    text_gap gap;
    bool has_long_window;
    draft_vocabulary vocabulary;
    page_list pages;
    sample_params sampling;
    pl_logit_bias *bias;
    const void *const *borrowed; /* a checkpoint of the first `computed` positions, until it is copied to the pages */

    /* Recurrent state cannot be rolled back, so a copy from before any draft is kept in block state + 1. state_at and
     * copy_at are the positions that the two blocks have reached. */
    bool has_state;
    uint32_t state, state_at, copy_at;
    batch_snapshot copy;

    /* Within a call. */
    uint32_t goal; /* compute up to here */
    float survival;
    bool drafting;
} model_sequence;

typedef struct {
    provider *shared;
    uint32_t target_vocab, capacity;
    model_sequence **sequences, **spare;
    uint32_t count;

    pass_arrays pass;
} model_group;

/* ---- Sequences ---- */

static pl_status reserve_state(provider *p, model_sequence *seq, pl_error *error) {
    for (uint32_t i = 0; !seq->has_state; i++) {
        if (i == p->model->groups[GROUP_RECURRENT].count / MODEL_DRAFTER_STATES)
            return error_set(error, PL_ERR_MEMORY, "the draft model's pool is full");
        seq->has_state = !p->states_in_use[i];
        seq->state = i * MODEL_DRAFTER_STATES;
        p->states_in_use[i] = true;
    }
    return PL_OK;
}

/* Prepares a sequence's recurrent state for its next pass. If a proposal was wrong, the state goes back to the copy. If
 * all were right, the copy is brought up to date. */
static pl_status settle_state(provider *p, model_sequence *seq, pl_error *error) {
    TRY(reserve_state(p, seq, error));
    if (seq->computed < seq->state_at) {
        if (seq->copy_at) p->model->copy_block(p->model, GROUP_RECURRENT, seq->state + 1, seq->state);
        seq->computed = seq->copy_at;
    } else if (seq->computed == seq->processed && seq->copy_at < seq->computed) {
        p->model->copy_block(p->model, GROUP_RECURRENT, seq->state, seq->state + 1);
        seq->copy_at = seq->computed;
    }
    return PL_OK;
}

/* Adds the recurrent state to a span. Processed tokens are never taken back, so the pass snapshots the state after them
 * as the new copy. */
static void add_state(model_sequence *seq, batch_span *span) {
    seq->state_at = span->position + span->row_count;
    span->state = seq->state;
    if (seq->processed <= span->position) return;
    seq->copy_at = MIN(seq->processed, seq->state_at);
    seq->copy = (batch_snapshot){seq->copy_at - span->position, seq->state + 1};
    span->snapshots = &seq->copy;
    span->snapshot_count = 1;
}

static void destroy_sequence(void *group, void *prepared) {
    provider *p = ((model_group *)group)->shared;
    model_sequence *seq = prepared;
    pages_release(&p->pool, &seq->pages);
    if (seq->has_state) p->states_in_use[seq->state / MODEL_DRAFTER_STATES] = false;
    mem_free(seq->tokens);
    mem_free(seq->bias);
    mem_free(seq);
}

/* Writes a token at a position. If it differs from what was computed there, the state from there on is dropped. A token
 * past the draft model's vocabulary, which the target may have padded further, becomes 0. */
static void put_token(const provider *p, model_sequence *seq, uint32_t position, pl_token token) {
    if ((uint32_t)token >= p->model->vocab_size) token = 0;
    if (position < seq->computed && seq->tokens[position] != token) seq->computed = position;
    seq->tokens[position] = token;
}

static pl_status prepare_append(void *group, const pl_draft_row *from, void **prepared, pl_error *error) {
    model_group *g = group;
    if (g->count == g->capacity) return error_set(error, PL_ERR_INVALID, "the group is full");
    model_sequence *seq = mem_alloc(1, sizeof *seq);
    if (!seq) return error_no_memory(error);
    *seq = (model_sequence){.prompt_count = from->prompt_count};
    seq->tokens = mem_alloc(from->max_count, sizeof *seq->tokens);
    seq->pages.ids = mem_alloc(ceil_div(from->max_count, PAGE_TOKENS), sizeof *seq->pages.ids);
    seq->bias = mem_alloc(from->logit_bias_count, sizeof *seq->bias);
    if (!seq->tokens || !seq->pages.ids || !seq->bias) {
        destroy_sequence(g, seq);
        return error_no_memory(error);
    }
    for (; seq->processed < from->processed; seq->processed++)
        put_token(g->shared, seq, seq->processed, from->tokens[seq->processed]);
    seq->max_count = MIN(from->max_count, g->shared->max_positions);
    seq->computed = from->checkpoint_tokens;
    seq->borrowed = seq->computed ? from->checkpoint : NULL;
    seq->sampling = sample_params_copy(from, g->shared->model->vocab_size, seq->bias);
    *prepared = seq;
    return PL_OK;
}

static void append(void *group, void *prepared) {
    model_group *g = group;
    g->sequences[g->count++] = prepared;
}

static pl_status materialize(void *group, pl_error *error) {
    model_group *g = group;
    runner *model = g->shared->model;
    for (model_sequence **seq = g->sequences; seq < g->sequences + g->count; seq++) {
        if (!(*seq)->borrowed) continue;
        TRY(pages_reserve(&g->shared->pool, &(*seq)->pages, (*seq)->computed, error));
        for (uint32_t i = 0; i < (*seq)->pages.count; i++)
            model->write_page(model, (*seq)->pages.ids[i], (*seq)->borrowed[i]);
        (*seq)->borrowed = NULL;
    }
    return PL_OK;
}

static void keep_sequences(void *group, const uint32_t *keep, uint32_t count) {
    model_group *g = group;
    model_sequence **old = g->sequences;
    g->sequences = g->spare;
    g->spare = old;
    for (uint32_t i = 0; i < count; i++) {
        g->sequences[i] = old[keep[i]];
        old[keep[i]] = NULL;
    }
    for (uint32_t i = 0; i < g->count; i++)
        if (old[i]) destroy_sequence(g, old[i]);
    g->count = count;
}

static uint32_t count_sequences(const void *group) {
    return ((const model_group *)group)->count;
}

static uint32_t capture(void *group, uint32_t seq_index, uint32_t index, void *page) {
    const model_group *g = group;
    const model_sequence *seq = g->sequences[seq_index];
    uint32_t end = MIN(seq->computed, seq->processed), start = index * PAGE_TOKENS;
    if (seq->gap.length) end = MIN(end, seq->gap.start);
    if (end <= start || seq->borrowed) return 0;
    g->shared->model->read_page(g->shared->model, seq->pages.ids[index], page);
    return MIN(end - start, PAGE_TOKENS);
}

/* ---- The window ---- */

static bool wants_long_window(const model_sequence *seq) {
    return seq->processed >= seq->prompt_count + WIDEN_AFTER;
}

/* Returns the gap that the sequence's next draft is to have, and sets `computed` to how much stays valid with it. */
static text_gap next_gap(const provider *p, const model_sequence *seq, uint32_t *computed) {
    *computed = MIN(seq->computed, seq->processed);
    uint32_t window = wants_long_window(seq) ? LONG_WINDOW : SHORT_WINDOW;
    bool widens = seq->gap.length && wants_long_window(seq) && !seq->has_long_window;
    bool is_dear =
        seq->processed - *computed > window + LEAST_START || seq->processed - seq->gap.length > LONGEST_CONTEXT;
    if (runner_picks(p->model) || (!widens && !is_dear)) return seq->gap;
    uint32_t start = seq->gap.length ? seq->gap.start : MAX(*computed, LEAST_START);
    if (start + window + SHORT_WINDOW > LONGEST_CONTEXT) start = CUT_START;
    if (p->states_in_use) start = 0; /* recurrent state cannot go back to the end of the start */
    *computed = MIN(*computed, start);
    return (text_gap){start, seq->processed - MIN(seq->processed, start + window)};
}

/* The positions from the gap's start to its end count as computed together. */
static uint32_t past_gap(text_gap gap, uint32_t computed) {
    return computed == gap.start ? computed + gap.length : computed;
}

static uint32_t count_backlog(const void *group, uint32_t index) {
    const model_group *g = group;
    uint32_t computed;
    text_gap gap = next_gap(g->shared, g->sequences[index], &computed);
    return g->sequences[index]->processed - computed - (computed <= gap.start ? gap.length : 0);
}

/* The pending token's logits are needed, so nothing past the processed tokens stays computed. */
static void move_window(const provider *p, model_sequence *seq) {
    uint32_t computed;
    text_gap gap = next_gap(p, seq, &computed);
    if (gap.length != seq->gap.length) seq->state_at = seq->copy_at = gap.length;
    seq->has_long_window = wants_long_window(seq);
    seq->gap = gap;
    seq->computed = past_gap(gap, computed);
}

/* ---- Passes ---- */

static uint32_t look_up(const model_sequence *seq, const pl_draft_round *round, uint32_t index, uint32_t most,
                        float floor, pl_token *tokens, float *confidence) {
    const pl_token *proposals = round->tokens + (size_t)index * PL_DRAFT_MAX_DEPTH;
    most = MIN(most, seq->max_count - seq->goal);
    return round->look_up
               ? round->look_up(round, index, proposals, round->lengths[index], most, floor, tokens, confidence)
               : 0;
}

/* Writes the tokens that lookup expects after the sequence's goal, at most `room`, and returns how many. Should the
 * model choose them too, their rows give the proposals after them. */
static uint32_t add_hints(model_group *g, const pl_draft_round *round, uint32_t index, uint32_t room) {
    model_sequence *seq = g->sequences[index];
    pl_token hints[MODEL_DRAFTER_LOGIT_ROWS];
    float confidence[MODEL_DRAFTER_LOGIT_ROWS];
    uint32_t logit_rows = MIN(g->shared->model->max_logit_rows, MODEL_DRAFTER_LOGIT_ROWS);
    uint32_t most = MIN(MIN(logit_rows, round->depth[index] - round->lengths[index]) - 1, room);
    uint32_t count = look_up(seq, round, index, most, LEAST_HINT_CHANCE, hints, confidence);
    for (uint32_t i = 0; i < count; i++) put_token(g->shared, seq, seq->goal + i, hints[i]);
    return count;
}

/* Whether one sequence has the next pass to itself, on the host. Only then are rows to spare, and only then can a
 * shortlist help no other request. */
static bool has_lone_sequence(const model_group *g) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < g->count; i++) count += g->sequences[i]->goal > g->sequences[i]->computed;
    return count == 1 && !runner_picks(g->shared->model);
}

/* Adds the sequence's next `rows` positions to the batch. */
static pl_status add_span(model_group *g, model_sequence *seq, uint32_t rows, batch *b, pl_error *error) {
    uint32_t skipped = seq->computed < seq->gap.start ? 0 : seq->gap.length;
    TRY(pages_reserve(&g->shared->pool, &seq->pages, seq->computed + rows - skipped, error));
    memcpy(g->pass.tokens + b->row_count, seq->tokens + seq->computed, rows * sizeof *g->pass.tokens);
    batch_span *span = &g->pass.spans[b->span_count++];
    *span = (batch_span){b->row_count, rows, seq->computed, .pages = seq->pages.ids};
    if (seq->has_state) add_state(seq, span);
    span->position -= skipped;
    b->row_count += rows;
    seq->computed = past_gap(seq->gap, seq->computed + rows);
    return PL_OK;
}

/* Fills a batch with as many as fit of the positions that the sequences have yet to compute. It asks for logits where a
 * drafting sequence reaches its goal, and at each hint after that. */
static pl_status fill_batch(model_group *g, const pl_draft_round *round, batch *b, pl_error *error) {
    const runner *model = g->shared->model;
    bool is_lone = has_lone_sequence(g);
    *b = empty_batch(&g->pass);
    for (uint32_t i = 0; i < g->count; i++) {
        model_sequence *seq = g->sequences[i];
        uint32_t room = model->max_rows - b->row_count;
        if (seq->goal <= seq->computed || !room) continue;
        if (g->shared->states_in_use) TRY(settle_state(g->shared, seq, error));
        uint32_t end = seq->gap.length && seq->computed < seq->gap.start ? seq->gap.start : seq->goal;
        uint32_t rows = MIN(end - seq->computed, room);
        bool proposes = round && seq->drafting && seq->computed + rows == seq->goal;
        /* A wrong hint would take recurrent state back to its copy. */
        uint32_t hints = proposes && is_lone && !seq->has_state ? add_hints(g, round, i, room - rows) : 0;
        TRY(add_span(g, seq, rows + hints, b, error));
        for (uint32_t row = b->row_count - hints - 1; proposes && row < b->row_count; row++) {
            g->pass.logit_owners[b->logit_row_count] = i;
            g->pass.logit_rows[b->logit_row_count++] = row;
        }
        if (proposes && is_lone)
            b->shortlist = vocabulary_trim(&seq->vocabulary, model->vocab_size, seq->tokens, seq->processed + 1);
    }
    return PL_OK;
}

/* Counts a sequence's proposal, and moves its goal on if it is to make another. One that follows a right hint has been
 * computed already, so it is made whatever its chance. */
static void add_proposal(model_sequence *seq, const pl_draft_round *round, uint32_t index, pl_token token) {
    bool was_hint = seq->goal < seq->computed && seq->tokens[seq->goal] == token;
    if (!was_hint) seq->computed = seq->goal;
    seq->drafting = ++round->lengths[index] < round->depth[index] && seq->goal < seq->max_count &&
                    (was_hint || seq->survival >= round->floor);
    if (seq->drafting) seq->tokens[seq->goal++] = token;
}

/* A chain often stops at a doubtful token that begins a passage which lookup knows. */
static void add_tail(const model_sequence *seq, const pl_draft_round *round, uint32_t index) {
    size_t at = next_place(round, index);
    uint32_t count = look_up(seq, round, index, round->depth[index] - round->lengths[index], LEAST_TAIL_CHANCE,
                             round->tokens + at, round->confidence + at);
    for (uint32_t i = 0; i < count; i++) round->sources[at + i] = MODEL_DRAFTER_FROM_LOOKUP;
    round->lengths[index] += count;
}

static void plan_picks(model_group *g, drafting call, batch *b) {
    b->picks = g->pass.picks;
    for (uint32_t i = 0; i < b->logit_row_count; i++) {
        const model_sequence *seq = g->sequences[g->pass.logit_owners[i]];
        uint32_t known = seq->processed + 1;
        g->pass.picks[i] = (pick){&seq->sampling,
                                  {seq->tokens, seq->prompt_count, known},
                                  seq->tokens + known,
                                  seq->goal - known,
                                  .slot = call.first_slot};
        if (call.first_slot != PICK_NO_SLOT)
            g->pass.picks[i].slot += (int32_t)next_place(call.round, g->pass.logit_owners[i]);
    }
}

static pl_status run_pass(model_group *g, const pl_draft_round *round, const batch *b, pl_error *error) {
    batch_result result;
    TRY(g->shared->model->forward(g->shared->model, b, &result, error));
    for (uint32_t i = 0; round && i < b->logit_row_count; i++) {
        uint32_t index = g->pass.logit_owners[i];
        model_sequence *seq = g->sequences[index];
        if (!seq->drafting || seq->computed < seq->goal) continue; /* the row is that of a hint that was not chosen */
        const pick_result *picked = result.picks ? &result.picks[i] : NULL;
        float *logits = picked ? NULL : result.logits + i * result.logit_stride;
        sample_history history = {seq->tokens, seq->prompt_count, seq->goal};
        pl_token token;
        float confidence;
        TRY(choose_proposal(g->shared->sampler, picked, logits, &seq->sampling, &history, &token, &confidence, error));
        seq->drafting = (uint32_t)token < g->target_vocab;
        if (!seq->drafting) continue;
        round->tokens[next_place(round, index)] = token;
        if (round->confidence) round->confidence[next_place(round, index)] = confidence;
        seq->survival *= confidence;
        add_proposal(seq, round, index, token);
        if (!seq->drafting && round->confidence) add_tail(seq, round, index);
    }
    return PL_OK;
}

static void queue_pass(model_group *g, const pl_draft_round *round, const batch *b) {
    g->shared->model->start(g->shared->model, b);
    for (uint32_t i = 0; round && i < b->logit_row_count; i++) {
        uint32_t index = g->pass.logit_owners[i];
        add_proposal(g->sequences[index], round, index, token_in_slot((uint32_t)g->pass.picks[i].slot));
    }
}

/* Runs passes until every sequence is at its goal. call.round is NULL if no sequence is drafting. */
static pl_status run_to_goals(model_group *g, drafting call, pl_error *error) {
    bool picks = runner_picks(g->shared->model);
    for (;;) {
        batch b;
        TRY(fill_batch(g, call.round, &b, error));
        if (!b.row_count) return PL_OK;
        if (picks && call.round && b.logit_row_count) plan_picks(g, call, &b);
        if (picks && (!b.logit_row_count || call.first_slot != PICK_NO_SLOT))
            queue_pass(g, call.round, &b);
        else
            TRY(run_pass(g, call.round, &b, error));
    }
}

/* ---- Rounds ---- */

/* Drafting leaves `processed` alone, and any state past it is only kept in case it turns out useful. So this also
 * serves as a preview. */
static pl_status draft_sequences(void *group, drafting call, pl_error *error) {
    model_group *g = group;
    const pl_draft_round *round = call.round;
    TRY(materialize(g, error));
    for (uint32_t i = 0; i < g->count; i++) {
        model_sequence *seq = g->sequences[i];
        seq->drafting = round->pending[i] >= 0 && round->depth[i] && seq->processed < seq->max_count;
        seq->goal = seq->drafting ? seq->processed + 1 : 0;
        if (!seq->drafting) continue;
        move_window(g->shared, seq);
        seq->survival = 1;
        put_token(g->shared, seq, seq->processed, round->pending[i]);
    }
    return run_to_goals(g, call, error);
}

static pl_status draft(void *group, const pl_draft_round *round, pl_error *error) {
    return draft_sequences(group, (drafting){round, PICK_NO_SLOT}, error);
}

static pl_status draft_device(void *group, const pl_draft_round *round, const pl_draft_buffer *buffer,
                              pl_error *error) {
    const model_group *g = group;
    return draft_into_buffer(draft_sequences, group, g->count, &g->shared->slots, round, buffer, error);
}

/* On a device the time of queued work cannot be charged to the drafter's budget, so there is no backlog to report: it
 * runs a prompt as that arrives, and other tokens a whole pass at a time. */
static pl_status take_tokens(void *group, const pl_draft_update *update, pl_error *error) {
    model_group *g = group;
    TRY(materialize(g, error));
    const runner *model = g->shared->model;
    for (uint32_t i = 0; i < g->count; i++) {
        model_sequence *seq = g->sequences[i];
        bool is_prompt = seq->processed < seq->prompt_count;
        for (uint32_t t = 0; t < update->lengths[i]; t++)
            put_token(g->shared, seq, seq->processed++, update->tokens[i][t]);
        bool is_due = runner_picks(model) && update->lengths[i] &&
                      (is_prompt || seq->processed >= seq->computed + model->max_rows);
        seq->drafting = false;
        seq->goal = is_due && seq->processed < seq->max_count ? seq->processed : 0;
    }
    return run_to_goals(g, (drafting){NULL, PICK_NO_SLOT}, error);
}

/* Proposals that stayed on the device are still recorded as slots. The accepted ones get their real ids here, so that
 * the state computed from them is kept. */
static pl_status commit(void *group, const pl_draft_update *kept, pl_error *error) {
    model_group *g = group;
    for (uint32_t i = 0; i < g->count; i++) {
        model_sequence *seq = g->sequences[i];
        for (uint32_t t = 1, at = seq->processed + 1; t < kept->lengths[i] && at < seq->computed; t++, at++)
            if (seq->tokens[at] < 0) seq->tokens[at] = kept->tokens[i][t];
    }
    return take_tokens(g, kept, error);
}

/* ---- Groups and the provider ---- */

static void dispose(void *group) {
    model_group *g = group;
    keep_sequences(g, NULL, 0);
    mem_free(g->sequences);
    mem_free(g->spare);
    pass_arrays_free(&g->pass);
    mem_free(g);
}

static pl_status open_group(void *self, const pl_draft_setup *setup, void **group, pl_error *error) {
    provider *p = self;
    if (setup->max_rows > p->model->max_logit_rows)
        return error_set(error, PL_ERR_INVALID, "the draft model takes %u sequences, not %u", p->model->max_logit_rows,
                         setup->max_rows);
    model_group *g = mem_alloc(1, sizeof *g);
    if (!g) return error_no_memory(error);
    *g = (model_group){
        .shared = p,
        .target_vocab = setup->vocab_size,
        .capacity = setup->max_rows,
        .sequences = mem_alloc(setup->max_rows, sizeof(model_sequence *)),
        .spare = mem_alloc(setup->max_rows, sizeof(model_sequence *)),
    };
    if (!g->sequences || !g->spare ||
        !pass_arrays_alloc(&g->pass, p->model->max_rows, g->capacity, p->model->max_logit_rows)) {
        dispose(g);
        return error_no_memory(error);
    }
    *group = g;
    return PL_OK;
}

pl_status model_drafter_create(const model_drafter_options *options, pl_drafter *drafter, pl_error *error) {
    provider *p = mem_alloc(1, sizeof *p);
    if (!p) return error_no_memory(error);
    uint32_t states = options->model->groups[GROUP_RECURRENT].count;
    *p = (provider){
        .states_in_use = states ? mem_zalloc(states, sizeof *p->states_in_use) : NULL,
        .model = options->model,
        .name_space = mem_strdup(options->name_space),
        .max_positions = options->max_positions ? options->max_positions : UINT32_MAX,
        .slots = options->slots,
        .pool = {mem_alloc(options->model->page_count, sizeof *p->pool.free), .count = options->model->page_count},
    };
    *drafter = (pl_drafter){
        .size = sizeof *drafter,
        .self = p,
        .name = "model",
        .name_space = p->name_space,
        .checkpoint_bytes = p->model->page_bytes,
        .open = open_group,
        .dispose = dispose,
        .row_count = count_sequences,
        .prepare_append = prepare_append,
        .append = append,
        .dispose_prepared = destroy_sequence,
        .materialize = materialize,
        .filter_rows = keep_sequences,
        .draft = draft,
        .commit = commit,
        .consume = take_tokens,
        .draft_device = draft_device,
        .preview = draft_device,
        .capture = runner_picks(p->model) || states ? NULL : capture,
        .backlog = runner_picks(p->model) ? NULL : count_backlog,
        .stops_at_floor = true,
    };
    pl_status status = p->name_space && p->pool.free && (p->states_in_use || !states)
                           ? sampler_create(options->vocab, options->threads, p->model->vocab_size, &p->sampler, error)
                           : error_no_memory(error);
    if (status != PL_OK) model_drafter_destroy(drafter);
    return status;
}

void model_drafter_destroy(pl_drafter *drafter) {
    provider *p = drafter->self;
    if (!p) return;
    sampler_destroy(p->sampler);
    mem_free(p->name_space);
    mem_free(p->pool.free);
    mem_free(p->states_in_use);
    mem_free(p);
    *drafter = (pl_drafter){0};
}
