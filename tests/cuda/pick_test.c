/* OP_PICK chooses what the sampler would from the same logits. */
#include <math.h>

#include "cuda/sides.h"
#include "kernels/kernels.h"
#include "sample/sampler.h"

enum { ROWS = 6, SLOTS = 8, TABLE_ROWS = 24, MAX_HISTORY = 600, MAX_BIAS = 40, PAST_VOCAB = 3 };

#define LOGPROB_TOLERANCE 1e-4f
#define ONE_OF(random, ...) ((float[]){__VA_ARGS__})[test_random_below(random, COUNT_OF(((float[]){__VA_ARGS__})))]

typedef struct {
    sample_params params;
    pl_logit_bias bias[MAX_BIAS];
    pl_token history[MAX_HISTORY + PICK_MAX_TAIL], tail[PICK_MAX_TAIL];
} pick_storage;

typedef struct {
    uint32_t vocab_size;
    uint64_t random;
    sampler *sampler; /* its vocabulary has a few more tokens, which are impossible */
    const backend_matrix *coarse, *fine;
    backend_buffer *logits;
    pl_token slots[SLOTS]; /* as they should be */
    plain_batch batch;
    pick picks[ROWS];
    pick_storage storage[ROWS];
} picker;

static picker *picker_create(uint32_t vocab_size, float spread) {
    pl_error error;
    const kernels *table;
    picker *p = mem_zalloc(1, sizeof *p);
    p->random = p->vocab_size = vocab_size;
    assert_ok(kernels_select(NULL, &table, &error), &error);
    assert_ok(sampler_create(&table->vocab, threads, vocab_size + PAST_VOCAB, &p->sampler, &error), &error);
    p->coarse = load_table(gpu, TABLE_ROWS, vocab_size, (value_range){1, 1, spread});
    p->fine = load_table(gpu, TABLE_ROWS, vocab_size, (value_range){2, 0, spread});
    p->logits = new_buffer(gpu, ROWS, vocab_size);
    return p;
}

static void picker_destroy(picker *p) {
    sampler_destroy(p->sampler);
    mem_free(p);
}

static void create_slots(void) {
    pl_error error;
    void *memory, *queue;
    assert_ok(gpu->create_slots(gpu, SLOTS, &memory, &queue, &error), &error);
}

/* Half are from a few tokens, so that they repeat. */
static pl_token random_token(picker *p) {
    uint32_t bound = test_random_below(&p->random, 2) ? p->vocab_size : MIN(p->vocab_size, 12);
    return (pl_token)(p->vocab_size - 1 - test_random_below(&p->random, bound));
}

static sample_params random_params(picker *p, pl_logit_bias *bias) {
    uint64_t *r = &p->random;
    sample_params params = sample_params_off();
    params.seed = test_random(r);
    params.bias = bias;
    params.temperature = ONE_OF(r, 0, 0.05f, 0.7f, 1, 1, 4);
    params.top_k = (uint32_t)ONE_OF(r, 0, 0, 0, 1, 2, 20, 40, 300, 2000, 1e6f);
    params.top_p = ONE_OF(r, 1, 1, 1, 0.95f, 0.8f, 0.3f, 0.01f, 0);
    params.min_p = ONE_OF(r, 0, 0, 0, 0.05f, 0.5f, 1);
    params.repeat_penalty = ONE_OF(r, 1, 1, 1.3f, 0.2f);
    params.repeat_last_n = (uint32_t)ONE_OF(r, 0, 2, 64, 4e9f);
    params.presence_penalty = ONE_OF(r, 0, 0, 1.5f, -2);
    params.frequency_penalty = ONE_OF(r, 0, 0, 0.3f, -0.7f);
    params.bias_count = (size_t)ONE_OF(r, 0, 0, 1, 3, MAX_BIAS);
    for (size_t i = 0; i < params.bias_count; i++) {
        bias[i].token = random_token(p);
        bias[i].bias = ONE_OF(r, -INFINITY, -3.1f, 0.1f, 2.7f, 9.3f);
    }
    return params;
}

/* Even rounds write the even slots and read the odd ones. */
static pick random_pick(picker *p, uint32_t row, uint32_t round) {
    uint64_t *r = &p->random;
    pick_storage *s = &p->storage[row];
    s->params = random_params(p, s->bias);
    pick out = {&s->params, .history = {s->history, 0, (uint32_t)ONE_OF(r, 1, 5, 70, MAX_HISTORY)}, .tail = s->tail};
    out.history.prompt_count = 1 + test_random_below(r, out.history.count);
    for (uint32_t i = 0; i < out.history.count; i++) s->history[i] = random_token(p);
    out.tail_count = round ? (uint32_t)ONE_OF(r, 0, 1, 4, PICK_MAX_TAIL) : 0;
    for (uint32_t i = 0; i < out.tail_count; i++) {
        uint32_t kind = test_random_below(r, 5), slot = test_random_below(r, SLOTS / 2) * 2 + (round + 1) % 2;
        s->tail[i] = kind < 2 ? token_in_slot(slot) : kind < 4 ? random_token(p) : (pl_token)p->vocab_size + 1;
    }
    out.slot = row < SLOTS / 2 ? (int32_t)(row * 2 + round % 2) : PICK_NO_SLOT;
    out.wants_candidates = test_random_below(r, 2);
    if (out.slot == PICK_NO_SLOT && test_random_below(r, 4) == 0) out.params = NULL;
    return out;
}

