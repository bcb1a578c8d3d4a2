/* The rows of a head, and all of the drafter's contract that its two methods have in common. */
#include <string.h>

#include "base/mem.h"
#include "draft/head/state.h"

enum { LEAST_LOGIT_ROWS = 2 * PL_DRAFT_MAX_DEPTH };

/* How far past its context a draft writes. */
static uint32_t reach(const head_config *config) {
    return config->kind == HEAD_MTP ? PL_DRAFT_MAX_DEPTH : config->block;
}

/* ---- Rows ---- */

static void free_row(void *group, void *prepared) {
    head_row *row = prepared;
    pages_release(&((head_group *)group)->shared->pool, &row->pages);
    void *parts[] = {row->tokens, row->bias, row->kept, row};
    for (size_t i = 0; i < COUNT_OF(parts); i++) mem_free(parts[i]);
}

static pl_status prepare_row(void *group, const pl_draft_row *from, void **prepared, pl_error *error) {
    head_group *g = group;
    const head_provider *p = g->shared;
    if (g->count == g->max_rows) return error_set(error, PL_ERR_INVALID, "the group is full");
    size_t positions = (size_t)from->max_count + reach(p->config);
    head_row *row = mem_alloc(1, sizeof *row);
    if (!row) return error_no_memory(error);
    *row = (head_row){
        .tokens = mem_alloc(positions, sizeof *row->tokens),
        .processed = from->processed,
        .prompt_count = from->prompt_count,
        .max_count = from->max_count,
        .bias = mem_alloc(from->logit_bias_count, sizeof *row->bias),
        .pages.ids = mem_alloc(ceil_div(positions, PAGE_TOKENS), sizeof *row->pages.ids),
        .held = from->checkpoint_tokens,
        .seam = from->checkpoint_tokens < from->processed ? from->checkpoint_tokens : UINT32_MAX,
        .borrowed = from->checkpoint_tokens ? from->checkpoint : NULL,
        .kept = mem_alloc(p->method->kept_rows * p->context_width, sizeof *row->kept),
    };
    if (!row->tokens || !row->bias || !row->pages.ids || !row->kept) {
        free_row(g, row);
        return error_no_memory(error);
    }
    memcpy(row->tokens, from->tokens, from->processed * sizeof *row->tokens);
    row->sampling = sample_params_copy(from, p->body->vocab_size, row->bias);
    *prepared = row;
    return PL_OK;
}

static void add_row(void *group, void *prepared) {
    head_group *g = group;
    g->rows[g->count++] = prepared;
}

static uint32_t count_rows(const void *group) {
    return ((const head_group *)group)->count;
}

static void keep_rows(void *group, const uint32_t *keep, uint32_t count) {
    head_group *g = group;
    for (uint32_t i = 0; i < count; i++) g->spare_rows[i] = g->rows[keep[i]], g->rows[keep[i]] = NULL;
    while (g->count)
        if (g->rows[--g->count]) free_row(g, g->rows[g->count]);
    for (; g->count < count; g->count++) g->rows[g->count] = g->spare_rows[g->count];
}

static pl_status restore_rows(void *group, pl_error *error) {
    head_group *g = group;
    for (uint32_t i = 0; i < g->count; i++) {
        head_row *row = g->rows[i];
        if (!row->borrowed) continue;
        TRY(pages_reserve(&g->shared->pool, &row->pages, row->held, error));
        TRY(g->shared->method->restore(g->shared, row, error));
        row->borrowed = NULL;
    }
    return PL_OK;
}

static uint32_t capture_page(void *group, uint32_t row_index, uint32_t index, void *page) {
    head_group *g = group;
    const head_row *row = g->rows[row_index];
    uint32_t start = index * PAGE_TOKENS, end = MIN(row->held, row->seam);
    if (end <= start || restore_rows(g, NULL) != PL_OK) return 0;
    return g->shared->method->save_page(g, row, index, page, NULL) == PL_OK ? MIN(end - start, PAGE_TOKENS) : 0;
}

/* ---- Passes ---- */

void head_add_span(head_group *g, head_row *row, uint32_t count, batch *b) {
    g->shared->method->put_rows(g, row, b->row_count, count);
    g->pass.spans[b->span_count++] = (batch_span){b->row_count, count, row->computed, .pages = row->pages.ids};
    b->row_count += count;
    row->computed += count;
}

