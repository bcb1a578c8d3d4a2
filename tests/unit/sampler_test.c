#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/mem.h"
#include "kernels/kernels.h"
#include "kernels/noise.h"
#include "sample/sampler.h"
#include "support/test.h"

enum { HISTORY = 40, TOP = 20 };

static sample_params plain; /* every sampler is off */
static const sample_history NO_HISTORY = {0};

typedef struct {
    pool *threads;
    sampler *sampler;
} rig;

static rig rig_create(uint32_t vocab_size, const char *isa, uint32_t threads) {
    rig r;
    const kernels *table;
    pl_error error;
    assert_ok(kernels_select(isa, &table, &error), &error);
    assert_ok(pool_create(threads, &r.threads, &error), &error);
    assert_ok(sampler_create(&table->vocab, r.threads, vocab_size, &r.sampler, &error), &error);
    return r;
}

static void rig_destroy(rig *r) {
    sampler_destroy(r->sampler);
    pool_destroy(r->threads);
}

static pl_token choose(rig *r, float *logits, const sample_params *p, const sample_history *history) {
    pl_token token;
    pl_error error;
    assert_ok(sampler_choose(r->sampler, logits, p, history, &token, &error), &error);
    return token;
}

/* ---- The reference: sort everything, cut, and score every token that is left ---- */

static int by_logit(const void *a, const void *b) {
    const pl_candidate *x = a, *y = b;
    return x->logprob != y->logprob ? (x->logprob < y->logprob ? 1 : -1) : x->token - y->token;
}

static float edited_logit(float logit, pl_token token, const sample_params *p, const sample_history *h) {
    for (size_t i = 0; i < p->bias_count; i++) logit += p->bias[i].token == token ? p->bias[i].bias : 0;
    bool recent = false;
    uint32_t emitted = 0;
    for (uint32_t i = 0; i < h->count; i++) {
        recent |= h->tokens[i] == token && h->count - i <= p->repeat_last_n;
        emitted += h->tokens[i] == token && i >= h->prompt_count;
    }
    if (recent) logit = logit > 0 ? logit / p->repeat_penalty : logit * p->repeat_penalty;
    return emitted ? logit - ((float)emitted * p->frequency_penalty + p->presence_penalty) : logit;
}

static double total_mass(const pl_candidate *sorted, uint32_t count) {
    double total = 0;
    for (uint32_t i = 0; i < count; i++) total += exp((double)sorted[i].logprob - sorted[0].logprob);
    return total;
}

/* Moves the typical ones of the first `count` tokens to the front, in the same order, and returns how many they are. */
static uint32_t reference_typical(pl_candidate *sorted, uint32_t count, float typical_p) {
    while (sorted[count - 1].logprob == -INFINITY) count--;
    double log_total = sorted[0].logprob + log(total_mass(sorted, count)), entropy = 0, mass = 0;
    for (uint32_t i = 0; i < count; i++)
        entropy -= exp(sorted[i].logprob - log_total) * (sorted[i].logprob - log_total);
    pl_candidate *nearest = test_malloc(count * sizeof *nearest); /* a place in `sorted`, and minus its distance */
    for (uint32_t i = 0; i < count; i++)
        nearest[i] = (pl_candidate){(pl_token)i, -(float)fabs(log_total - sorted[i].logprob - entropy)};
    qsort(nearest, count, sizeof *nearest, by_logit);
    uint32_t kept = 0, first = count;
    for (; kept < count && (!kept || mass < typical_p || nearest[kept].logprob == nearest[kept - 1].logprob); kept++) {
        mass += exp(sorted[nearest[kept].token].logprob - log_total);
        first = MIN(first, (uint32_t)nearest[kept].token);
    }
    memmove(sorted, sorted + first, kept * sizeof *sorted);
    test_free(nearest);
    return kept;
}

/* Fills `sorted` with the edited logits, and returns how many of them survive. */
static uint32_t reference_keep(const float *logits, uint32_t size, const sample_params *p, const sample_history *h,
                               pl_candidate *sorted) {
    for (pl_token t = 0; t < (pl_token)size; t++) sorted[t] = (pl_candidate){t, edited_logit(logits[t], t, p, h)};
    qsort(sorted, size, sizeof *sorted, by_logit);
    uint32_t most = p->top_k ? MIN(p->top_k, size) : size, kept = 1;
    if (p->typical_p < 1) most = reference_typical(sorted, most, p->typical_p);
    double nucleus = p->top_p < 1 ? p->top_p * total_mass(sorted, most) : INFINITY, mass = 1;
    for (; p->temperature > 0 && kept < most && mass < nucleus; kept++) {
        double share = exp((double)sorted[kept].logprob - sorted[0].logprob);
        if (share < p->min_p) break;
        mass += share;
    }
    return kept;
}