static void check_scores(picker *p, const pick *asked, const pick_result *got, const float *logits) {
    pl_error error;
    float logprob, top[PL_DRAFT_CANDIDATES];
    pl_token ids[PL_DRAFT_CANDIDATES];
    assert_ok(sampler_score(p->sampler, logits, got->token, &logprob, NULL, 0, &error), &error);
    expect(fabsf(got->logprob - logprob) <= LOGPROB_TOLERANCE, "logprob %g for %g", got->logprob, logprob);
    assert_true(sampler_top(p->sampler, logits, PL_DRAFT_CANDIDATES, ids, top));
    const sample_params *s = asked->params;
    if (!s->bias_count && s->repeat_penalty == 1 && s->presence_penalty == 0 && s->frequency_penalty == 0)
        expect(got->max == top[0], "max %g for %g", got->max, top[0]);
    for (uint32_t i = 0; asked->wants_candidates && i < PL_DRAFT_CANDIDATES; i++) {
        pl_token id = i < p->vocab_size ? ids[i] : -1;
        if (!expect(got->ids[i] == id && got->logits[i] == top[i], "candidate %u is %d (%g) for %d (%g)", i,
                    got->ids[i], got->logits[i], id, top[i]))
            break;
    }
}

/* Returns the token that the row's slot should hold. */
static pl_token check_row(picker *p, uint32_t row, const pick_result *got, const float *row_logits) {
    const pick *asked = &p->picks[row];
    const sample_params *s = asked->params;
    about("vocabulary %u, row %u: temperature %g, top_k %u, top_p %g, min_p %g, repeat %g over %u, presence %g, "
          "frequency %g, %zu biases, history %u of which prompt %u, tail %u",
          p->vocab_size, row, s->temperature, s->top_k, s->top_p, s->min_p, s->repeat_penalty, s->repeat_last_n,
          s->presence_penalty, s->frequency_penalty, s->bias_count, asked->history.count, asked->history.prompt_count,
          asked->tail_count);
    sample_history history = asked->history;
    for (const pl_token *t = asked->tail; t < asked->tail + asked->tail_count; t++)
        p->storage[row].history[history.count++] = *t < 0 ? p->slots[-1 - *t] : *t;
    float *logits = mem_alloc(p->vocab_size + PAST_VOCAB, sizeof *logits);
    for (uint32_t i = 0; i < p->vocab_size + PAST_VOCAB; i++) logits[i] = i < p->vocab_size ? row_logits[i] : -INFINITY;

    pl_token token = 0;
    pl_status status = sampler_choose(p->sampler, logits, s, &history, &token, NULL);
    if (status != PL_OK)
        expect(!isfinite(got->max) && (got->max < 0) == (status == PL_ERR_INVALID),
               "max %g, where the sampler gives %d", got->max, status);
    else if (expect(isfinite(got->max) && got->token == token, "token %d for %d, with max %g", got->token, token,
                    got->max))
        check_scores(p, asked, got, logits);
    mem_free(logits);
    return token;
}

static void check_picks(picker *p, uint32_t rows) {
    pick_result results[ROWS];
    pl_token slots[SLOTS];
    memcpy(results, gpu->picked(gpu), rows * sizeof *results);
    memcpy(slots, gpu->slots(gpu), sizeof slots);
    float *logits = fetch_rows(gpu, p->logits, rows, p->vocab_size);
    for (uint32_t row = 0; row < rows; row++) {
        if (!p->picks[row].params) continue;
        pl_token token = check_row(p, row, &results[row], logits + (size_t)row * p->vocab_size);
        int32_t slot = p->picks[row].slot;
        if (slot == PICK_NO_SLOT) continue;
        expect(slots[slot] == token, "slot %d holds %d for %d", slot, slots[slot], token);
        p->slots[slot] = slots[slot];
    }
    mem_free(logits);
}

static void submit_pick(picker *p) {
    submit(gpu, &p->batch.rows, (backend_op){OP_PICK, .pick = {p->logits}});
}

