/* A sequence's logits are the same bits however, wherever and beside whatever they are computed. */
#include <math.h>
#include <string.h>
#include <xxhash.h>

#include "base/mem.h"
#include "support/deferred_backend.h"
#include "support/model_rig.h"
#include "support/random_weights.h"
#include "support/test.h"

/* Long enough for three attention segments. The short length still crosses pages and the window. */
enum { LONG = 530, SHORT = 70, VOCAB = 101, PAGES = LONG / PAGE_TOKENS + 1, MAX_ROWS = 64, SEQUENCES = 4 };

#define TYPE_ENTRY(name) QUANT_##name,

typedef struct {
    model_config config;
    quant_type types[16];
    size_t type_count;
    kv_type kv;
    uint32_t length;
    uint64_t hash; /* of its logits, under ARITHMETIC_VERSION 1 */
} test_model;

static const test_model models[] = {
    /* Every weight type. */
    {{.layers = 2,
      .width = 256,
      .ffn_width = 256,
      .vocab_size = VOCAB,
      .heads = 4,
      .kv_heads = 2,
      .head_dim = 64,
      .norm_epsilon = 1e-6f,
      .rope_dim = 64,
      .window = {40}},
     {EACH_WEIGHT_TYPE(TYPE_ENTRY)},
     15,
     KV_F16,
     SHORT,
     0x6aa2356209634aa8},
    /* A long context, a window wider than a segment, an odd head size and a partial rotation. */
    {{.layers = 2,
      .width = 64,
      .ffn_width = 96,
      .vocab_size = VOCAB,
      .heads = 3,
      .kv_heads = 1,
      .head_dim = 40,
      .norm_epsilon = 1e-6f,
      .rope_dim = 20,
      .window = {0, 260}},
     {QUANT_Q8_0, QUANT_Q4_0, QUANT_Q5_0, QUANT_F16, QUANT_Q4_1, QUANT_IQ4_NL, QUANT_Q8_0},
     7,
     KV_F16,
     LONG,
     0xded14d6266fd1482},
    /* GPT-2's form, with sizes that fill no vector, and quantized KV. */
    {{.layers = 2,
      .width = 36,
      .ffn_width = 50,
      .vocab_size = VOCAB,
      .trained_context = LONG,
      .heads = 2,
      .kv_heads = 2,
      .head_dim = 18,
      .norm = NORM_LAYER,
      .norm_epsilon = 1e-5f,
      .ffn = FFN_GELU},
     {QUANT_F32, QUANT_F16, QUANT_BF16},
     3,
     KV_Q8_0,
     LONG,
     0xcc628a78583623a8},
};

typedef struct {
    const test_model *spec;
    random_model weights;
    pl_token tokens[LONG];
    float wanted[LONG * VOCAB]; /* from the best kernels on one thread, a row at a time */
} subject;

static subject subjects[COUNT_OF(models)];
#define EACH_SUBJECT(s)                                                                                                \
    for (subject *s = subjects; (s) < subjects + COUNT_OF(subjects); (s)++) /* NOLINT(bugprone-macro-parentheses) */

static void open_rig(const subject *s, rig_options options, model_rig *rig) {
    pl_error error;
    if (!options.kernels) assert_ok(kernels_select(NULL, &options.kernels, &error), &error);
    options.max_rows = MAX_ROWS;
    options.page_count = SEQUENCES * PAGES;
    options.kv = s->spec->kv;
    assert_ok(rig_open(&s->weights.config, &s->weights.tensors, &options, rig, &error), &error);
}

static void run_alone(const subject *s, rig_options options, const pl_token *tokens, uint32_t chunk, float *logits) {
    pl_error error;
    model_rig rig;
    open_rig(s, options, &rig);
    assert_ok(rig_logits(&rig, tokens, s->spec->length, chunk, logits, &error), &error);
    rig_close(&rig);
}

static void assert_same_logits(const subject *s, rig_options options, uint32_t chunk) {
    static float got[LONG * VOCAB];
    run_alone(s, options, s->tokens, chunk, got);
    if (memcmp((void *)got, (const void *)s->wanted, s->spec->length * sizeof(float[VOCAB])) != 0)
        fail_msg("model %td differs with %s, %u threads and chunks of %u", s - subjects,
                 options.kernels ? options.kernels->name : "auto", options.threads, chunk);
}

static int make_subjects(void **state) {
    (void)state;
    uint64_t seed = 1;
    EACH_SUBJECT(s) {
        s->spec = &models[s - subjects];
        s->weights.config = s->spec->config;
        random_model_fill(&s->weights, s->spec->types, s->spec->type_count);
        for (size_t i = 0; i < LONG; i++) s->tokens[i] = (pl_token)test_random_below(&seed, VOCAB);
        run_alone(s, (rig_options){.threads = 1}, s->tokens, 1, s->wanted);
    }
    return 0;
}

/* If this fails on purpose, raise ARITHMETIC_VERSION with the hashes. */
static void the_arithmetic_is_pinned(void **state) {
    (void)state;
    assert_int_equal(ARITHMETIC_VERSION, 1);
    EACH_SUBJECT(s) {
        for (size_t i = 0; i < s->spec->length * VOCAB; i++) assert_true(isfinite(s->wanted[i]) && s->wanted[i] != 0);
        assert_int_equal(XXH64(s->wanted, s->spec->length * sizeof(float[VOCAB]), 0), s->spec->hash);
    }
}

static void instruction_set_does_not_matter(void **state) {
    (void)state;
    EACH_SUBJECT(s) {
        for (size_t i = 0; kernels_available(i); i++)
            assert_same_logits(s, (rig_options){kernels_available(i), .threads = 1}, 29);
    }
}

