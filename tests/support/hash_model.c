#include "support/hash_model.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/mix.h"
#include "support/test.h"

enum { CONTEXT_STRIDE = HASH_LAYERS * HASH_WIDTH };

static uint64_t next_state(uint64_t state, pl_token token) {
    return mix_bits(state + (uint64_t)token);
}

static void write_logits(uint64_t sum_of_states, uint32_t vocab_size, float *logits) {
    for (uint32_t i = 0; i < vocab_size; i++) logits[i] = (float)(mix_bits(sum_of_states + i) >> 40) * 0x1p-21f - 4;
}

void hash_model_expected(const pl_token *tokens, uint32_t count, uint32_t vocab_size, float *logits) {
    uint64_t state = 0, sum = 0;
    for (uint32_t i = 0; i < count; i++) sum += state = next_state(state, tokens[i]);
    write_logits(sum, vocab_size, logits);
}

static uint64_t *state_at(const hash_model *m, const batch_span *span, uint32_t position) {
    return &m->states[(size_t)span->pages[position / PAGE_TOKENS] * PAGE_TOKENS + position % PAGE_TOKENS];
}

static uint64_t *window_at(const hash_model *m, const batch_span *span, uint32_t position) {
    size_t block = span->window_pages[position / PAGE_TOKENS];
    return &m->blocks[GROUP_WINDOWED][block * PAGE_TOKENS + position % PAGE_TOKENS];
}

static bool keeps_groups_contract(const runner *r, const batch_span *span) {
    for (uint32_t i = 0; r->window && i < ceil_div(span->position + span->row_count, PAGE_TOKENS); i++)
        if (span->window_pages[i] >= r->groups[GROUP_WINDOWED].count) return false;
    uint32_t states = r->groups[GROUP_RECURRENT].count;
    for (uint32_t i = 0; i < span->snapshot_count; i++) {
        const batch_snapshot *s = &span->snapshots[i];
        if (s->state >= states || s->state == span->state || s->rows <= (i ? s[-1].rows : 0) ||
            s->rows > span->row_count - span->tentative_rows)
            return false;
    }
    return span->tentative_rows < span->row_count && (!states || span->state < states);
}

static bool keeps_contract(const runner *r, const batch *b) {
    uint32_t rows = 0;
    for (const batch_span *span = b->spans; span < b->spans + b->span_count; span++) {
        if (span->first_row != rows || !span->row_count || !keeps_groups_contract(r, span)) return false;
        rows += span->row_count;
        for (uint32_t i = 0; i < ceil_div(span->position + span->row_count, PAGE_TOKENS); i++)
            if (span->pages[i] >= r->page_count) return false;
    }
    for (uint32_t i = 0; i < b->logit_row_count; i++)
        if (b->logit_rows[i] >= rows || (i && b->logit_rows[i] <= b->logit_rows[i - 1])) return false;
    return rows && rows == b->row_count && rows <= r->max_rows && b->logit_row_count <= r->max_logit_rows;
}

static void yield_logits(const hash_model *m, const batch_span *span, uint32_t position, pl_token token, float *out) {
    uint64_t sum = 0;
    for (uint32_t p = 0; p <= position; p++) sum += *state_at(m, span, p);
    for (uint32_t p = position + 1 - MIN(m->base.window, position + 1); p <= position; p++)
        sum += *window_at(m, span, p) ^ *state_at(m, span, p);
    write_logits(sum, m->base.vocab_size, out);
    uint32_t line = position + 1 - m->script_start;
    if (line < m->script_length) out[m->script[line]] += 100;
    if (token == m->nan_token) out[m->base.vocab_size / 2] = NAN;
}

static void yield_context(const batch *b, uint32_t row, float *out) {
    for (uint32_t i = 0; i < b->tap_count; i++) {
        *out++ = (float)b->tap_layers[i];
        *out++ = (float)b->tokens[row];
    }
}

static uint64_t state_before(const hash_model *m, const batch_span *span, uint32_t position) {
    if (!position) return 0;
    const uint64_t *recurrent = m->blocks[GROUP_RECURRENT];
    return recurrent && position == span->position ? recurrent[span->state] : *state_at(m, span, position - 1);
}

static void advance(hash_model *m, const batch_span *span, uint32_t position, pl_token token) {
    uint64_t state = next_state(state_before(m, span, position), token), *recurrent = m->blocks[GROUP_RECURRENT];
    *state_at(m, span, position) = state;
    if (m->base.window) *window_at(m, span, position) = state;
    uint32_t rows = position + 1 - span->position;
    if (recurrent && rows <= span->row_count - span->tentative_rows) recurrent[span->state] = state;
    for (uint32_t i = 0; recurrent && i < span->snapshot_count; i++)
        if (span->snapshots[i].rows == rows) recurrent[span->snapshots[i].state] = state;
}

