/* What paceline/drafter.h promises, checked of every drafter. Add a new one to `subjects`. */
#include <string.h>

#include "base/mem.h"
#include "draft/head/head_drafter.h"
#include "draft/lookup/lookup.h"
#include "draft/model_drafter.h"
#include "draft/target_pages.h"
#include "support/deferred_backend.h"
#include "support/hash_model.h"
#include "support/model_rig.h"
#include "support/random_weights.h"
#include "support/test.h"
#include "support/test_drafter.h"

enum { WIDTH = 64, MOST_CONTEXT = 2 * WIDTH };
enum { VOCAB = 101, ROWS = 4, PAGES = 24, PROMPT = 75, LONGEST = 128, DEPTH = 6, FIRST_SLOT = 5 };

/* ---- The drafters ---- */

static pl_drafter drafter;
static pl_error error;
static pool *threads;
static model_rig transformer;
static hash_model *hashes;
static test_drafter oracle;
static device_slots slots;

static void make_lookup(void) {
    assert_ok(lookup_drafter_create(&drafter, &error), &error);
}

static void free_lookup(void) {
    lookup_drafter_destroy(&drafter);
}

static void draft_with(runner *model) {
    model_drafter_options options = {model, &kernels_available(0)->vocab, threads, .name_space = "test",
                                     .slots = slots};
    assert_ok(model_drafter_create(&options, &drafter, &error), &error);
}

static random_model weights;
static random_shape shape;

static void start_shape(void) {
    shape = (random_shape){.blocks = 2,
                           .width = WIDTH,
                           .ffn_width = 64,
                           .vocab_size = VOCAB,
                           .heads = 2,
                           .kv_heads = 1,
                           .head_dim = 32,
                           .norm_epsilon = 1e-6f,
                           .rope_dim = 32};
}

static void open_transformer(backend *(*wrap)(backend *inner)) {
    random_model_fill(&weights, &shape, (quant_type[]){QUANT_Q8_0}, 1);
    rig_options options = {
        kernels_available(0), 1, 20, PAGES, KV_F16, .wrap = wrap, .states = 4 * ROWS * MODEL_DRAFTER_STATES};
    assert_ok(rig_open(&weights.config, weights.tensors, &options, &transformer, &error), &error);
}

static void draft_with_weights(void) {
    open_transformer(deferred_backend_wrap);
    draft_with(transformer.model);
}

static void make_transformer(void) {
    start_shape();
    draft_with_weights();
}

static void make_gemma(void) {
    start_shape();
    shape.ffn = FFN_GELU_GATED;
    shape.window[0] = 12;
    shape.windows_rotate_apart = true;
    draft_with_weights();
}

static void make_hybrid_with_experts(void) {
    start_shape();
    shape.recurrent[0] = shape.gates_attention = true;
    shape.delta = (delta_config){.key_heads = 1, .value_heads = 2, .head_dim = 32, .taps = 4};
    shape.experts = (expert_config){.count = 4, .used = 2, .width = 32};
    shape.ffn_width = 32;
    draft_with_weights();
}

static backend *wrap_picking(backend *inner) {
    static device_probe probe = {.vocab_size = VOCAB};
    return deferred_backend_wrap_picking(inner, &probe);
}

static void create_slots(void) {
    void *memory;
    slots = (device_slots){transformer.device->name, .count = FIRST_SLOT + ROWS * PL_DRAFT_MAX_DEPTH};
    assert_ok(transformer.device->create_slots(transformer.device, slots.count, &memory, &slots.queue, &error), &error);
    slots.memory = memory;
}

static void make_transformer_on_a_device(void) {
    start_shape();
    open_transformer(wrap_picking);
    create_slots();
    draft_with(transformer.model);
}

static void free_transformer(void) {
    model_drafter_destroy(&drafter);
    rig_close(&transformer);
    slots = (device_slots){0};
}

static draft_head *head; /* NULL for the other drafters, which can do without context */

