#include "support/test_drafter.h"

#include <math.h>
#include <string.h>

#include "base/mem.h"
#include "draft/drafter_parts.h"
#include "kernels/kernels.h"
#include "support/hash_model.h"
#include "support/test.h"

enum { MOST_ROWS = 16, MOST_TOKENS = 1200, MOST_VOCAB = 300, MOST_BIAS = 8 };

static const uint32_t tap_layers[] = {3, 1};

typedef struct {
    pl_token tokens[MOST_TOKENS]; /* past `processed`: the round's pending token and proposals */
    uint32_t processed, prompt_count, max_count;
    uint32_t followed; /* with puts_off */
    uint32_t in_round; /* how many tokens the round may keep */
    sample_params sampling;
    pl_logit_bias bias[MOST_BIAS];
} test_row;

typedef struct {
    test_drafter *owner;
    test_row *rows[MOST_ROWS];
    uint32_t count, miscount;
} test_group;

static bool slips(test_drafter *d, drafter_vice vice, uint32_t one_in) {
    return d->vice == vice && !test_random_below(&d->random, one_in);
}

static pl_status outcome(test_group *g, uint32_t one_in, pl_error *error) {
    return slips(g->owner, VICE_FAILS, one_in) ? error_set(error, PL_ERR_IO, "the drafter failed") : PL_OK;
}

static void spend(const test_drafter *d, int64_t ns) {
    if (d->clock_ns) *d->clock_ns += ns;
}

static void assert_between_rounds(const test_group *g) {
    for (uint32_t i = 0; i < g->count; i++) assert_int_equal(g->rows[i]->in_round, 0);
}

static pl_status prepare_append(void *group, const pl_draft_row *from, void **prepared, pl_error *error) {
    test_group *g = group;
    assert_between_rounds(g);
    assert_true(g->count < MOST_ROWS && from->max_count <= MOST_TOKENS && from->logit_bias_count <= MOST_BIAS);
    assert_true(from->checkpoint_tokens <= from->processed && from->processed < from->token_count);
    for (uint32_t i = 0; i < from->checkpoint_tokens; i++)
        assert_int_equal(((const pl_token *)from->checkpoint[i / PL_CHECKPOINT_TOKENS])[i % PL_CHECKPOINT_TOKENS],
                         from->tokens[i]);
    g->owner->checkpoint_tokens += from->checkpoint_tokens;
    TRY(outcome(g, 6, error));
    test_row *row = test_calloc(1, sizeof *row);
    memcpy(row->tokens, from->tokens, from->processed * sizeof *row->tokens);
    for (size_t i = 0; i < from->logit_bias_count; i++) row->bias[i] = from->logit_bias[i];
    row->processed = from->processed;
    row->prompt_count = from->prompt_count;
    row->max_count = from->max_count;
    row->sampling = sample_params_of_row(from);
    row->sampling.bias = row->bias;
    *prepared = row;
    g->miscount += slips(g->owner, VICE_MISCOUNTS, 30);
    return PL_OK;
}

static void append(void *group, void *prepared) {
    test_group *g = group;
    g->rows[g->count++] = prepared;
    g->owner->joins++;
    g->owner->rows_held++;
}

static void dispose_prepared(void *group, void *prepared) {
    (void)group;
    test_free(prepared);
}

static pl_status materialize(void *group, pl_error *error) {
    return outcome(group, 8, error);
}

static void filter_rows(void *group, const uint32_t *keep, uint32_t count) {
    test_group *g = group, old = *g;
    for (g->count = 0; g->count < count; g->count++) {
        assert_true(keep[g->count] < old.count && old.rows[keep[g->count]]);
        g->rows[g->count] = old.rows[keep[g->count]];
        old.rows[keep[g->count]] = NULL;
    }
    assert_between_rounds(g);
    for (uint32_t i = 0; i < old.count; i++) test_free(old.rows[i]);
    g->owner->rows_held -= old.count - count;
    g->miscount += slips(g->owner, VICE_MISCOUNTS, 30);
}

static uint32_t row_count(const void *group) {
    const test_group *g = group;
    return g->count + g->miscount;
}

static uint32_t backlog(const void *group, uint32_t r) {
    const test_row *row = ((const test_group *)group)->rows[r];
    return row->processed - row->followed;
}

