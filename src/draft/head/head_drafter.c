/* The drafter contract for a trained head: all that the kinds of head have in common. */
#include "draft/head/head_drafter.h"

#include <string.h>

#include "base/mem.h"
#include "draft/head/method.h"

enum { LEAST_LOGIT_ROWS = 2 * PL_DRAFT_MAX_DEPTH };

static const head_method *method_of(const head_config *config) {
    return head_drafts_blocks(config->kind) ? &dflash_method
           : config->kind == HEAD_ASSISTANT ? &assistant_method
                                            : &mtp_method;
}

/* How many positions past its context a draft writes keys and values to. */
static uint32_t reach(const head_config *config) {
    return head_drafts_blocks(config->kind) ? config->block : PL_DRAFT_MAX_DEPTH;
}

/* ---- Sequences ---- */

static void free_sequence(void *group, void *prepared) {
    head_sequence *seq = prepared;
    pages_release(&((head_group *)group)->shared->pool, &seq->pages);
    void *parts[] = {seq->tokens, seq->bias, seq->feedback, seq->kept, seq};
    for (size_t i = 0; i < COUNT_OF(parts); i++) mem_free(parts[i]);
}

static pl_status prepare_sequence(void *group, const pl_draft_row *from, void **prepared, pl_error *error) {
    head_group *g = group;
    const head_provider *p = g->shared;
    if (g->count == g->capacity) return error_set(error, PL_ERR_INVALID, "the group is full");
    size_t positions = (size_t)from->max_count + reach(p->config);
    head_sequence *seq = mem_alloc(1, sizeof *seq);
    if (!seq) return error_no_memory(error);
    *seq = (head_sequence){
        .tokens = mem_alloc(positions, sizeof *seq->tokens),
        .processed = from->processed,
        .prompt_count = from->prompt_count,
        .max_count = from->max_count,
        .bias = mem_alloc(from->logit_bias_count, sizeof *seq->bias),
        .pages.ids = mem_alloc(ceil_div(positions, PAGE_TOKENS), sizeof *seq->pages.ids),
        .held = from->checkpoint_tokens,
        .seam = from->checkpoint_tokens < from->processed ? from->checkpoint_tokens : UINT32_MAX,
        .borrowed = from->checkpoint_tokens ? from->checkpoint : NULL,
        .feedback = mem_alloc(head_feedback_width(p->head), sizeof *seq->feedback),
        .target = from->target_pages ? *from->target_pages : (pl_target_pages){0},
        .kept = mem_alloc(p->method->kept_rows * p->context_width, sizeof *seq->kept),
    };
    if (!seq->tokens || !seq->bias || !seq->pages.ids || !seq->feedback || !seq->kept) {
        free_sequence(g, seq);
        return error_no_memory(error);
    }
    memcpy(seq->tokens, from->tokens, from->processed * sizeof *seq->tokens);
    seq->sampling = sample_params_copy(from, p->body->vocab_size, seq->bias);
    *prepared = seq;
    return PL_OK;
}

static void add_sequence(void *group, void *prepared) {
    head_group *g = group;
    g->sequences[g->count++] = prepared;
}

static uint32_t count_sequences(const void *group) {
    return ((const head_group *)group)->count;
}

static void keep_sequences(void *group, const uint32_t *keep, uint32_t count) {
    head_group *g = group;
    for (uint32_t i = 0; i < count; i++) g->spare[i] = g->sequences[keep[i]], g->sequences[keep[i]] = NULL;
    while (g->count)
        if (g->sequences[--g->count]) free_sequence(g, g->sequences[g->count]);
    for (; g->count < count; g->count++) g->sequences[g->count] = g->spare[g->count];
}

static pl_status reserve(head_provider *p, head_sequence *seq, uint32_t positions, pl_error *error) {
    return p->method->save_page ? pages_reserve(&p->pool, &seq->pages, positions, error) : PL_OK;
}

static pl_status restore_sequences(void *group, pl_error *error) {
    head_group *g = group;
    for (uint32_t i = 0; i < g->count; i++) {
        head_sequence *seq = g->sequences[i];
        if (!seq->borrowed) continue;
        TRY(reserve(g->shared, seq, seq->held, error));
        TRY(g->shared->method->restore(g->shared, seq, error));
        seq->borrowed = NULL;
    }
    return PL_OK;
}

static uint32_t capture_page(void *group, uint32_t seq_index, uint32_t index, void *page) {
    head_group *g = group;
    const head_sequence *seq = g->sequences[seq_index];
    uint32_t start = index * PAGE_TOKENS, end = MIN(seq->held, seq->seam);
    if (end <= start || restore_sequences(g, NULL) != PL_OK) return 0;
    return g->shared->method->save_page(g, seq, index, page, NULL) == PL_OK ? MIN(end - start, PAGE_TOKENS) : 0;
}

/* ---- Rounds ---- */

/* A draft writes only past the sequence's context, where later context overwrites it. So this also serves as a
 * preview. */
