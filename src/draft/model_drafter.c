#include "draft/model_drafter.h"

#include <string.h>

#include "base/mem.h"
#include "draft/row_parts.h"

/* Output that it was not asked to draft is run this many tokens at a time, which costs far less than one by one.
 * On a device it waits for a whole pass of them: the time of queued work is not seen by whoever pays for it. */
enum { MOST_BACKLOG = PAGE_TOKENS };

typedef struct {
    runner *model;
    sampler *sampler;
    char *name_space;
    uint32_t max_positions;
    device_slots slots;
    page_pool pool;
    bool *states_in_use; /* for each MODEL_DRAFTER_STATES recurrent blocks; NULL if the model has none */
} provider;

typedef struct {
    pl_token *tokens; /* the processed ones, then the last draft, which may be slots */
    uint32_t processed, prompt_count, max_count;
    uint32_t computed; /* positions of `tokens` whose state is in the pages */
    page_list pages;
    sample_params sampling;
    pl_logit_bias *bias;
    const void *const *borrowed; /* the state of the first `computed`, if it is not in the pages yet */

    /* Recurrent state cannot be cut back, so a copy from before any draft is kept in the block after `state`. */
    bool has_state;
    uint32_t state, state_at, copy_at;
    batch_snapshot copy;

    /* Within a call. */
    uint32_t goal; /* compute up to here */
    float survival;
    bool drafting;
} model_row;

typedef struct {
    provider *shared;
    uint32_t target_vocab, max_rows;
    model_row **rows, **spare_rows;
    uint32_t count;

    pass_arrays pass;
} model_group;

/* ---- Rows ---- */

static pl_status reserve_state(provider *p, model_row *row, pl_error *error) {
    for (uint32_t i = 0; !row->has_state; i++) {
        if (i == p->model->groups[GROUP_RECURRENT].count / MODEL_DRAFTER_STATES)
            return error_set(error, PL_ERR_MEMORY, "the draft model's pool is full");
        row->has_state = !p->states_in_use[i];
        row->state = i * MODEL_DRAFTER_STATES;
        p->states_in_use[i] = true;
    }
    return PL_OK;
}

/* Before a row's next pass: goes back to the copy if drafts were wrong, or moves the copy up if all were right. */
static pl_status settle_state(provider *p, model_row *row, pl_error *error) {
    TRY(reserve_state(p, row, error));
    if (row->computed < row->state_at) {
        if (row->copy_at) p->model->copy_block(p->model, GROUP_RECURRENT, row->state + 1, row->state);
        row->computed = row->copy_at;
    } else if (row->computed == row->processed && row->copy_at < row->computed) {
        p->model->copy_block(p->model, GROUP_RECURRENT, row->state, row->state + 1);
        row->copy_at = row->computed;
    }
    return PL_OK;
}

/* Processed tokens are never taken back, so the copy follows them. */
static void add_state(model_row *row, batch_span *span) {
    row->state_at = span->position + span->row_count;
    span->state = row->state;
    if (row->processed <= span->position) return;
    row->copy_at = MIN(row->processed, row->state_at);
    row->copy = (batch_snapshot){row->copy_at - span->position, row->state + 1};
    span->snapshots = &row->copy;
    span->snapshot_count = 1;
}

static void destroy_row(void *group, void *prepared) {
    provider *p = ((model_group *)group)->shared;
    model_row *row = prepared;
    pages_release(&p->pool, &row->pages);
    if (row->has_state) p->states_in_use[row->state / MODEL_DRAFTER_STATES] = false;
    mem_free(row->tokens);
    mem_free(row->bias);
    mem_free(row);
}

/* Writes a token at a position, and drops the state that it makes stale. The target may pad its vocabulary further. */
static void put_token(const provider *p, model_row *row, uint32_t position, pl_token token) {
    if ((uint32_t)token >= p->model->vocab_size) token = 0;
    if (position < row->computed && row->tokens[position] != token) row->computed = position;
    row->tokens[position] = token;
}

static pl_status prepare_append(void *group, const pl_draft_row *from, void **prepared, pl_error *error) {
    model_group *g = group;
    if (g->count == g->max_rows) return error_set(error, PL_ERR_INVALID, "the group is full");
    model_row *row = mem_alloc(1, sizeof *row);
    if (!row) return error_no_memory(error);
    *row = (model_row){.prompt_count = from->prompt_count};
    row->tokens = mem_alloc(from->max_count, sizeof *row->tokens);
    row->pages.ids = mem_alloc(ceil_div(from->max_count, PAGE_TOKENS), sizeof *row->pages.ids);
    row->bias = mem_alloc(from->logit_bias_count, sizeof *row->bias);
    if (!row->tokens || !row->pages.ids || !row->bias) {
        destroy_row(g, row);
        return error_no_memory(error);
    }
    for (; row->processed < from->processed; row->processed++)
        put_token(g->shared, row, row->processed, from->tokens[row->processed]);
    row->max_count = MIN(from->max_count, g->shared->max_positions);
    row->computed = from->checkpoint_tokens;
    row->borrowed = row->computed ? from->checkpoint : NULL;
    row->sampling = sample_params_copy(from, g->shared->model->vocab_size, row->bias);
    *prepared = row;
    return PL_OK;
}