/* Halves alone have many ties. The sum of two has few, and a tail like that of real logits. */
static void check_rounds(uint32_t vocab_size, float spread, uint32_t rounds) {
    picker *p = picker_create(vocab_size, spread);
    for (uint32_t round = 0; round < rounds; round++) {
        uint32_t rows = round < 2 || round % 3 ? ROWS : 1, first = test_random_below(&p->random, TABLE_ROWS - ROWS);
        plain_batch_fill(&p->batch, (pl_token)first, rows, round % (TABLE_ROWS - ROWS));
        for (uint32_t row = 0; row < rows; row++) p->picks[row] = random_pick(p, row, round);
        p->batch.rows.picks = p->picks;
        submit(gpu, &p->batch.rows,
               (backend_op){OP_EMBED, .embed = {p->coarse, round % 4 ? p->fine : NULL, .out = p->logits}});
        submit_pick(p);
        finish(gpu);
        check_picks(p, rows);
    }
    picker_destroy(p);
}

static void random_picks_equal_the_samplers(void **state) {
    (void)state;
    create_slots();
    uint32_t rounds = emulated ? 16 : 100;
    check_rounds(5, 3, rounds);
    check_rounds(263, 4, rounds);
    check_rounds(1024, 0.002f, rounds);
    check_rounds(9001, 8, rounds);
    if (large_sizes) check_rounds(50257, 2, rounds), check_rounds(151936, 10, rounds);
    assert_expectations();
}

/* No table holds such values, so they come from a product's bias. */
static void logits_that_are_not_finite_are_reported(void **state) {
    (void)state;
    enum { VOCAB = 4200 };
    static const float bad[] = {NAN, INFINITY, -INFINITY};
    static float bias[VOCAB];
    create_slots();
    picker *p = picker_create(VOCAB, 1);
    backend_buffer *in = new_buffer(gpu, 2, 32);
    const backend_matrix *inputs = load_table(gpu, 2, 32, (value_range){1, 0, 1});
    const backend_matrix *head = load_weights(gpu, QUANT_Q8_0, VOCAB, 32, 1);
    for (uint32_t i = 0; i < COUNT_OF(bad); i++) {
        bias[VOCAB - 9] = bad[i];
        backend_linear linear = {head, load_floats(gpu, bias, VOCAB)};
        plain_batch_fill(&p->batch, 0, 2, 0);
        for (uint32_t row = 0; row < 2; row++)
            p->picks[row] = random_pick(p, row, 0), p->storage[row].params.bias_count = 0;
        p->batch.rows.picks = p->picks;
        embed(gpu, &p->batch.rows, inputs, in);
        submit(gpu, &p->batch.rows,
               (backend_op){OP_PROJECT, .project = {in, .count = 1, .linears = {linear}, .outs = {p->logits}}});
        submit_pick(p);
        finish(gpu);
        check_picks(p, 2);
    }
    picker_destroy(p);
    assert_expectations();
}

/* A bias decides each pick. The second names a token that the next pass's table lacks. */
static void a_pass_embeds_what_the_one_before_picked(void **state) {
    (void)state;
    create_slots();
    picker *p = picker_create(300, 1);
    backend_buffer *out = new_buffer(gpu, 4, p->vocab_size);
    plain_batch_fill(&p->batch, 0, 2, 0);
    for (uint32_t row = 0; row < 2; row++) {
        pick_storage *s = &p->storage[row];
        s->bias[0] = (pl_logit_bias){row ? TABLE_ROWS : 17, 50};
        s->params = sample_params_off();
        s->params.temperature = 0, s->params.bias = s->bias, s->params.bias_count = 1;
        p->picks[row] = (pick){&s->params, {s->history, 1, 1}, .slot = (int32_t)(5 + row)};
    }
    p->batch.rows.picks = p->picks;
    uint64_t waits = emulated ? emulated->synchronizes : 0;
    embed(gpu, &p->batch.rows, p->coarse, p->logits);
    submit_pick(p);
    gpu->flush(gpu);

    plain_batch_fill(&p->batch, 0, 4, 0);
    memcpy(p->batch.tokens, (pl_token[]){token_in_slot(5), token_in_slot(6), 17, 0}, 4 * sizeof(pl_token));
    embed(gpu, &p->batch.rows, p->coarse, out);
    finish(gpu);
    about("two passes");
    if (emulated) expect(emulated->synchronizes - waits == 1, "%d waits", (int)(emulated->synchronizes - waits));
    expect(gpu->slots(gpu)[5] == 17 && gpu->slots(gpu)[6] == TABLE_ROWS, "the slots are wrong");
    float *rows = fetch_rows(gpu, out, 4, p->vocab_size);
    expect_rows("from slots", rows, rows + 2 * p->vocab_size, 2, p->vocab_size, 0);
    mem_free(rows);
    picker_destroy(p);
    assert_expectations();
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        two_sided_test(random_picks_equal_the_samplers),
        two_sided_test(logits_that_are_not_finite_are_reported),
        two_sided_test(a_pass_embeds_what_the_one_before_picked),
    };
    return run_tests_named(tests, argc, argv);
}