static pl_token guess(test_drafter *d, const test_row *row, uint32_t count) {
    float logits[MOST_VOCAB];
    hash_model_expected(row->tokens, count, d->vocab_size, logits);
    pl_token token;
    pl_error error;
    sample_history history = {row->tokens, row->prompt_count, count};
    assert_ok(sampler_choose(d->sampler, logits, &row->sampling, &history, &token, &error), &error);
    if ((float)test_random_below(&d->random, 1000) < d->accuracy * 1000) return token;
    return d->wrong_token + (token == d->wrong_token);
}

static void propose(test_drafter *d, test_row *row, const pl_draft_round *round, uint32_t r, pl_token *tokens) {
    uint32_t depth = round->depth[r], first = r * PL_DRAFT_MAX_DEPTH, count = row->processed + 1;
    assert_true(depth <= PL_DRAFT_MAX_DEPTH && count + depth <= row->max_count);
    assert_int_equal(round->steps[r], count - row->prompt_count);
    if (d->puts_off && depth) {
        spend(d, (row->processed - row->followed) * d->ns_a_token_followed);
        row->followed = row->processed;
    }
    bool ragged = d->vice == VICE_RAGGED;
    uint32_t useful = 0;
    while (useful < depth && powf(d->confidence, (float)useful) >= round->floor) useful++;
    round->lengths[r] = ragged ? test_random_below(&d->random, depth + 1) : useful;
    row->tokens[row->processed] = round->pending[r];
    for (uint32_t i = first; i < first + round->lengths[r]; i++, count++) {
        tokens[i] = row->tokens[count] = guess(d, row, count);
        round->confidence[i] = ragged ? fabsf(test_random_float(&d->random)) : d->confidence;
        round->sources[i] = ragged ? (uint8_t)test_random_below(&d->random, PL_DRAFT_SOURCES) : 0;
        if (slips(d, VICE_BAD_IDS, 60)) tokens[i] = i % 2 ? -1 : (pl_token)d->vocab_size;
        if (slips(d, VICE_BAD_CONFIDENCE, 120)) round->confidence[i] = NAN;
        if (slips(d, VICE_BAD_CONFIDENCE, 120)) round->sources[i] = PL_DRAFT_SOURCES;
    }
    if (slips(d, VICE_TOO_LONG, 20)) round->lengths[r] = r % 2 ? depth + 1 : UINT32_MAX;
}

static pl_status propose_all(test_group *g, const pl_draft_round *round, pl_token *tokens, bool starts_round,
                             pl_error *error) {
    assert_between_rounds(g);
    uint32_t deepest = 0;
    for (uint32_t r = 0; r < g->count; r++) {
        if (round->pending[r] < 0) continue;
        propose(g->owner, g->rows[r], round, r, tokens);
        if (starts_round) g->rows[r]->in_round = 1 + MIN(round->lengths[r], round->depth[r]);
        deepest = MAX(deepest, round->depth[r]);
    }
    spend(g->owner, deepest * g->owner->ns_a_position);
    return outcome(g, 40, error);
}

static pl_status draft(void *group, const pl_draft_round *round, pl_error *error) {
    return propose_all(group, round, round->tokens, true, error);
}

static pl_status draft_device(void *group, const pl_draft_round *round, const pl_draft_buffer *buffer,
                              pl_error *error) {
    if (slips(((test_group *)group)->owner, VICE_RAGGED, 2)) return PL_ERR_UNSUPPORTED;
    return propose_all(group, round, buffer->memory, true, error);
}

static pl_status preview(void *group, const pl_draft_round *round, const pl_draft_buffer *buffer, pl_error *error) {
    ((test_group *)group)->owner->previews++;
    return propose_all(group, round, buffer->memory, false, error);
}

/* Checks those at the positions that stay. */
static void check_candidates(test_drafter *d, const test_row *row, const pl_draft_verified *verified, uint32_t count) {
    for (uint32_t i = 0, position = row->processed; i < count; i++, position++) {
        assert_int_equal(verified[i].previous, row->tokens[position - 1]);
        assert_int_equal(verified[i].token, row->tokens[position]);
        float logits[MOST_VOCAB];
        hash_model_expected(row->tokens, position + 1, d->vocab_size, logits);
        for (uint32_t c = 0; c < PL_DRAFT_CANDIDATES; c++) {
            float best = -INFINITY;
            for (uint32_t t = 0; t < d->vocab_size; t++) best = MAX(best, logits[t]);
            assert_true(verified[i].logits[c] == best && logits[verified[i].ids[c]] == best);
            logits[verified[i].ids[c]] = -INFINITY;
        }
        d->candidates++;
    }
}