static void append(void *group, void *prepared) {
    model_group *g = group;
    g->rows[g->count++] = prepared;
}

static pl_status materialize(void *group, pl_error *error) {
    model_group *g = group;
    runner *model = g->shared->model;
    for (model_row **row = g->rows; row < g->rows + g->count; row++) {
        if (!(*row)->borrowed) continue;
        TRY(pages_reserve(&g->shared->pool, &(*row)->pages, (*row)->computed, error));
        for (uint32_t i = 0; i < (*row)->pages.count; i++)
            model->write_page(model, (*row)->pages.ids[i], (*row)->borrowed[i]);
        (*row)->borrowed = NULL;
    }
    return PL_OK;
}

static void filter_rows(void *group, const uint32_t *keep, uint32_t count) {
    model_group *g = group;
    model_row **old = g->rows;
    g->rows = g->spare_rows;
    g->spare_rows = old;
    for (uint32_t i = 0; i < count; i++) {
        g->rows[i] = old[keep[i]];
        old[keep[i]] = NULL;
    }
    for (uint32_t i = 0; i < g->count; i++)
        if (old[i]) destroy_row(g, old[i]);
    g->count = count;
}

static uint32_t row_count(const void *group) {
    return ((const model_group *)group)->count;
}

static uint32_t capture(void *group, uint32_t row_index, uint32_t index, void *page) {
    const model_group *g = group;
    const model_row *row = g->rows[row_index];
    uint32_t end = MIN(row->computed, row->processed), start = index * PAGE_TOKENS;
    if (end <= start || row->borrowed) return 0;
    g->shared->model->read_page(g->shared->model, row->pages.ids[index], page);
    return MIN(end - start, PAGE_TOKENS);
}

/* ---- Passes ---- */

/* As much as fits of what the rows have yet to compute, with logits where a drafting row reaches its goal. */
static pl_status fill_batch(model_group *g, batch *b, pl_error *error) {
    *b = empty_batch(&g->pass);
    for (uint32_t i = 0; i < g->count; i++) {
        model_row *row = g->rows[i];
        uint32_t room = g->shared->model->max_rows - b->row_count;
        if (row->goal <= row->computed || !room) continue;
        if (g->shared->states_in_use) TRY(settle_state(g->shared, row, error));
        uint32_t behind = row->goal - row->computed, rows = MIN(behind, room);
        TRY(pages_reserve(&g->shared->pool, &row->pages, row->computed + rows, error));
        memcpy(g->pass.tokens + b->row_count, row->tokens + row->computed, rows * sizeof *g->pass.tokens);
        g->pass.spans[b->span_count++] = (batch_span){b->row_count, rows, row->computed, .pages = row->pages.ids};
        if (row->has_state) add_state(row, &g->pass.spans[b->span_count - 1]);
        b->row_count += rows;
        row->computed += rows;
        if (!row->drafting || rows < behind) continue;
        g->pass.logit_owners[b->logit_row_count] = i;
        g->pass.logit_rows[b->logit_row_count++] = b->row_count - 1;
    }
    return PL_OK;
}

/* Counts a row's proposal, and moves its goal on if it is to make another. */
static void add_proposal(model_row *row, const pl_draft_round *round, uint32_t index, pl_token token) {
    if (++round->lengths[index] < round->depth[index] && row->survival >= round->floor && row->goal < row->max_count)
        row->tokens[row->goal++] = token;
}