static pl_status forward(runner *self, const batch *b, batch_result *result, pl_error *error) {
    hash_model *m = (hash_model *)self;
    if (!keeps_contract(self, b)) return error_set(error, PL_ERR_INVALID, "the batch breaks the runner's contract");
    *result = (batch_result){.logits = m->logits, .logit_stride = self->vocab_size, .embedded_at_us = clock_now_us()};
    result->context = m->context;
    result->context_stride = CONTEXT_STRIDE;
    if (b->time_ops) result->ops[result->op_count++] = (pl_op_time){"a millisecond a row", b->row_count};
    if (m->before_pass) m->before_pass(m->user, b);
    uint32_t yielded = 0;
    for (const batch_span *span = b->spans; span < b->spans + b->span_count; span++) {
        for (uint32_t row = span->first_row, position = span->position; row < span->first_row + span->row_count;
             row++, position++) {
            pl_token token = b->tokens[row];
            if (token == m->failing_token) return error_set(error, PL_ERR_IO, "the device failed");
            advance(m, span, position, m->last_tokens[row] = token);
            yield_context(b, row, m->context + row * result->context_stride);
            if (yielded < b->logit_row_count && b->logit_rows[yielded] == row)
                yield_logits(m, span, position, token, m->logits + yielded++ * result->logit_stride);
        }
    }
    m->rows_computed += b->row_count;
    return PL_OK;
}

static void copy_page(runner *self, uint32_t from, uint32_t to, uint32_t tokens) {
    uint64_t *states = ((hash_model *)self)->states;
    memcpy(states + (size_t)to * PAGE_TOKENS, states + (size_t)from * PAGE_TOKENS, tokens * sizeof *states);
}

static void read_page(runner *self, uint32_t page, void *out) {
    memcpy(out, ((hash_model *)self)->states + (size_t)page * PAGE_TOKENS, self->page_bytes);
}

static void write_page(runner *self, uint32_t page, const void *bytes) {
    memcpy(((hash_model *)self)->states + (size_t)page * PAGE_TOKENS, bytes, self->page_bytes);
}

static void keep_rows(runner *self, const batch *b, const uint32_t *kept) {
    hash_model *m = (hash_model *)self;
    for (const batch_span *span = b->spans; span < b->spans + b->span_count; span++, kept++) {
        uint64_t *state = &m->blocks[GROUP_RECURRENT][span->state];
        for (uint32_t i = 0; i < *kept; i++)
            *state = next_state(*state, m->last_tokens[span->first_row + span->row_count - span->tentative_rows + i]);
    }
}

static void *block_at(runner *self, state_group group, uint32_t block) {
    return (char *)((hash_model *)self)->blocks[group] + block * self->groups[group].bytes;
}

static void read_block(runner *self, state_group group, uint32_t block, void *out) {
    memcpy(out, block_at(self, group, block), self->groups[group].bytes);
}

static void write_block(runner *self, state_group group, uint32_t block, const void *bytes) {
    memcpy(block_at(self, group, block), bytes, self->groups[group].bytes);
}

static void copy_block(runner *self, state_group group, uint32_t from, uint32_t to) {
    write_block(self, group, to, block_at(self, group, from));
}

void hash_model_add_groups(hash_model *m, hash_groups groups) {
    runner *r = &m->base;
    r->window = groups.window;
    r->groups[GROUP_WINDOWED] = (block_pool){groups.windows, r->page_bytes};
    r->groups[GROUP_RECURRENT] = (block_pool){groups.states, sizeof(uint64_t)};
    r->copy_block = copy_block;
    r->read_block = read_block;
    r->write_block = write_block;
    r->keep_rows = keep_rows;
    for (state_group g = 0; g < GROUP_COUNT; g++) {
        if (!r->groups[g].count) continue;
        m->blocks[g] = mem_alloc(r->groups[g].count, r->groups[g].bytes);
        assert_non_null(m->blocks[g]);
        memset(m->blocks[g], 0x5a, r->groups[g].count * r->groups[g].bytes);
    }
}

static void destroy(runner *self) {
    hash_model *m = (hash_model *)self;
    for (state_group g = 0; g < GROUP_COUNT; g++) mem_free(m->blocks[g]);
    mem_free(m->last_tokens);
    mem_free(m->states);
    mem_free(m->logits);
    mem_free(m->context);
    mem_free(m);
}

hash_model *hash_model_create(uint32_t vocab_size, uint32_t page_count, uint32_t max_rows, uint32_t max_logit_rows) {
    hash_model *m = mem_alloc(1, sizeof *m);
    assert_non_null(m);
    *m = (hash_model){
        .base = {vocab_size, page_count, max_rows, max_logit_rows, HASH_LAYERS, HASH_WIDTH,
                 .page_bytes = sizeof(uint64_t[PAGE_TOKENS]), forward, copy_page, read_page, write_page,
                 .destroy = destroy},
        .states = mem_zalloc((size_t)page_count * PAGE_TOKENS, sizeof *m->states),
        .logits = mem_alloc((size_t)max_logit_rows * vocab_size, sizeof *m->logits),
        .context = mem_alloc((size_t)max_rows * CONTEXT_STRIDE, sizeof *m->context),
        .last_tokens = mem_alloc(max_rows, sizeof *m->last_tokens),
        .nan_token = -1,
        .failing_token = -1,
    };
    assert_true(m->states && m->logits && m->context && m->last_tokens);
    return m;
}