static pl_status start_draft(void *group, drafting call, pl_error *error) {
    head_group *g = group;
    const pl_draft_round *round = call.round;
    const head_config *config = g->shared->config;
    bool any = false;
    TRY(restore_sequences(g, error));
    for (uint32_t i = 0; i < g->count; i++) {
        head_sequence *seq = g->sequences[i];
        seq->drafting = round->pending[i] >= 0 && round->depth[i] && seq->held && seq->processed < seq->max_count;
        if (!seq->drafting) continue;
        uint32_t ahead = head_drafts_blocks(config->kind) ? config->block : round->depth[i];
        TRY(reserve(g->shared, seq, seq->held + ahead, error));
        seq->tokens[seq->processed] = round->pending[i];
        seq->survival = 1;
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
    TRY(restore_sequences(g, error));
    for (uint32_t i = 0; i < g->count; i++) {
        head_sequence *seq = g->sequences[i];
        if (!update->lengths[i]) continue;
        TRY(reserve(g->shared, seq, seq->held + update->lengths[i], error));
        memcpy(seq->tokens + seq->processed, update->tokens[i], update->lengths[i] * sizeof *seq->tokens);
        seq->processed += update->lengths[i];
    }
    return g->shared->method->take(g, update, error);
}

/* ---- Groups and the provider ---- */

static void close_group(void *group) {
    head_group *g = group;
    keep_sequences(g, NULL, 0);
    mem_free(g->sequences);
    mem_free(g->spare);
    pass_arrays_free(&g->pass);
    mem_free(g);
}

static pl_status open_group(void *self, const pl_draft_setup *setup, void **group, pl_error *error) {
    head_provider *p = self;
    uint32_t sequences = setup->max_rows, logit_rows = p->body->max_logit_rows;
    if (sequences > logit_rows || setup->vocab_size != p->body->vocab_size || setup->context_width != p->context_width)
        return error_set(error, PL_ERR_INVALID, "the head was loaded for another target, or for fewer sequences");
    head_group *g = mem_alloc(1, sizeof *g);
    if (!g) return error_no_memory(error);
    *g = (head_group){p, .capacity = sequences};
    g->sequences = mem_alloc(sequences, sizeof(head_sequence *));
    g->spare = mem_alloc(sequences, sizeof(head_sequence *));
    bool allocated = g->sequences && g->spare && pass_arrays_alloc(&g->pass, p->body->max_rows, sequences, logit_rows);
    if (allocated)
        *group = g;
    else
        close_group(g);
    return allocated ? PL_OK : error_no_memory(error);
}

model_options head_drafter_needs(const head_config *config, model_options target, uint32_t sequences) {
    uint32_t logit_rows = MAX(sequences, LEAST_LOGIT_ROWS);
    return (model_options){
        .kv = target.kv,
        .page_count = target.page_count + sequences * (uint32_t)ceil_div(reach(config), PAGE_TOKENS),
        .max_rows = MAX(MAX(target.max_rows, logit_rows), config->block),
        .max_logit_rows = logit_rows,
    };
}

uint64_t head_drafter_bytes_per_token(const head_config *config, const model_config *body, kv_type kv) {
    size_t state_bytes = method_of(config) == &mtp_method ? head_context_width(config) * sizeof(uint16_t) : 0;
    return model_kv_bytes_per_token(body, kv) + state_bytes;
}

static pl_status copy_token_map(head_provider *p, const head_tensors *tensors, pl_error *error) {
    if (!p->config->own_tokens) return PL_OK;
    p->token_map = mem_alloc(p->config->own_tokens, sizeof *p->token_map);
    p->all_logits = mem_alloc(p->config->vocab_size, sizeof *p->all_logits);
    if (!p->token_map || !p->all_logits) return error_no_memory(error);
    memcpy(p->token_map, tensors->token_map, p->config->own_tokens * sizeof *p->token_map);
    return PL_OK;
}

static pl_status fill_provider(head_provider *p, const head_drafter_options *options, pl_drafter *drafter,
                               pl_error *error) {
    drafter->name_space = p->name_space = mem_strdup(options->name_space);
    p->pool = (page_pool){mem_alloc(p->body->page_count, sizeof *p->pool.free), .count = p->body->page_count};
    if (!p->name_space || !p->pool.free) return error_no_memory(error);
    TRY(sampler_create(options->vocab, options->threads, p->body->vocab_size, &p->sampler, error));
    TRY(copy_token_map(p, options->tensors, error));
    return p->method->set_up(p, options->tensors, drafter, error);
}

pl_status head_drafter_create(const head_drafter_options *options, pl_drafter *drafter, pl_error *error) {
    const head_config *config = head_config_of(options->head);
    head_provider *p = mem_alloc(1, sizeof *p);
    if (!p) return error_no_memory(error);
    *p =
        (head_provider){method_of(config),        options->head,           config,
                        head_body(options->head), .slots = options->slots, .context_width = head_context_width(config)};
    *drafter = (pl_drafter){
        .size = sizeof *drafter,
        .self = p,
        .name = head_name(config->kind),
        .tap_layers = config->taps,
        .tap_count = config->tap_count,
        .open = open_group,
        .dispose = close_group,
        .row_count = count_sequences,
        .prepare_append = prepare_sequence,
        .append = add_sequence,
        .dispose_prepared = free_sequence,
        .materialize = restore_sequences,
        .filter_rows = keep_sequences,
        .draft = draft_on_host,
        .commit = take_update,
        .consume = take_update,
        .draft_device = draft_in_buffer,
        .preview = draft_in_buffer,
        .capture = p->method->save_page ? capture_page : NULL,
    };
    pl_status status = fill_provider(p, options, drafter, error);
    if (status != PL_OK) head_drafter_destroy(drafter);
    return status;
}

void head_drafter_destroy(pl_drafter *drafter) {
    head_provider *p = drafter->self;
    if (!p) return;
    if (p->method->tear_down) p->method->tear_down(p);
    mem_free(p->token_map);
    mem_free(p->all_logits);
    sampler_destroy(p->sampler);
    mem_free(p->name_space);
    mem_free(p->pool.free);
    mem_free(p);
    *drafter = (pl_drafter){0};
}