/* The target only lends its embedding and its output head. Passes of 20 rows split prompts, and a group's blocks. */
static void draft_with_head(head_config config) {
    start_shape();
    shape.gates_attention = config.kind == HEAD_MTP;
    shape.reads_pair = config.kind == HEAD_EAGLE3;
    shape.reads_targets_cache = config.kind == HEAD_ASSISTANT;
    shape.blocks = config.kind == HEAD_MTP || config.kind == HEAD_EAGLE3 ? 1 : 2;
    shape.window[1] = 12;
    shape.sees_ahead[0] = head_drafts_blocks(config.kind);
    if (config.selector_rank) shape.conv_taps = 2, shape.conv_group = 16; /* DFlash2 */
    head_tensors tensors = random_head_fill(&weights, &shape, &config, QUANT_Q8_0);
    pl_token token_map[VOCAB];
    for (pl_token i = 0; i < VOCAB; i++) token_map[i] = VOCAB - 1 - i;
    tensors.token_map = token_map;
    model_options sizes = {KV_F16, PAGES, 20, .max_logit_rows = 20};
    assert_ok(head_create(transformer.model, &config, &tensors, &sizes, &head, &error), &error);
    head_drafter_options options = {head, &tensors, &kernels_available(0)->vocab, threads, "test", slots};
    assert_ok(head_drafter_create(&options, &drafter, &error), &error);
}

#define DFLASH HEAD_DFLASH, .taps = {1, 0}, .tap_count = 2, .block = 8, .logit_scale = 1

static void make_dflash(void) {
    start_shape();
    open_transformer(deferred_backend_wrap);
    draft_with_head((head_config){DFLASH});
}

static void make_dflash_on_a_device(void) {
    start_shape();
    open_transformer(wrap_picking);
    create_slots();
    draft_with_head((head_config){DFLASH});
}

static void make_dflash2(void) {
    start_shape();
    open_transformer(wrap_picking);
    draft_with_head((head_config){DFLASH, .selector_rank = 32, .selector_candidates = 16});
}

static void make_mtp(void) {
    start_shape();
    open_transformer(deferred_backend_wrap);
    draft_with_head((head_config){HEAD_MTP, .taps = {1}, .tap_count = 1});
}

static void make_dspark(void) {
    start_shape();
    open_transformer(wrap_picking);
    draft_with_head((head_config){HEAD_DSPARK, .taps = {1, 0}, .tap_count = 2, .own_tokens = 70, .block = 8,
                                  .first_row_guesses = true, .logit_scale = 1});
}

static void make_eagle3(void) {
    start_shape();
    open_transformer(deferred_backend_wrap);
    draft_with_head((head_config){HEAD_EAGLE3, .taps = {1, 0}, .tap_count = 2, .own_tokens = 70});
}

/* Every row attends to the same keys and values of the target. */
static const uint32_t page_table[LONGEST / PAGE_TOKENS] = {2, 0, 3, 1};
static const pl_target_pages target_pages = {page_table, page_table};

static void make_assistant(void) {
    start_shape();
    open_transformer(deferred_backend_wrap);
    for (uint32_t position = 0; position < LONGEST; position++) {
        const batch_span span = {0, 1, position, page_table, .window_pages = page_table};
        const batch row = {&(pl_token){(pl_token)position % VOCAB}, 1, &span, .span_count = 1};
        assert_ok(transformer.model->forward(transformer.model, &row, &(batch_result){0}, &error), &error);
    }
    draft_with_head((head_config){HEAD_ASSISTANT, .taps = {1}, .tap_count = 1});
}

static void free_head(void) {
    head_drafter_destroy(&drafter);
    head_destroy(head);
    head = NULL;
    free_transformer();
}

static void make_hashes(void) {
    hashes = hash_model_create(VOCAB, PAGES, 20, ROWS);
    draft_with(&hashes->base);
}

static void make_recurrent_hashes(void) {
    hashes = hash_model_create(VOCAB, PAGES, 20, ROWS);
    hash_model_add_groups(hashes, (hash_groups){.states = 4 * ROWS * MODEL_DRAFTER_STATES});
    draft_with(&hashes->base);
}

static void free_hashes(void) {
    model_drafter_destroy(&drafter);
    hashes->base.destroy(&hashes->base);
}

static void make_oracle(void) {
    oracle = (test_drafter){.accuracy = 1};
    test_drafter_init(&oracle, threads, VOCAB);
    drafter = oracle.base;
}

static void free_oracle(void) {
    test_drafter_free(&oracle);
}

static const struct subject {
    const char *name;
    void (*make)(void), (*free)(void);
} subjects[] =
    {
        {"lookup", make_lookup, free_lookup},
        {"a draft model", make_transformer, free_transformer},
        {"a draft model in Gemma's form", make_gemma, free_transformer},
        {"a hybrid draft model with experts", make_hybrid_with_experts, free_transformer},
        {"a draft model on a device", make_transformer_on_a_device, free_transformer},
        {"DFlash", make_dflash, free_head},
        {"DFlash on a device", make_dflash_on_a_device, free_head},
        {"DFlash2", make_dflash2, free_head},
        {"DSpark", make_dspark, free_head},
        {"MTP", make_mtp, free_head},
        {"EAGLE-3", make_eagle3, free_head},
        {"an assistant", make_assistant, free_head},
        {"a draft model of hashes", make_hashes, free_hashes},
        {"a recurrent draft model", make_recurrent_hashes, free_hashes},
        {"the tests' own", make_oracle, free_oracle},
},
  *subject;