static pl_token reference_draw(const pl_candidate *sorted, uint32_t kept, float temperature, uint64_t key) {
    pl_token winner = sorted[0].token;
    double best = -INFINITY;
    for (uint32_t i = 0; kept > 1 && i < kept; i++) {
        block_noise block = noise_of_block(key, (uint32_t)sorted[i].token / NOISE_BLOCK);
        double score = ((double)sorted[i].logprob - sorted[0].logprob) / temperature +
                       noise_of_token(&block, (uint32_t)sorted[i].token);
        if (score <= best) continue;
        best = score;
        winner = sorted[i].token;
    }
    return winner;
}

/* ---- Random cases ---- */

#define PICK(random, ...)                                                                                              \
    ((const float[]){__VA_ARGS__})[test_random_below(random, COUNT_OF(((const float[]){__VA_ARGS__})))]

/* Flat or peaked, with or without ties and banned tokens. */
static void random_logits(uint64_t *random, float *logits, uint32_t size) {
    float spread = PICK(random, 0, 0.1f, 2, 6, 40), grain = PICK(random, 0, 0, 0.5f);
    bool bans = test_random_below(random, 3) == 0;
    for (uint32_t i = 0; i < size; i++) {
        float logit = spread * (test_random_float(random) + test_random_float(random) + test_random_float(random));
        logits[i] = grain > 0 ? rintf(logit / grain) * grain : logit;
        if (bans && i > 2 && test_random_below(random, 4)) logits[i] = -INFINITY;
    }
}

static sample_params random_params(uint64_t *random) {
    sample_params p = plain;
    p.temperature = PICK(random, 0, 1e-30f, 0.3f, 1, 1, 1, 2.5f, 1e6f);
    p.top_k = (uint32_t)PICK(random, 0, 0, 0, 1, 2, 40, 700, 5000);
    p.typical_p = PICK(random, 1, 1, 1, 1, 0, 0.2345f, 0.9321f);
    p.top_p = PICK(random, 1, 1, 0, 0.0123f, 0.4567f, 0.9123f);
    p.min_p = PICK(random, 0, 0, 0.001f, 0.2f, 1);
    p.repeat_penalty = PICK(random, 1, 1.3f, 0.7f);
    p.repeat_last_n = (uint32_t)PICK(random, 0, 5, 1000);
    p.presence_penalty = PICK(random, 0, 1.5f, -2);
    p.frequency_penalty = PICK(random, 0, 0.4f, -1);
    return p;
}

static void compare_choices(uint32_t size, uint32_t cases) {
    rig rigs[] = {rig_create(size, "scalar", 1), rig_create(size, "auto", 3)};
    float *logits = test_malloc(size * sizeof *logits), *before = test_malloc(size * sizeof *logits);
    pl_candidate *sorted = test_malloc(size * sizeof *sorted);
    uint64_t random = size;
    for (uint32_t c = 0; c < cases; c++) {
        random_logits(&random, logits, size);
        memcpy(before, logits, size * sizeof *logits);
        pl_token tokens[HISTORY];
        for (uint32_t i = 0; i < HISTORY; i++) tokens[i] = (pl_token)test_random_below(&random, MIN(size, 25));
        sample_history history = {tokens, test_random_below(&random, HISTORY + 1), HISTORY};
        pl_logit_bias bias[] = {{tokens[0], 3}, {0, -INFINITY}, {(pl_token)size - 1, 5}, {tokens[0], -1}};
        sample_params p = random_params(&random);
        p.bias = bias;
        p.bias_count = test_random_below(&random, COUNT_OF(bias) + 1);
        uint32_t kept = reference_keep(logits, size, &p, &history, sorted);
        for (int draws = 0; draws < 4; draws++) {
            p.seed = test_random(&random);
            pl_token expected =
                reference_draw(sorted, kept, p.temperature, noise_key(p.seed, HISTORY - history.prompt_count));
            for (size_t i = 0; i < COUNT_OF(rigs); i++)
                assert_int_equal(choose(&rigs[i], logits, &p, &history), expected);
        }
        assert_int_equal(memcmp(logits, before, size * sizeof *logits), 0);
    }
    test_free(sorted);
    test_free(before);
    test_free(logits);
    for (size_t i = 0; i < COUNT_OF(rigs); i++) rig_destroy(&rigs[i]);
}

static void choices_equal_the_reference(void **state) {
    (void)state;
    compare_choices(3, 300);
    compare_choices(257, 600);
    compare_choices(9001, 200);
    compare_choices(151936, 12);
}