/* Rows that took no part in the failed call stay, with pages that may hold anything: fit for guesses, not for others.
 */
static void distrust_pages(head_group *g) {
    for (uint32_t i = 0; i < g->count; i++) {
        g->rows[i]->computed = MAX(g->rows[i]->computed, g->rows[i]->goal);
        g->rows[i]->seam = 0;
    }
}

pl_status head_run_to_goals(head_group *g, pl_error *error) {
    for (;;) {
        batch b = empty_batch(&g->pass);
        for (uint32_t i = 0; i < g->count && b.row_count < g->shared->body->max_rows; i++) {
            head_row *row = g->rows[i];
            if (row->computed < row->goal)
                head_add_span(g, row, MIN(row->goal - row->computed, g->shared->body->max_rows - b.row_count), &b);
        }
        if (!b.row_count) return PL_OK;
        pl_status status = head_take_in(g->shared->head, &b, error);
        if (status != PL_OK) distrust_pages(g);
        TRY(status);
    }
}

/* Logits that leave nothing to choose end the row's draft, and no other's. */
void head_propose(head_group *g, const pl_draft_round *round, uint32_t index, float *logits,
                  const pick_result *picked) {
    head_row *row = g->rows[index];
    uint32_t known = row->processed + 1 + round->lengths[index];
    sample_history history = {row->tokens, row->prompt_count, known};
    float confidence;
    row->drafting = choose_proposal(g->shared->sampler, picked, logits, &row->sampling, &history, &row->tokens[known],
                                    &confidence, NULL) == PL_OK;
    if (!row->drafting) return;
    round->tokens[next_place(round, index)] = row->tokens[known];
    if (round->confidence) round->confidence[next_place(round, index)] = confidence;
    row->survival *= confidence;
    row->drafting = ++round->lengths[index] < round->depth[index] && row->survival >= round->floor;
}

/* ---- Rounds ---- */

/* What a draft writes lies past the row's context, where the next is written over it. So a preview is the same call. */
static pl_status start_draft(void *group, drafting call, pl_error *error) {
    head_group *g = group;
    const pl_draft_round *round = call.round;
    const head_config *config = g->shared->config;
    bool any = false;
    TRY(restore_rows(g, error));
    for (uint32_t i = 0; i < g->count; i++) {
        head_row *row = g->rows[i];
        row->drafting = round->pending[i] >= 0 && round->depth[i] && row->held && row->processed < row->max_count;
        if (!row->drafting) continue;
        uint32_t ahead = config->kind == HEAD_MTP ? round->depth[i] : config->block;
        TRY(pages_reserve(&g->shared->pool, &row->pages, row->held + ahead, error));
        row->tokens[row->processed] = round->pending[i];
        row->survival = 1;
        any = true;
    }
    return any ? g->shared->method->draft(g, call, error) : PL_OK;
}

static pl_status draft_on_host(void *group, const pl_draft_round *round, pl_error *error) {
    return start_draft(group, (drafting){round, PICK_NO_SLOT}, error);
}

static pl_status draft_in_buffer(void *group, const pl_draft_round *round, const pl_draft_buffer *buffer,
                                 pl_error *error) {
    const head_group *g = group;
    return draft_into_buffer(start_draft, group, g->count, &g->shared->slots, round, buffer, error);
}

static pl_status take_update(void *group, const pl_draft_update *update, pl_error *error) {
    head_group *g = group;
    if (!update->context) return error_set(error, PL_ERR_INVALID, "a head needs the context of the tokens");
    TRY(restore_rows(g, error));
    for (uint32_t i = 0; i < g->count; i++) {
        head_row *row = g->rows[i];
        if (!update->lengths[i]) continue;
        TRY(pages_reserve(&g->shared->pool, &row->pages, row->held + update->lengths[i], error));
        memcpy(row->tokens + row->processed, update->tokens[i], update->lengths[i] * sizeof *row->tokens);
        row->processed += update->lengths[i];
    }
    return g->shared->method->take(g, update, error);
}

/* ---- Groups and the provider ---- */