/* ---- A group, with the text of each row ---- */

typedef struct {
    pl_token tokens[LONGEST];
    uint32_t processed, seed;
} text;

typedef struct {
    void *handle;
    text rows[ROWS];
    uint32_t count;
} group;

typedef struct {
    uint32_t lengths[ROWS];
    pl_token tokens[ROWS][PL_DRAFT_MAX_DEPTH];
} proposals;

typedef enum { DRAFT, DRAFT_DEVICE, PREVIEW } call;

static group open_group(void) {
    group g = {0};
    pl_draft_setup setup = {sizeof setup, VOCAB, ROWS, drafter.tap_count * WIDTH};
    assert_ok(drafter.open(drafter.self, &setup, &g.handle, &error), &error);
    return g;
}

/* It repeats itself, so that every kind of drafter has something to say. */
static text text_of(uint32_t seed, uint32_t processed) {
    text t = {.processed = processed, .seed = seed};
    for (uint32_t i = 0; i < LONGEST; i++) t.tokens[i] = (pl_token)((seed * 17 + i % (9 + seed)) % VOCAB);
    return t;
}

static void *prepare(group *g, const text *t, const void *const *checkpoint, uint32_t checkpoint_tokens) {
    pl_draft_row row = {sizeof row,
                        t->tokens,
                        MAX(t->processed + 1, PROMPT),
                        PROMPT,
                        t->processed,
                        LONGEST,
                        t->seed,
                        .temperature = 0.5f,
                        .top_p = 1,
                        .repeat_penalty = 1,
                        .frequency_penalty = 0.5f,
                        .checkpoint = checkpoint,
                        .checkpoint_tokens = checkpoint_tokens,
                        .target_pages = &target_pages};
    void *prepared;
    assert_ok(drafter.prepare_append(g->handle, &row, &prepared, &error), &error);
    assert_int_equal(drafter.row_count(g->handle), g->count);
    return prepared;
}

static void join(group *g, text t, const void *const *checkpoint, uint32_t checkpoint_tokens) {
    drafter.append(g->handle, prepare(g, &t, checkpoint, checkpoint_tokens));
    g->rows[g->count++] = t;
    assert_int_equal(drafter.row_count(g->handle), g->count);
}

/* Stands in for a target's layers: it depends on the token and its position. */
static void write_context(const text *t, uint32_t position, float *out) {
    uint64_t state = (uint64_t)t->tokens[position] * LONGEST + position;
    for (size_t i = 0; i < MOST_CONTEXT; i++) out[i] = test_random_float(&state);
}

/* Gives every row its next `length` tokens. */
static void take(group *g, pl_status (*member)(void *, const pl_draft_update *, pl_error *), uint32_t length) {
    uint32_t lengths[ROWS];
    const pl_token *tokens[ROWS];
    static float values[ROWS][LONGEST][MOST_CONTEXT];
    const float *context[ROWS];
    for (uint32_t r = 0; r < g->count; r++) {
        for (uint32_t i = 0; i < length; i++) write_context(&g->rows[r], g->rows[r].processed + i, values[r][i]);
        context[r] = values[r][0];
        tokens[r] = g->rows[r].tokens + g->rows[r].processed;
        g->rows[r].processed += lengths[r] = length;
    }
    pl_draft_update update = {sizeof update, lengths, tokens, head ? context : NULL, .context_stride = MOST_CONTEXT};
    assert_ok(member(g->handle, &update, &error), &error);
    memset(values, 0x55, sizeof values);
}

/* Rows of seeds `first` and on, each just after its prompt. */
static group prompted_group(uint32_t first, uint32_t count) {
    group g = open_group();
    for (uint32_t r = 0; r < count; r++) join(&g, text_of(first + r, 0), NULL, 0);
    take(&g, drafter.consume, 40);
    take(&g, drafter.consume, PROMPT - 40);
    return g;
}

static void read_back(proposals *p) {
    assert_ok(transformer.device->wait(transformer.device, &error), &error);
    const pl_token *ids = transformer.device->slots(transformer.device) + FIRST_SLOT;
    for (size_t r = 0; r < ROWS; r++) memcpy(p->tokens[r], ids + r * PL_DRAFT_MAX_DEPTH, p->lengths[r] * sizeof *ids);
}

