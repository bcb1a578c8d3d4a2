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
enum {
    LONG = 530,
    SHORT = 70,
    VOCAB = 101,
    PAGES = LONG / PAGE_TOKENS + 1,
    MAX_ROWS = 64,
    SEQUENCES = 4,
    STATES = 2 * SEQUENCES
};

#define TYPE_ENTRY(name) QUANT_##name,

typedef struct {
    random_shape shape;
    quant_type types[16];
    size_t type_count;
    kv_type kv;
    uint32_t length;
    uint64_t hash; /* of its logits, under ARITHMETIC_VERSION 1 */
} test_model;

/* Add a model at the end, since each one's tokens continue the random numbers of the one before. */
static const test_model models[] = {
    /* Every other weight type. */
    {{.blocks = 2,
      .width = 256,
      .ffn_width = 256,
      .vocab_size = VOCAB,
      .heads = 4,
      .kv_heads = 2,
      .head_dim = 64,
      .norm_epsilon = 1e-6f,
      .rope_dim = 64,
      .window = {40}},
     {EACH_USUAL_TYPE(TYPE_ENTRY)},
     15,
     KV_F16,
     SHORT,
     0x6aa2356209634aa8},
    /* A long context, a window wider than a segment, an odd head size and a partial rotation. */
    {{.blocks = 2,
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
    {{.blocks = 2,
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
    /* Gemma's form. */
    {{.blocks = 2,
      .width = 64,
      .ffn_width = 96,
      .vocab_size = VOCAB,
      .heads = 2,
      .kv_heads = 1,
      .head_dim = 32,
      .norm_epsilon = 1e-6f,
      .ffn = FFN_GELU_GATED,
      .rope_dim = 32,
      .windows_rotate_apart = true,
      .embedding_gain = 8,
      .window = {0, 5}},
     {QUANT_Q8_0, QUANT_Q4_0, QUANT_F16},
     3,
     KV_F16,
     SHORT,
     0xe7c491a484a91ddb},
    /* So many experts to a row that a chunk takes two waves. A gate and its up take different inputs. */
    {{.blocks = 2,
      .width = 256,
      .vocab_size = VOCAB,
      .heads = 1,
      .kv_heads = 1,
      .head_dim = 32,
      .norm_epsilon = 1e-6f,
      .rope_dim = 32,
      .experts = {.count = 37, .used = 9, .width = 32}},
     {QUANT_Q4_K, QUANT_Q8_0, QUANT_Q4_0, QUANT_Q8_0, QUANT_Q6_K, QUANT_F16, QUANT_Q5_0},
     7,
     KV_F16,
     SHORT,
     0xd3f8bd019cdb0b16},
    /* A hybrid with a shared expert, which ends in a recurrent layer. */
    {{.blocks = 3,
      .width = 64,
      .ffn_width = 96,
      .vocab_size = VOCAB,
      .heads = 2,
      .kv_heads = 1,
      .head_dim = 32,
      .norm_epsilon = 1e-6f,
      .rope_dim = 8,
      .gates_attention = true,
      .experts = {.count = 5, .used = 2, .width = 64, .normalises = true},
      .delta = {.key_heads = 2, .value_heads = 4, .head_dim = 64, .taps = 4},
      .recurrent = {false, true, true}},
     {QUANT_Q8_0, QUANT_Q4_0, QUANT_F16},
     3,
     KV_F16,
     SHORT,
     0xc5432ce884cef3e1},
    /* Blocks that differ in head size and in width, so that both the pages and the windows have two pools. */
    {{.blocks = 4,
      .width = 64,
      .ffn_width = 96,
      .vocab_size = VOCAB,
      .heads = 2,
      .kv_heads = 1,
      .head_dim = 32,
      .norm_epsilon = 1e-6f,
      .rope_dim = 32,
      .window = {9, 0, 0, 20},
      .head_dims = {0, 64, 0, 48},
      .ffn_widths = {0, 32, 160}},
     {QUANT_Q8_0, QUANT_Q4_0, QUANT_F16},
     3,
     KV_F16,
     SHORT,
     0xf96896d16f634dc2},
    /* Short convolutions of a whole strip of channels and a part of one. */
    {{.blocks = 3,
      .width = 64,
      .ffn_width = 96,
      .vocab_size = VOCAB,
      .heads = 2,
      .kv_heads = 1,
      .head_dim = 32,
      .norm_epsilon = 1e-6f,
      .rope_dim = 32,
      .short_conv = {.channels = 288, .taps = 3},
      .recurrent = {true, false, true}},
     {QUANT_Q8_0, QUANT_Q4_0, QUANT_F16},
     3,
     KV_F16,
     SHORT,
     0x818dcddaf089fd17},
    /* Mamba-2 with biases, in blocks that have one part only. The last two keep no state. */
    {{.blocks = 6,
      .width = 64,
      .ffn_width = 96,
      .vocab_size = VOCAB,
      .trained_context = SHORT,
      .heads = 2,
      .kv_heads = 1,
      .head_dim = 32,
      .norm_epsilon = 1e-6f,
      .mamba = {.heads = 6, .head_dim = 48, .groups = 2, .state_size = 16, .taps = 4},
      .recurrent = {true, false, false, true},
      .lacks_mixer = {false, true, false, false, true, true},
      .lacks_ffn = {true, false, true, true}},
     {QUANT_Q8_0, QUANT_Q4_0, QUANT_F16},
     3,
     KV_F16,
     SHORT,
     0x7280cbce8adf7931},
    /* Attention's rarer options. The last two blocks keep no cache, so they run only for the rows that want logits. */
    {{.blocks = 4,
      .width = 64,
      .ffn_width = 32,
      .vocab_size = VOCAB,
      .heads = 4,
      .kv_heads = 2,
      .head_dim = 24,
      .norm_epsilon = 1e-6f,
      .rope_dim = 24,
      .has_rare_options = true,
      .shared_cache_blocks = 2,
      .window = {40, 0, 40, 0}},
     {QUANT_Q8_0, QUANT_Q4_0, QUANT_F16},
     3,
     KV_F16,
     300,
     0x2b01360beb76aac6},
    /* Latent attention over three segments, with heads that fill no block of queries, and quantized KV. */
    {{.blocks = 2,
      .width = 64,
      .ffn_width = 32,
      .vocab_size = VOCAB,
      .heads = 5,
      .head_dim = 32,
      .latent_dim = 32,
      .norm_epsilon = 1e-6f,
      .rope_dim = 12},
     {QUANT_Q8_0, QUANT_Q4_0, QUANT_F16},
     3,
     KV_Q8_0,
     LONG,
     0xd935399ca384530b},
    /* The same with so many heads that one row's queries are split, and a latent of several panels. */
    {{.blocks = 2,
      .width = 64,
      .ffn_width = 32,
      .vocab_size = VOCAB,
      .heads = 9,
      .head_dim = 32,
      .latent_dim = 96,
      .norm_epsilon = 1e-6f,
      .rope_dim = 40},
     {QUANT_Q8_0},
     1,
     KV_F16,
     SHORT,
     0x1e0480bebfe59322},
    /* The types of under 4 bits, and the floats of 4. */
    {{.blocks = 2,
      .width = 256,
      .ffn_width = 256,
      .vocab_size = VOCAB,
      .heads = 4,
      .kv_heads = 2,
      .head_dim = 64,
      .norm_epsilon = 1e-6f,
      .rope_dim = 64},
     {EACH_LOW_BIT_TYPE(TYPE_ENTRY)},
     14,
     KV_F16,
     SHORT,
     0x56f7bae8975dfcb2},
    /* Integer attention: a long context, a window wider than a segment and an odd head size. */
    {{.blocks = 2,
      .width = 64,
      .ffn_width = 32,
      .vocab_size = VOCAB,
      .heads = 3,
      .kv_heads = 1,
      .head_dim = 40,
      .norm_epsilon = 1e-6f,
      .rope_dim = 20,
      .window = {0, 260}},
     {QUANT_Q8_0, QUANT_Q4_0, QUANT_Q5_0, QUANT_F16, QUANT_Q4_1, QUANT_IQ4_NL, QUANT_Q8_0},
     7,
     KV_K12V8,
     LONG,
     0xc594322c976222da},
    /* The same with the rarer options. */
    {{.blocks = 4,
      .width = 64,
      .ffn_width = 32,
      .vocab_size = VOCAB,
      .heads = 4,
      .kv_heads = 2,
      .head_dim = 24,
      .norm_epsilon = 1e-6f,
      .rope_dim = 24,
      .has_rare_options = true,
      .shared_cache_blocks = 2,
      .window = {40, 0, 40, 0}},
     {QUANT_Q8_0},
     1,
     KV_K12V8,
     300,
     0x6bf3475a8061b435},
    /* The same with a latent. */
    {{.blocks = 2,
      .width = 64,
      .ffn_width = 32,
      .vocab_size = VOCAB,
      .heads = 3,
      .head_dim = 32,
      .latent_dim = 64,
      .norm_epsilon = 1e-6f,
      .rope_dim = 12},
     {QUANT_Q8_0},
     1,
     KV_K12V8,
     300,
     0x9ea80eb8a4ca638e},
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
    options.states = STATES;
    options.kv = s->spec->kv;
    assert_ok(rig_open(&s->weights.config, s->weights.tensors, &options, rig, &error), &error);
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
        random_model_fill(&s->weights, &s->spec->shape, s->spec->types, s->spec->type_count);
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
        for (size_t i = 0; kernels_available(i); i++) {
            kernels table = *kernels_available(i);
            /* Half of the models take the product of many rows wherever they can, in their experts too. */
            if ((s - subjects + i) % 2) memset(table.many_rows, 0, sizeof table.many_rows);
            assert_same_logits(s, (rig_options){&table, .threads = 1}, 29);
        }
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

static void assert_first_logits(const subject *s, model_rig *rig, uint32_t count, uint32_t chunk) {
    static float got[SHORT * VOCAB];
    pl_error error;
    assert_ok(rig_logits(rig, s->tokens, count, chunk, got, &error), &error);
    assert_memory_equal(got, s->wanted, count * sizeof(float[VOCAB]));
}

/* Each model runs with none of its matrices loaded, then with about half of them, and then with all. */
static void weights_that_are_not_loaded_yet_give_the_same_bits(void **state) {
    (void)state;
    size_t tables = 1;
    while (kernels_available(tables)) tables++;
    EACH_SUBJECT(s) {
        pl_error error;
        model_rig rig;
        open_rig(s, (rig_options){kernels_available((s - subjects) % tables), .threads = 3, .defers = true}, &rig);
        uint64_t all = rig.model->progress(rig.model).bytes_left;
        assert_true(all > 0);
        assert_first_logits(s, &rig, 20, 19);
        assert_int_equal(rig.model->progress(rig.model).bytes_left, all);
        for (int halves = 1; halves >= 0; halves--) {
            while (rig.model->progress(rig.model).bytes_left > halves * all / 2)
                assert_ok(rig.model->load_more(rig.model, &error), &error);
            assert_first_logits(s, &rig, 20, 20);
        }
        rig_close(&rig);
    }
}

/* Sequences advance by random amounts, in interleaved pages, and ask for random rows. Sequence 0 is the subject's; the
 * others hold other tokens. Each has two recurrent states, and moves to the other by way of a snapshot or a copy. */
typedef struct {
    const subject *subject;
    runner *model;
    uint64_t seed;
    uint32_t pages[SEQUENCES][PAGES], window_pages[SEQUENCES][PAGES], spare_page;
    uint32_t done[SEQUENCES], states[SEQUENCES];

    batch rows;
    pl_token tokens[MAX_ROWS];
    batch_span spans[SEQUENCES];
    batch_snapshot snapshots[SEQUENCES];
    uint32_t ids[SEQUENCES], kept[SEQUENCES], logit_rows[MAX_ROWS];
    const float *wanted[MAX_ROWS];
} ragged_run;

static uint32_t below(ragged_run *r, uint32_t limit) {
    return test_random_below(&r->seed, limit);
}

/* Tentative rows that will not be kept hold wrong tokens. */
static void add_span(ragged_run *r, uint32_t id, uint32_t count) {
    batch *rows = &r->rows;
    uint32_t index = rows->span_count++, tentative = below(r, 2) ? below(r, count) : 0, sure = count - tentative;
    r->ids[index] = id;
    r->kept[index] = below(r, tentative + 1);
    r->snapshots[index] = (batch_snapshot){1 + below(r, sure), r->states[id] ^ 1};
    r->spans[index] = (batch_span){rows->row_count,
                                   count,
                                   r->done[id],
                                   r->pages[id],
                                   r->window_pages[id],
                                   r->states[id],
                                   tentative,
                                   &r->snapshots[index],
                                   .snapshot_count = below(r, 3) == 0};
    for (uint32_t i = 0, position = r->done[id]; i < count; i++, position++, rows->row_count++) {
        bool wrong = i >= sure + r->kept[index];
        r->tokens[rows->row_count] = (r->subject->tokens[position] + (pl_token)id + wrong) % VOCAB;
        if (below(r, 3)) continue;
        r->wanted[rows->logit_row_count] = id || wrong ? NULL : r->subject->wanted + position * VOCAB;
        r->logit_rows[rows->logit_row_count++] = rows->row_count;
    }
}

static void run_ragged_pass(ragged_run *r) {
    pl_error error;
    batch_result result;
    assert_ok(r->model->forward(r->model, &r->rows, &result, &error), &error);
    if (r->model->keep_rows) r->model->keep_rows(r->model, &r->rows, r->kept);
    for (uint32_t i = 0; i < r->rows.logit_row_count; i++)
        if (r->wanted[i])
            assert_memory_equal(result.logits + i * result.logit_stride, r->wanted[i], sizeof(float[VOCAB]));
    for (uint32_t i = 0; i < r->rows.span_count; i++) {
        const batch_span *span = &r->spans[i];
        r->done[r->ids[i]] +=
            span->snapshot_count ? span->snapshots->rows : span->row_count - span->tentative_rows + r->kept[i];
        if (span->snapshot_count) r->states[r->ids[i]] = span->snapshots->state;
    }
}

/* As on a cache hit. */
static void move_subject(ragged_run *r) {
    uint32_t *last = &r->pages[0][r->done[0] / PAGE_TOKENS], old = *last;
    r->model->copy_page(r->model, old, r->spare_page, r->done[0] % PAGE_TOKENS);
    *last = r->spare_page;
    r->spare_page = old;
    if (!r->model->groups[GROUP_RECURRENT].count) return;
    r->model->copy_block(r->model, GROUP_RECURRENT, r->states[0], r->states[0] ^ 1);
    r->states[0] ^= 1;
}

static void run_ragged(const subject *s, runner *model, uint64_t seed) {
    ragged_run r = {s, model, seed, .spare_page = SEQUENCES * PAGES - 1};
    for (uint32_t i = 0; i < SEQUENCES * PAGES; i++) {
        r.pages[i % SEQUENCES][i / SEQUENCES] = i;
        r.window_pages[i % SEQUENCES][i / SEQUENCES] = i % SEQUENCES * PAGES + i / SEQUENCES % 12; /* a ring */
        r.states[i % SEQUENCES] = 2 * (i % SEQUENCES);
    }
    while (r.done[0] < s->spec->length) {
        r.rows = (batch){r.tokens, .spans = r.spans, .logit_rows = r.logit_rows, .time_ops = below(&r, 4) == 0};
        for (uint32_t i = 0, start = below(&r, SEQUENCES); i < SEQUENCES; i++) {
            uint32_t id = (start + i) % SEQUENCES, room = (id ? s->spec->length / 2 : s->spec->length) - r.done[id];
            uint32_t count = below(&r, 17);
            if (count && room) add_span(&r, id, MIN(count, room));
        }
        if (!r.rows.row_count) continue;
        run_ragged_pass(&r);
        if (!below(&r, 3)) move_subject(&r);
    }
}

static void neighbours_pages_and_deferred_work_do_not_matter(void **state) {
    (void)state;
    EACH_SUBJECT(s) {
        for (uint32_t threads = 1; threads <= 3; threads++) {
            model_rig rig;
            rig_options options = {
                .threads = threads, .wrap = threads == 2 ? deferred_backend_wrap : NULL, .windows_apart = threads > 1};
            open_rig(s, options, &rig);
            run_ragged(s, rig.model, threads);
            rig_close(&rig);
        }
    }
}

static void assert_same_state(const subject *s, size_t floats_in_a_layer) {
    static float logits[LONG * VOCAB];
    uint64_t first = 0;
    for (size_t i = 0; kernels_available(i); i++) {
        pl_error error;
        model_rig rig;
        open_rig(s, (rig_options){kernels_available(i), .threads = 1}, &rig);
        size_t bytes = rig.model->groups[GROUP_RECURRENT].bytes;
        assert_int_equal(bytes, 2 * floats_in_a_layer * sizeof(float));
        void *block = memset(mem_alloc(bytes, 1), 0xFF, bytes); /* what a state held before position 0 is ignored */
        rig.model->write_block(rig.model, GROUP_RECURRENT, 0, block);
        assert_ok(rig_logits(&rig, s->tokens, SHORT, 20 * (uint32_t)(i % 3) + 1, logits, &error), &error);
        assert_memory_equal(logits, s->wanted, SHORT * sizeof(float[VOCAB]));
        rig.model->read_block(rig.model, GROUP_RECURRENT, 0, block);
        if (!i) first = XXH64(block, bytes, 0);
        assert_int_equal(XXH64(block, bytes, 0), first);
        mem_free(block);
        rig_close(&rig);
    }
}

static void recurrent_state_is_the_same_bytes_everywhere(void **state) {
    (void)state;
    EACH_SUBJECT(s) {
        const random_shape *shape = &s->spec->shape;
        if (shape->delta.taps) assert_same_state(s, 4 * (64 * 64 + 3 * 3 * 64));
        if (shape->short_conv.taps) assert_same_state(s, 2 * 288);
        if (shape->mamba.taps) assert_same_state(s, 6 * 48 * 16 + 3 * (6 * 48 + 2 * 2 * 16));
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
    if (s->weights.config.blocks == s->spec->shape.blocks)
        assert_memory_equal(result.logits, s->wanted + logit_row * VOCAB, sizeof(float[VOCAB]));
    size_t width = rig.model->width;
    for (size_t row = 0; row < TAPPED_ROWS; row++)
        memcpy(out + row * WIDEST, result.context + row * result.context_stride + slot * width, width * sizeof *out);
    rig_close(&rig);
}

static void a_tap_is_the_output_of_the_model_cut_at_that_layer(void **state) {
    (void)state;
    static float first[TAPPED_ROWS * WIDEST], last[TAPPED_ROWS * WIDEST], cut[TAPPED_ROWS * WIDEST];
    static subject cut_model;
    EACH_SUBJECT(s) {
        run_tapped(s, (uint32_t[]){1, 0}, 2, 1, first);
        run_tapped(s, (uint32_t[]){1, 0}, 2, 0, last);
        random_shape first_block = s->spec->shape;
        first_block.blocks = 1;
        random_model_fill(&cut_model.weights, &first_block, s->spec->types, s->spec->type_count);
        for (uint32_t i = 0; i < cut_model.weights.config.layer_count - 1; i++)
            cut_model.weights.tensors[i] = s->weights.tensors[i];
        cut_model.spec = s->spec;
        memcpy(cut_model.tokens, s->tokens, sizeof s->tokens);
        run_tapped(&cut_model, (uint32_t[]){0}, 1, 0, cut);
        assert_memory_equal(first, cut, sizeof cut);
        assert_memory_not_equal(last, cut, sizeof cut);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tap_is_the_output_of_the_model_cut_at_that_layer),
        cmocka_unit_test(the_arithmetic_is_pinned),
        cmocka_unit_test(instruction_set_does_not_matter),
        cmocka_unit_test(recurrent_state_is_the_same_bytes_everywhere),
        cmocka_unit_test(chunks_and_threads_do_not_matter),
        cmocka_unit_test(weights_that_are_not_loaded_yet_give_the_same_bits),
        cmocka_unit_test(neighbours_pages_and_deferred_work_do_not_matter),
    };
    return cmocka_run_group_tests(tests, make_subjects, NULL);
}