static void logprobs_match_the_reference_and_are_the_same_everywhere(void **state) {
    (void)state;
    enum { SIZE = 20011 };
    rig scalar = rig_create(SIZE, "scalar", 1), best = rig_create(SIZE, "auto", 3);
    static float logits[SIZE];
    static pl_candidate sorted[SIZE];
    for (uint64_t seed = 0; seed < 30; seed++) {
        random_logits(&(uint64_t){seed}, logits, SIZE);
        reference_keep(logits, SIZE, &plain, &NO_HISTORY, sorted);
        double log_total = sorted[0].logprob + log(total_mass(sorted, SIZE));
        pl_candidate top[2][TOP];
        float logprob[2];
        pl_error error;
        assert_ok(sampler_score(scalar.sampler, logits, 1, &logprob[0], top[0], TOP, &error), &error);
        assert_ok(sampler_score(best.sampler, logits, 1, &logprob[1], top[1], TOP, &error), &error);
        assert_memory_equal(top[0], top[1], sizeof top[0]);
        assert_memory_equal(&logprob[0], &logprob[1], sizeof(float));
        assert_true(fabs(logprob[0] - (logits[1] - log_total)) < 2e-5);
        for (int i = 0; i < TOP; i++) {
            assert_int_equal(top[0][i].token, sorted[i].token);
            assert_true(fabs(top[0][i].logprob - (sorted[i].logprob - log_total)) < 2e-6);
        }
    }
    rig_destroy(&scalar);
    rig_destroy(&best);
}

/* ---- The distribution, which owes nothing to the noise's construction ---- */

static void check_distribution(sample_params p, bool vary_seed) {
    enum { SIZE = 600, DRAWS = 40000 }; /* three blocks of noise, the last one partial */
    static const pl_token tokens[DRAWS];
    float logits[SIZE];
    uint32_t counts[SIZE] = {0};
    pl_candidate sorted[SIZE];
    for (uint64_t i = 0, random = 7; i < SIZE; i++) logits[i] = test_random_float(&random) + (i % 97 ? 0.0f : 3.0f);
    rig r = rig_create(SIZE, "auto", 1);
    for (uint32_t i = 0; i < DRAWS; i++) {
        p.seed = vary_seed ? i : 1;
        counts[choose(&r, logits, &p, &(sample_history){tokens, 0, vary_seed ? 0 : i})]++;
    }
    rig_destroy(&r);

    uint32_t kept = reference_keep(logits, SIZE, &p, &NO_HISTORY, sorted), drawn = 0;
    double total = 0, chi_square = 0;
    for (uint32_t i = 0; i < kept; i++) total += exp((double)sorted[i].logprob / p.temperature);
    for (uint32_t i = 0; i < kept; i++) {
        double expected = DRAWS * exp((double)sorted[i].logprob / p.temperature) / total;
        chi_square += pow(counts[sorted[i].token] - expected, 2) / expected;
        drawn += counts[sorted[i].token];
    }
    assert_int_equal(drawn, DRAWS);
    assert_true(fabs(chi_square - (kept - 1)) < 4 * sqrt(2.0 * (kept - 1))); /* four standard deviations */
}

static void samples_follow_the_softmax(void **state) {
    (void)state;
    sample_params p = plain;
    check_distribution(p, true);
    p.temperature = 1.7f;
    p.top_p = 0.6f;
    check_distribution(p, false);
    p.temperature = 0.8f;
    p.top_k = 40;
    p.top_p = 0.95f;
    check_distribution(p, false);
}

static void logits_with_no_answer_are_errors(void **state) {
    (void)state;
    enum { SIZE = 9000 };
    static float logits[SIZE];
    rig r = rig_create(SIZE, "auto", 1);
    pl_token token;
    float logprob;
    pl_error error;
    for (uint32_t at = 0; at < SIZE; at += 8999 / 7) {
        logits[at] = at % 2 ? INFINITY : NAN;
        assert_fails(sampler_choose(r.sampler, logits, &plain, &NO_HISTORY, &token, &error), &error, PL_ERR_FORMAT,
                     "NaN");
        assert_fails(sampler_score(r.sampler, logits, 1, &logprob, NULL, 0, &error), &error, PL_ERR_FORMAT, "NaN");
        logits[at] = 0;
    }
    for (uint32_t at = 1; at < SIZE; at++) logits[at] = -INFINITY;
    sample_params p = plain;
    p.bias = &(pl_logit_bias){0, -INFINITY};
    p.bias_count = 1;
    assert_fails(sampler_choose(r.sampler, logits, &p, &NO_HISTORY, &token, &error), &error, PL_ERR_INVALID,
                 "logit_bias");
    assert_int_equal(choose(&r, logits, &plain, &NO_HISTORY), 0);
    rig_destroy(&r);
}

int main(void) {
    plain = sample_params_off();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(choices_equal_the_reference),
        cmocka_unit_test(logprobs_match_the_reference_and_are_the_same_everywhere),
        cmocka_unit_test(samples_follow_the_softmax),
        cmocka_unit_test(logits_with_no_answer_are_errors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