static void close_group(void *group) {
    head_group *g = group;
    keep_rows(g, NULL, 0);
    mem_free(g->rows);
    mem_free(g->spare_rows);
    pass_arrays_free(&g->pass);
    mem_free(g);
}

static pl_status open_group(void *self, const pl_draft_setup *setup, void **group, pl_error *error) {
    head_provider *p = self;
    uint32_t rows = setup->max_rows, logit_rows = p->body->max_logit_rows;
    if (rows > logit_rows || setup->vocab_size != p->body->vocab_size || setup->context_width != p->context_width)
        return error_set(error, PL_ERR_INVALID, "the head was loaded for another target, or for fewer rows");
    head_group *g = mem_alloc(1, sizeof *g);
    if (!g) return error_no_memory(error);
    *g = (head_group){p, .max_rows = rows};
    g->rows = mem_alloc(rows, sizeof(head_row *));
    g->spare_rows = mem_alloc(rows, sizeof(head_row *));
    bool allocated = g->rows && g->spare_rows && pass_arrays_alloc(&g->pass, p->body->max_rows, rows, logit_rows);
    if (allocated)
        *group = g;
    else
        close_group(g);
    return allocated ? PL_OK : error_no_memory(error);
}

model_options head_drafter_needs(const head_config *config, model_options target, uint32_t rows) {
    uint32_t logit_rows = MAX(rows, LEAST_LOGIT_ROWS);
    return (model_options){
        .kv = target.kv,
        .page_count = target.page_count + rows * (uint32_t)ceil_div(reach(config), PAGE_TOKENS),
        .max_rows = MAX(MAX(target.max_rows, logit_rows), config->block),
        .max_logit_rows = logit_rows,
    };
}

uint64_t head_drafter_bytes_per_token(const head_config *config, kv_type kv) {
    size_t state_bytes = config->kind == HEAD_MTP ? config->body.width * sizeof(uint16_t) : 0;
    return model_kv_bytes_per_token(&config->body, kv) + state_bytes;
}

static pl_status fill_provider(head_provider *p, const head_drafter_options *options, pl_drafter *drafter,
                               pl_error *error) {
    drafter->name_space = p->name_space = mem_strdup(options->name_space);
    p->pool = (page_pool){mem_alloc(p->body->page_count, sizeof *p->pool.free), .count = p->body->page_count};
    if (!p->name_space || !p->pool.free) return error_no_memory(error);
    TRY(sampler_create(options->vocab, options->threads, p->body->vocab_size, &p->sampler, error));
    return p->method->set_up(p, options->tensors, drafter, error);
}

pl_status head_drafter_create(const head_drafter_options *options, pl_drafter *drafter, pl_error *error) {
    const head_config *config = head_config_of(options->head);
    head_provider *p = mem_alloc(1, sizeof *p);
    if (!p) return error_no_memory(error);
    *p = (head_provider){config->kind == HEAD_MTP ? &mtp_method : &dflash_method,
                         options->head,
                         config,
                         head_body(options->head),
                         .slots = options->slots,
                         .context_width = (size_t)config->tap_count * config->body.width};
    *drafter = (pl_drafter){
        .size = sizeof *drafter,
        .self = p,
        .name = p->method->name,
        .tap_layers = config->taps,
        .tap_count = config->tap_count,
        .open = open_group,
        .dispose = close_group,
        .row_count = count_rows,
        .prepare_append = prepare_row,
        .append = add_row,
        .dispose_prepared = free_row,
        .materialize = restore_rows,
        .filter_rows = keep_rows,
        .draft = draft_on_host,
        .commit = take_update,
        .consume = take_update,
        .draft_device = draft_in_buffer,
        .preview = draft_in_buffer,
        .capture = capture_page,
    };
    pl_status status = fill_provider(p, options, drafter, error);
    if (status != PL_OK) head_drafter_destroy(drafter);
    return status;
}

void head_drafter_destroy(pl_drafter *drafter) {
    head_provider *p = drafter->self;
    if (!p) return;
    p->method->tear_down(p);
    sampler_destroy(p->sampler);
    mem_free(p->name_space);
    mem_free(p->pool.free);
    mem_free(p);
    *drafter = (pl_drafter){0};
}