static void chunks_and_threads_do_not_matter(void **state) {
    (void)state;
    static const uint32_t threads_and_chunks[][2] = {{2, 1}, {3, 3}, {1, 7}, {2, 33}, {3, MAX_ROWS}, {17, 50}};
    EACH_SUBJECT(s) {
        for (size_t i = 0; i < COUNT_OF(threads_and_chunks); i++)
            assert_same_logits(s, (rig_options){.threads = threads_and_chunks[i][0]}, threads_and_chunks[i][1]);
    }
}

/* Sequences advance by random amounts, in interleaved pages, and ask for random rows. Sequence 0 is the subject's; the
 * others hold other tokens. Now and then its last page moves, as on a cache hit. */
static void run_ragged(const subject *s, runner *model, uint64_t seed) {
    uint32_t pages[SEQUENCES][PAGES], done[SEQUENCES] = {0}, spare = SEQUENCES * PAGES - 1;
    for (uint32_t i = 0; i < SEQUENCES * PAGES; i++) pages[i % SEQUENCES][i / SEQUENCES] = i;
    while (done[0] < s->spec->length) {
        pl_token tokens[MAX_ROWS];
        batch_span spans[SEQUENCES];
        uint32_t logit_rows[MAX_ROWS];
        const float *wanted[MAX_ROWS];
        batch rows = {tokens, .spans = spans, .logit_rows = logit_rows, .time_ops = test_random_below(&seed, 4) == 0};
        for (uint32_t i = 0, start = test_random_below(&seed, SEQUENCES); i < SEQUENCES; i++) {
            uint32_t id = (start + i) % SEQUENCES, room = (id ? s->spec->length / 2 : s->spec->length) - done[id];
            uint32_t count = test_random_below(&seed, 17);
            count = MIN(count, room);
            if (count) spans[rows.span_count++] = (batch_span){rows.row_count, count, done[id], .pages = pages[id]};
            for (; count; count--, done[id]++, rows.row_count++) {
                tokens[rows.row_count] = (s->tokens[done[id]] + (pl_token)id) % VOCAB;
                if (test_random_below(&seed, 3)) continue;
                wanted[rows.logit_row_count] = id ? NULL : s->wanted + done[id] * VOCAB;
                logit_rows[rows.logit_row_count++] = rows.row_count;
            }
        }
        if (!rows.row_count) continue;
        pl_error error;
        batch_result result;
        assert_ok(model->forward(model, &rows, &result, &error), &error);
        for (uint32_t i = 0; i < rows.logit_row_count; i++)
            if (wanted[i])
                assert_memory_equal(result.logits + i * result.logit_stride, wanted[i], sizeof(float[VOCAB]));

        uint32_t *last = &pages[0][done[0] / PAGE_TOKENS], old = *last;
        if (test_random_below(&seed, 3)) continue;
        model->copy_page(model, old, spare, done[0] % PAGE_TOKENS);
        *last = spare;
        spare = old;
    }
}

static void neighbours_pages_and_deferred_work_do_not_matter(void **state) {
    (void)state;
    EACH_SUBJECT(s) {
        for (uint32_t threads = 1; threads <= 3; threads++) {
            model_rig rig;
            open_rig(s, (rig_options){.threads = threads, .wrap = threads == 2 ? deferred_backend_wrap : NULL}, &rig);
            run_ragged(s, rig.model, threads);
            rig_close(&rig);
        }
    }
}

enum { TAPPED_ROWS = 9, WIDEST = 256 };

/* Runs the first rows with the given taps, and keeps the one at `slot`. Taps must leave the logits alone. */
static void run_tapped(const subject *s, const uint32_t *layers, uint32_t count, uint32_t slot, float *out) {
    model_rig rig;
    open_rig(s, (rig_options){.threads = 1, .wrap = deferred_backend_wrap, .max_taps = count}, &rig);
    uint32_t page = 0, logit_row = TAPPED_ROWS - 1;
    batch_span span = {0, TAPPED_ROWS, 0, .pages = &page};
    batch rows = {s->tokens, TAPPED_ROWS, &span, 1, &logit_row, 1, .tap_layers = layers, .tap_count = count};
    batch_result result;
    pl_error error;
    assert_ok(rig.model->forward(rig.model, &rows, &result, &error), &error);
    if (s->weights.config.layers == s->spec->config.layers)
        assert_memory_equal(result.logits, s->wanted + logit_row * VOCAB, sizeof(float[VOCAB]));
    size_t width = rig.model->width;
    for (size_t row = 0; row < TAPPED_ROWS; row++)
        memcpy(out + row * WIDEST, result.context + row * result.context_stride + slot * width, width * sizeof *out);
    rig_close(&rig);
}

static void a_tap_is_the_output_of_the_model_cut_at_that_layer(void **state) {
    (void)state;
    static float first[TAPPED_ROWS * WIDEST], last[TAPPED_ROWS * WIDEST], cut[TAPPED_ROWS * WIDEST];
    EACH_SUBJECT(s) {
        run_tapped(s, (uint32_t[]){1, 0}, 2, 1, first);
        run_tapped(s, (uint32_t[]){1, 0}, 2, 0, last);
        s->weights.config.layers = 1;
        run_tapped(s, (uint32_t[]){0}, 1, 0, cut);
        s->weights.config.layers = 2;
        assert_memory_equal(first, cut, sizeof cut);
        assert_memory_not_equal(last, cut, sizeof cut);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tap_is_the_output_of_the_model_cut_at_that_layer),
        cmocka_unit_test(the_arithmetic_is_pinned),
        cmocka_unit_test(instruction_set_does_not_matter),
        cmocka_unit_test(chunks_and_threads_do_not_matter),
        cmocka_unit_test(neighbours_pages_and_deferred_work_do_not_matter),
    };
    return cmocka_run_group_tests(tests, make_subjects, NULL);
}