static proposals ask(const group *g, call kind, uint32_t depth) {
    proposals p = {0}, unused;
    pl_token pending[ROWS];
    uint32_t depths[ROWS], steps[ROWS];
    float confidence[ROWS * PL_DRAFT_MAX_DEPTH];
    uint8_t sources[ROWS * PL_DRAFT_MAX_DEPTH];
    for (uint32_t r = 0; r < g->count; r++) {
        pending[r] = g->rows[r].tokens[g->rows[r].processed];
        depths[r] = depth;
        steps[r] = g->rows[r].processed + 1 - PROMPT;
    }
    pl_draft_round round = {
        sizeof round, pending,           depths, steps, 0, p.lengths, (kind == DRAFT ? p.tokens : unused.tokens)[0],
        confidence,   .sources = sources};
    pl_draft_buffer buffer = {sizeof buffer, "cpu", .memory = p.tokens};
    if (slots.count) buffer = (pl_draft_buffer){sizeof buffer, slots.device, slots.memory + FIRST_SLOT, slots.queue};
    assert_ok(kind == DRAFT
                  ? drafter.draft(g->handle, &round, &error)
                  : (kind == PREVIEW ? drafter.preview : drafter.draft_device)(g->handle, &round, &buffer, &error),
              &error);
    for (uint32_t r = 0; r < g->count; r++) assert_in_range(p.lengths[r], depth > 0, depth);
    if (slots.count && kind != DRAFT) read_back(&p);
    return p;
}

/* A round in which each row keeps only its pending token. */
static proposals play(group *g, call kind) {
    proposals p = ask(g, kind, DEPTH);
    take(g, drafter.commit, 1);
    return p;
}

static void assert_same(proposals a, proposals b) {
    assert_memory_equal(&a, &b, sizeof a);
}

/* Disposes of both. */
static void assert_go_on_alike(group *a, group *b) {
    for (int round = 0; round < 3; round++) assert_same(play(a, DRAFT), play(b, DRAFT));
    drafter.dispose(a->handle);
    drafter.dispose(b->handle);
}

/* ---- The promises ---- */

static void preview_equals_draft_and_changes_nothing(void **state) {
    (void)state;
    group previewed = prompted_group(0, 3), untouched = prompted_group(0, 3);
    proposals first = ask(&previewed, PREVIEW, DEPTH);
    assert_same(first, ask(&previewed, PREVIEW, DEPTH));
    assert_same(first, play(&untouched, DRAFT));
    take(&previewed, drafter.consume, 1);
    assert_go_on_alike(&previewed, &untouched);
}

static void draft_device_equals_draft(void **state) {
    (void)state;
    group on_device = prompted_group(0, 3), on_host = prompted_group(0, 3);
    assert_same(play(&on_device, DRAFT_DEVICE), play(&on_host, DRAFT));
    assert_go_on_alike(&on_device, &on_host);
}

static void consume_equals_having_drafted_those_tokens(void **state) {
    (void)state;
    for (uint32_t accepted = 0; accepted <= DEPTH; accepted++) {
        group drafted = prompted_group(0, 2), consumed = prompted_group(0, 2);
        proposals p = ask(&drafted, accepted % 2 ? DRAFT : DRAFT_DEVICE, DEPTH);
        uint32_t kept = MIN(accepted, MIN(p.lengths[0], p.lengths[1]));
        for (uint32_t r = 0; r < 2; r++) {
            memcpy(drafted.rows[r].tokens + PROMPT + 1, p.tokens[r], kept * sizeof(pl_token));
            consumed.rows[r] = drafted.rows[r];
        }
        take(&drafted, drafter.commit, 1 + kept);
        ask(&drafted, DRAFT, 0); /* an empty row still takes its pending token in */
        take(&drafted, drafter.commit, 1);
        take(&consumed, drafter.consume, 2 + kept);
        assert_go_on_alike(&drafted, &consumed);
    }
}

/* Returns how many tokens the pages hold: none for a drafter that has no checkpoints. */
static uint32_t capture_row(const group *g, void **pages) {
    uint32_t tokens = 0;
    for (uint32_t i = 0; drafter.capture && tokens == i * PL_CHECKPOINT_TOKENS; i++) {
        pages[i] = test_malloc(drafter.checkpoint_bytes);
        tokens += drafter.capture(g->handle, 0, i, pages[i]);
    }
    assert_int_equal(tokens, drafter.capture ? g->rows[0].processed : 0);
    return tokens;
}