static pl_status take(test_group *g, const pl_draft_update *update, pl_error *error) {
    for (uint32_t r = 0; r < g->count; r++) {
        test_row *row = g->rows[r];
        for (uint32_t i = 0; i < update->lengths[r]; i++) {
            pl_token token = row->tokens[row->processed + i] = update->tokens[r][i];
            if (!update->context) continue;
            float wanted[] = {(float)tap_layers[0], (float)token, (float)tap_layers[1], (float)token};
            assert_memory_equal(update->context[r] + i * update->context_stride, wanted, sizeof wanted);
        }
        if (update->verified_counts)
            check_candidates(g->owner, row, update->verified[r], MIN(update->verified_counts[r], update->lengths[r]));
        row->processed += update->lengths[r];
        row->in_round = 0;
        if (!g->owner->puts_off) spend(g->owner, update->lengths[r] * g->owner->ns_a_token_followed);
    }
    return outcome(g, 60, error);
}

static pl_status commit(void *group, const pl_draft_update *kept, pl_error *error) {
    const test_group *g = group;
    for (uint32_t r = 0; r < g->count; r++) {
        const test_row *row = g->rows[r];
        assert_in_range(kept->lengths[r], row->in_round > 0, row->in_round);
        assert_memory_equal(kept->tokens[r], row->tokens + row->processed, kept->lengths[r] * sizeof(pl_token));
    }
    return take(group, kept, error);
}

static pl_status consume(void *group, const pl_draft_update *tokens, pl_error *error) {
    assert_between_rounds(group);
    return take(group, tokens, error);
}

/* Its state is the tokens themselves. */
static uint32_t capture(void *group, uint32_t r, uint32_t index, void *page) {
    const test_group *g = group;
    assert_between_rounds(g);
    uint32_t start = index * PL_CHECKPOINT_TOKENS;
    memcpy(page, g->rows[r]->tokens + start, sizeof(pl_token[PL_CHECKPOINT_TOKENS]));
    return MIN(g->rows[r]->processed - start, PL_CHECKPOINT_TOKENS) + slips(g->owner, VICE_TOO_LONG, 4);
}

static void finish(void *group, uint32_t r, const pl_token *tokens, uint32_t count) {
    const test_group *g = group;
    assert_true(g->rows[r]->processed <= count);
    assert_memory_equal(tokens, g->rows[r]->tokens, g->rows[r]->processed * sizeof *tokens);
    g->owner->finishes++;
}

static pl_status open_group(void *self, const pl_draft_setup *setup, void **group, pl_error *error) {
    (void)setup, (void)error;
    test_group *g = *group = test_calloc(1, sizeof *g);
    g->owner = self;
    return PL_OK;
}

static void dispose(void *group) {
    filter_rows(group, NULL, 0);
    test_free(group);
}

void test_drafter_init(test_drafter *d, pool *threads, uint32_t vocab_size) {
    assert_true(vocab_size <= MOST_VOCAB);
    pl_error error;
    assert_ok(sampler_create(&kernels_available(0)->vocab, threads, vocab_size, &d->sampler, &error), &error);
    d->vocab_size = vocab_size;
    pl_drafter *b = &d->base;
    *b = (pl_drafter){sizeof *b,
                      d,
                      d->name ? d->name : "test",
                      .open = open_group,
                      .dispose = dispose,
                      .row_count = row_count,
                      .prepare_append = prepare_append,
                      .append = append,
                      .dispose_prepared = dispose_prepared,
                      .filter_rows = filter_rows,
                      .draft = draft,
                      .commit = commit};
    if (d->minimal) return;
    b->name_space = b->name;
    b->checkpoint_bytes = sizeof(pl_token[PL_CHECKPOINT_TOKENS]);
    b->tap_layers = tap_layers;
    b->tap_count = d->puts_off ? 0 : COUNT_OF(tap_layers);
    b->backlog = d->puts_off ? backlog : NULL;
    b->materialize = materialize;
    b->consume = consume;
    b->draft_device = draft_device;
    b->preview = preview;
    b->capture = capture;
    b->finish = finish;
}

void test_drafter_free(test_drafter *d) {
    assert_int_equal(d->rows_held, 0);
    sampler_destroy(d->sampler);
}