static void plan_picks(model_group *g, drafting call, batch *b) {
    b->picks = g->pass.picks;
    for (uint32_t i = 0; i < b->logit_row_count; i++) {
        const model_row *row = g->rows[g->pass.logit_owners[i]];
        uint32_t known = row->processed + 1;
        g->pass.picks[i] = (pick){&row->sampling,
                                  {row->tokens, row->prompt_count, known},
                                  row->tokens + known,
                                  row->goal - known,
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
        model_row *row = g->rows[index];
        const pick_result *picked = result.picks ? &result.picks[i] : NULL;
        float *logits = picked ? NULL : result.logits + i * result.logit_stride;
        sample_history history = {row->tokens, row->prompt_count, row->goal};
        pl_token token;
        float confidence;
        TRY(choose_proposal(g->shared->sampler, picked, logits, &row->sampling, &history, &token, &confidence, error));
        if ((uint32_t)token >= g->target_vocab) continue;
        round->tokens[next_place(round, index)] = token;
        if (round->confidence) round->confidence[next_place(round, index)] = confidence;
        row->survival *= confidence;
        add_proposal(row, round, index, token);
    }
    return PL_OK;
}

static void queue_pass(model_group *g, const pl_draft_round *round, const batch *b) {
    g->shared->model->start(g->shared->model, b);
    for (uint32_t i = 0; round && i < b->logit_row_count; i++) {
        uint32_t index = g->pass.logit_owners[i];
        add_proposal(g->rows[index], round, index, token_in_slot((uint32_t)g->pass.picks[i].slot));
    }
}

/* Runs passes until every row is at its goal. call.round is NULL if no row is drafting. */
static pl_status run_to_goals(model_group *g, drafting call, pl_error *error) {
    bool picks = runner_picks(g->shared->model);
    for (;;) {
        batch b;
        TRY(fill_batch(g, &b, error));
        if (!b.row_count) return PL_OK;
        if (picks && call.round && b.logit_row_count) plan_picks(g, call, &b);
        if (picks && (!b.logit_row_count || call.first_slot != PICK_NO_SLOT))
            queue_pass(g, call.round, &b);
        else
            TRY(run_pass(g, call.round, &b, error));
    }
}

/* ---- Rounds ---- */

/* Leaves `processed` alone, so a preview is the same call: the state past it is only ever a saving. */
static pl_status draft_rows(void *group, drafting call, pl_error *error) {
    model_group *g = group;
    const pl_draft_round *round = call.round;
    TRY(materialize(g, error));
    for (uint32_t i = 0; i < g->count; i++) {
        model_row *row = g->rows[i];
        row->drafting = round->pending[i] >= 0 && round->depth[i] && row->processed < row->max_count;
        row->goal = row->drafting ? row->processed + 1 : 0;
        if (!row->drafting) continue;
        row->computed = MIN(row->computed, row->processed); /* the pending token's logits are needed */
        row->survival = 1;
        put_token(g->shared, row, row->processed, round->pending[i]);
    }
    return run_to_goals(g, call, error);
}

static pl_status draft(void *group, const pl_draft_round *round, pl_error *error) {
    return draft_rows(group, (drafting){round, PICK_NO_SLOT}, error);
}

static pl_status draft_device(void *group, const pl_draft_round *round, const pl_draft_buffer *buffer,
                              pl_error *error) {
    const model_group *g = group;
    return draft_into_buffer(draft_rows, group, g->count, &g->shared->slots, round, buffer, error);
}

static pl_status take_tokens(void *group, const pl_draft_update *update, pl_error *error) {
    model_group *g = group;
    TRY(materialize(g, error));
    uint32_t backlog = runner_picks(g->shared->model) ? g->shared->model->max_rows : MOST_BACKLOG;
    for (uint32_t i = 0; i < g->count; i++) {
        model_row *row = g->rows[i];
        bool is_prompt = row->processed < row->prompt_count;
        for (uint32_t t = 0; t < update->lengths[i]; t++)
            put_token(g->shared, row, row->processed++, update->tokens[i][t]);
        bool is_due = update->lengths[i] && (is_prompt || row->processed >= row->computed + backlog);
        row->drafting = false;
        row->goal = is_due && row->processed < row->max_count ? row->processed : 0;
    }
    return run_to_goals(g, (drafting){NULL, PICK_NO_SLOT}, error);
}

/* Accepted proposals are what the slots held, so the state computed from those stays. */
static pl_status commit(void *group, const pl_draft_update *kept, pl_error *error) {
    model_group *g = group;
    for (uint32_t i = 0; i < g->count; i++) {
        model_row *row = g->rows[i];
        for (uint32_t t = 1, at = row->processed + 1; t < kept->lengths[i] && at < row->computed; t++, at++)
            if (row->tokens[at] < 0) row->tokens[at] = kept->tokens[i][t];
    }
    return take_tokens(g, kept, error);
}

/* ---- Groups and the provider ---- */

static void dispose(void *group) {
    model_group *g = group;
    filter_rows(g, NULL, 0);
    mem_free(g->rows);
    mem_free(g->spare_rows);
    pass_arrays_free(&g->pass);
    mem_free(g);
}

static pl_status open_group(void *self, const pl_draft_setup *setup, void **group, pl_error *error) {
    provider *p = self;
    if (setup->max_rows > p->model->max_logit_rows)
        return error_set(error, PL_ERR_INVALID, "the draft model takes %u rows, not %u", p->model->max_logit_rows,
                         setup->max_rows);
    model_group *g = mem_alloc(1, sizeof *g);
    if (!g) return error_no_memory(error);
    *g = (model_group){
        .shared = p,
        .target_vocab = setup->vocab_size,
        .max_rows = setup->max_rows,
        .rows = mem_alloc(setup->max_rows, sizeof(model_row *)),
        .spare_rows = mem_alloc(setup->max_rows, sizeof(model_row *)),
    };
    if (!g->rows || !g->spare_rows || !pass_arrays_alloc(&g->pass, p->model->max_rows, g->max_rows, g->max_rows)) {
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
        .row_count = row_count,
        .prepare_append = prepare_append,
        .append = append,
        .dispose_prepared = destroy_row,
        .materialize = materialize,
        .filter_rows = filter_rows,
        .draft = draft,
        .commit = commit,
        .consume = take_tokens,
        .draft_device = draft_device,
        .preview = draft_device,
        .capture = runner_picks(p->model) || states ? NULL : capture,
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