/* The source is disposed of, and the pages are overwritten, before the new row is used. */
static void a_row_from_a_checkpoint_carries_on_and_outlives_its_source(void **state) {
    (void)state;
    for (uint32_t usable = 0; usable <= PROMPT + 1; usable += 19) {
        group source = prompted_group(1, 1), carried = prompted_group(1, 1), restored = open_group();
        play(&source, DRAFT);
        play(&carried, DRAFT);
        void *pages[LONGEST / PL_CHECKPOINT_TOKENS] = {0};
        uint32_t captured = capture_row(&source, pages);
        text joining = source.rows[0];
        if (head)
            joining.processed =
                drafter.capture ? usable : MIN(usable, PROMPT); /* the rest must come with its context */
        join(&restored, joining, (const void *const *)pages, MIN(usable, captured));
        if (drafter.materialize) assert_ok(drafter.materialize(restored.handle, &error), &error);
        drafter.dispose(source.handle);
        for (size_t i = 0; i < COUNT_OF(pages) && pages[i]; i++)
            test_free(memset(pages[i], 0x55, drafter.checkpoint_bytes));
        take(&restored, drafter.consume, source.rows[0].processed - joining.processed);
        assert_go_on_alike(&restored, &carried);
    }
}

/* A head cannot make up what it missed. */
static void a_row_that_joins_past_its_checkpoint_drafts_and_captures_only_what_is_sound(void **state) {
    (void)state;
    enum { SOUND = 9 };
    group source = prompted_group(1, 1), late = open_group();
    void *pages[LONGEST / PL_CHECKPOINT_TOKENS] = {0};
    ask(&source, PREVIEW, 1); /* which clears any backlog */
    uint32_t captured = capture_row(&source, pages);
    join(&late, text_of(1, 60), (const void *const *)pages, MIN(SOUND, captured));
    take(&late, drafter.consume, PROMPT - 60);
    play(&late, DRAFT);
    for (uint32_t i = 0; head && drafter.capture && i < 2; i++)
        assert_int_equal(drafter.capture(late.handle, 0, i, pages[0]), i ? 0 : SOUND);
    drafter.dispose(source.handle);
    drafter.dispose(late.handle);
    for (size_t i = 0; i < COUNT_OF(pages) && pages[i]; i++) test_free(pages[i]);
}

static void filtering_keeps_the_right_rows(void **state) {
    (void)state;
    group filtered = prompted_group(0, ROWS), wanted = open_group();
    uint32_t start = head ? 0 : PROMPT;
    join(&wanted, text_of(3, start), NULL, 0);
    join(&wanted, text_of(1, start), NULL, 0);
    take(&wanted, drafter.consume, PROMPT - start);
    drafter.filter_rows(filtered.handle, (uint32_t[]){3, 1}, 2);
    assert_int_equal(drafter.row_count(filtered.handle), 2);
    filtered.rows[0] = filtered.rows[3];
    filtered.count = 2;
    assert_go_on_alike(&filtered, &wanted);
}

static void a_join_that_is_disposed_of_changes_nothing(void **state) {
    (void)state;
    group tried = prompted_group(0, 2), untouched = prompted_group(0, 2);
    text t = text_of(2, 50);
    drafter.dispose_prepared(tried.handle, prepare(&tried, &t, NULL, 0));
    assert_go_on_alike(&tried, &untouched);
}

/* Far more than a draft model's pool holds. The sanitizers see to the rest of its memory. */
static void rows_give_back_what_they_took(void **state) {
    (void)state;
    for (uint32_t i = 0; i < PAGES; i++) {
        group g = prompted_group(0, 2);
        ask(&g, DRAFT, DEPTH);
        if (i % 2) drafter.filter_rows(g.handle, NULL, 0);
        drafter.dispose(g.handle);
    }
}

static int set_up(void **state) {
    (void)state;
    assert_ok(pool_create(1, &threads, &error), &error);
    subject->make();
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    subject->free();
    pool_destroy(threads);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(preview_equals_draft_and_changes_nothing),
        cmocka_unit_test(draft_device_equals_draft),
        cmocka_unit_test(consume_equals_having_drafted_those_tokens),
        cmocka_unit_test(a_row_from_a_checkpoint_carries_on_and_outlives_its_source),
        cmocka_unit_test(a_row_that_joins_past_its_checkpoint_drafts_and_captures_only_what_is_sound),
        cmocka_unit_test(filtering_keeps_the_right_rows),
        cmocka_unit_test(a_join_that_is_disposed_of_changes_nothing),
        cmocka_unit_test(rows_give_back_what_they_took),
    };
    int failed = 0;
    for (subject = subjects; subject < subjects + COUNT_OF(subjects); subject++) {
        print_message("%s\n", subject->name);
        failed += cmocka_run_group_tests(tests, set_up, tear_down);
    }
    return failed;
}
