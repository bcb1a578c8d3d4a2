/* What makes a draft model cheap: its window, lookup's hints and the trimmed vocabulary, which heads have too. */
#include "draft/model_drafter.h"

#include <string.h>

#include "base/mem.h"
#include "draft/head/head_drafter.h"
#include "draft/vocabulary.h"
#include "support/hash_model.h"
#include "support/model_rig.h"
#include "support/random_weights.h"
#include "support/test.h"

enum { VOCAB = 50, LONGEST = 3000, DEPTH = 12, LARGE_VOCAB = 40000 };

static pl_error error;
static pool *threads;
static runner *model;
static pl_drafter drafter;
static void *group;

static pl_token text[LONGEST], proposals[PL_DRAFT_MAX_DEPTH];
static uint32_t processed, passes;
static uint8_t sources[PL_DRAFT_MAX_DEPTH];

static void open_drafter(runner *with) {
    model = with;
    assert_ok(pool_create(1, &threads, &error), &error);
    model_drafter_options options = {model, &kernels_available(0)->vocab, threads, .name_space = "test"};
    assert_ok(model_drafter_create(&options, &drafter, &error), &error);
    pl_draft_setup setup = {sizeof setup, model->vocab_size, .max_rows = 2};
    assert_ok(drafter.open(drafter.self, &setup, &group, &error), &error);
}

static void close_drafter(void) {
    drafter.dispose(group);
    model_drafter_destroy(&drafter);
    pool_destroy(threads);
}

static void join(const pl_token *prompt, uint32_t count) {
    pl_draft_row row = {sizeof row, prompt, count + 1, count, count, LONGEST, .top_p = 1, .repeat_penalty = 1};
    void *prepared;
    assert_ok(drafter.prepare_append(group, &row, &prepared, &error), &error);
    drafter.append(group, prepared);
    processed = count;
}

static void count_pass(void *user, const batch *rows) {
    (void)user, (void)rows;
    passes++;
}

static hash_model *start_hashes(uint32_t prompt_count, uint32_t states) {
    uint64_t random = 1;
    for (size_t i = 0; i < LONGEST; i++) text[i] = (pl_token)test_random_below(&random, VOCAB);
    hash_model *hashes = hash_model_create(VOCAB, 100, 200, MODEL_DRAFTER_LOGIT_ROWS);
    if (states) hash_model_add_groups(hashes, (hash_groups){.states = states});
    hashes->before_pass = count_pass;
    open_drafter(&hashes->base);
    join(text, prompt_count);
    return hashes;
}

static void end_hashes(void) {
    close_drafter();
    model->destroy(model);
}

static void take(pl_status (*member)(void *, const pl_draft_update *, pl_error *), uint32_t count) {
    const pl_token *tokens = text + processed;
    assert_ok(member(group, &(pl_draft_update){sizeof(pl_draft_update), &count, .tokens = &tokens}, &error), &error);
    processed += count;
}

/* Drafts for every row, keeps nothing, and returns the length of the first row's draft. */
static uint32_t draft(pl_draft_round round, const pl_token *pending, uint32_t depth) {
    uint32_t depths[] = {depth, depth}, steps[2] = {0}, lengths[2] = {0};
    pl_token tokens[2 * PL_DRAFT_MAX_DEPTH];
    float confidence[2 * PL_DRAFT_MAX_DEPTH];
    uint8_t all_sources[2 * PL_DRAFT_MAX_DEPTH] = {0};
    round = (pl_draft_round){sizeof round, pending, depths,     steps,       round.floor,
                             lengths,      tokens,  confidence, all_sources, .look_up = round.look_up};
    passes = 0;
    assert_ok(drafter.draft(group, &round, &error), &error);
    memcpy(proposals, tokens, lengths[0] * sizeof *tokens);
    memcpy(sources, all_sources, sizeof sources);
    return lengths[0];
}

/* ---- The window ---- */

/* The next draft must be what the model says after the text's first `start` tokens and its last `window`, and must
 * compute `backlog` of them. */
static void assert_sees(hash_model *hashes, uint32_t start, uint32_t window, uint32_t backlog) {
    static pl_token seen[LONGEST];
    memcpy(seen, text, start * sizeof *seen);
    memcpy(seen + start, text + processed - window, (window + 1) * sizeof *seen);
    assert_int_equal(drafter.backlog(group, 0), backlog);
    uint64_t rows = hashes->rows_computed;
    assert_int_equal(draft((pl_draft_round){0}, text + processed, 4), 4);
    if (drafter.capture) assert_int_equal(hashes->rows_computed - rows, backlog + 4);
    for (uint32_t i = 0, count = start + window + 1; i < 4; i++) {
        float logits[VOCAB];
        hash_model_expected(seen, count, VOCAB, logits);
        for (size_t token = 0; token < VOCAB; token++) assert_true(logits[token] <= logits[proposals[i]]);
        seen[count++] = proposals[i];
    }
    take(drafter.commit, 1);
}

static uint32_t captured(uint32_t page) {
    void *bytes = test_malloc(drafter.checkpoint_bytes);
    uint32_t tokens = drafter.capture(group, 0, page, bytes);
    test_free(bytes);
    return tokens;
}

static void a_long_text_is_seen_through_a_window_that_widens_and_moves(void **state) {
    (void)state;
    for (uint32_t start = 0; start <= 32; start += 32) {
        hash_model *hashes = start_hashes(1500, start ? 0 : MODEL_DRAFTER_STATES);
        assert_sees(hashes, start, 256, start + 256);
        assert_sees(hashes, start, 257, 0);
        assert_true(!start || (captured(0) == 32 && captured(1) == 0));
        take(drafter.consume, 100);
        assert_sees(hashes, start, 358, 100);
        take(drafter.consume, 100);
        assert_sees(hashes, start, 1024, 1024);
        take(drafter.consume, 900);
        assert_sees(hashes, start, 1925, 900);
        take(drafter.consume, 200);
        assert_sees(hashes, start, 1024, 1024);
        end_hashes();
    }
}

static void a_window_that_comes_to_hold_the_whole_text_is_stored(void **state) {
    (void)state;
    hash_model *hashes = start_hashes(500, 0);
    assert_sees(hashes, 32, 256, 288);
    take(drafter.consume, 199);
    assert_sees(hashes, 0, 700, 668);
    assert_int_equal(captured(21), 29);
    end_hashes();
}

/* ---- Hints ---- */

static pl_token truth[DEPTH];
static uint32_t wrong_at;

static uint32_t look_up(const pl_draft_round *round, uint32_t row, const pl_token *after, uint32_t count, uint32_t most,
                        float floor, pl_token *tokens, float *confidence) {
    (void)round, (void)row, (void)floor;
    assert_true(count + most <= DEPTH);
    assert_memory_equal(after, truth, count * sizeof *after);
    for (uint32_t i = 0; i < most; i++) {
        tokens[i] = (truth[count + i] + (count + i == wrong_at)) % VOCAB;
        confidence[i] = 1;
    }
    return most;
}

static void hints_save_passes_and_change_no_proposal(void **state) {
    (void)state;
    start_hashes(40, 0);
    assert_int_equal(draft((pl_draft_round){0}, text + processed, DEPTH), DEPTH);
    assert_int_equal(passes, DEPTH);
    memcpy(truth, proposals, sizeof truth);
    for (wrong_at = 0; wrong_at < DEPTH; wrong_at++) {
        assert_int_equal(draft((pl_draft_round){.look_up = look_up}, text + processed, DEPTH), DEPTH);
        assert_memory_equal(proposals, truth, sizeof truth);
        assert_in_range(passes, 2, 3);
    }
    wrong_at = 0;
    assert_int_equal(draft((pl_draft_round){.floor = 2}, text + processed, DEPTH), 1);
    assert_int_equal(draft((pl_draft_round){.floor = 2, .look_up = look_up}, text + processed, DEPTH), DEPTH);
    assert_memory_equal(proposals, truth, sizeof truth);
    assert_true(passes == 1 && sources[0] == MODEL_DRAFTER_OWN && sources[1] == MODEL_DRAFTER_FROM_LOOKUP);
    end_hashes();
}

/* ---- The vocabulary ---- */

static void the_shortlist_has_frequent_tokens_and_the_texts_own(void **state) {
    (void)state;
    for (size_t i = 0; i < 600; i++) text[i] = (pl_token)(i < 100 || i >= 200 ? i : 30000 + 32 * i);
    text[0] = 25000;
    draft_vocabulary v = {0};
    const token_shortlist *list = vocabulary_trim(&v, LARGE_VOCAB, text, 100);
    assert_true(shortlist_has(list, 19999) && shortlist_has(list, 25000) && shortlist_has(list, LARGE_VOCAB - 1));
    assert_false(shortlist_has(list, 20000) || shortlist_has(list, 30000));
    assert_null(vocabulary_trim(&v, LARGE_VOCAB, text, 200)); /* it keeps missing */
    assert_non_null(vocabulary_trim(&v, LARGE_VOCAB, text, 600));
    assert_null(vocabulary_trim(&(draft_vocabulary){0}, 8000, text + 200, 100));
}

static pl_status (*real_forward)(runner *, const batch *, batch_result *, pl_error *);
static uint32_t shortlists;

/* Runs a pass that has a shortlist without it too, and compares the two. */
static pl_status compare_forward(runner *self, const batch *rows, batch_result *result, pl_error *why) {
    static float whole[LARGE_VOCAB];
    batch plain = *rows;
    plain.shortlist = NULL;
    TRY(real_forward(self, &plain, result, why));
    if (!rows->shortlist) return PL_OK;
    shortlists++;
    memcpy(whole, result->logits, sizeof whole);
    TRY(real_forward(self, rows, result, why));
    for (uint32_t token = 0; token < LARGE_VOCAB; token++)
        if (result->logits[token] != (shortlist_has(rows->shortlist, token) ? whole[token] : SHORTLIST_NO_LOGIT))
            fail_msg("token %u", token);
    return PL_OK;
}

static const random_shape large_shape = {.blocks = 1,
                                         .width = 32,
                                         .ffn_width = 32,
                                         .vocab_size = LARGE_VOCAB,
                                         .heads = 1,
                                         .kv_heads = 1,
                                         .head_dim = 32,
                                         .norm_epsilon = 1e-6f,
                                         .rope_dim = 32};

static void only_a_sequence_that_has_the_pass_to_itself_gets_its_shortlist(void **state) {
    (void)state;
    static random_model weights;
    random_model_fill(&weights, &large_shape, (quant_type[]){QUANT_Q5_0}, 1);
    const pl_token prompt[] = {5, 21000, 21040, 33333, 7}, pending[] = {7, 7};
    for (size_t isa = 0; kernels_available(isa); isa++) {
        model_rig rig;
        rig_options options = {kernels_available(isa), 2, 16, 4, .kv = KV_F16};
        assert_ok(rig_open(&weights.config, weights.tensors, &options, &rig, &error), &error);
        real_forward = rig.model->forward;
        rig.model->forward = compare_forward;
        open_drafter(rig.model);
        shortlists = 0;
        for (int rows = 1; rows <= 2; rows++) {
            join(prompt, 4);
            draft((pl_draft_round){0}, pending, 2);
            assert_int_equal(shortlists, 2);
        }
        close_drafter();
        rig_close(&rig);
    }
}

/* Adds a row that samples almost evenly from whatever has a logit. Returns how many proposals of the first row's next
 * draft are off its shortlist. */
static uint32_t join_head_and_count_rare(uint32_t row) {
    static const pl_token prompt[] = {5, 7}, *const tokens[] = {prompt, prompt}, pending[] = {7, 7};
    static const float state[32] = {1}, *const context[] = {state, state};
    pl_draft_row joining = {sizeof joining, prompt, 2, 1, 0, 64, .temperature = 100, .top_p = 1, .repeat_penalty = 1};
    void *prepared;
    assert_ok(drafter.prepare_append(group, &joining, &prepared, &error), &error);
    drafter.append(group, prepared);
    uint32_t lengths[] = {row == 0, row == 1}, rare = 0;
    pl_draft_update update = {sizeof update, lengths, tokens, context, .context_stride = 32};
    assert_ok(drafter.consume(group, &update, &error), &error);
    assert_int_equal(draft((pl_draft_round){0}, pending, DEPTH), DEPTH);
    for (size_t i = 0; i < DEPTH; i++) rare += proposals[i] >= LARGE_VOCAB / 2 && proposals[i] < LARGE_VOCAB - 512;
    return rare;
}

static void a_head_trims_its_vocabulary_too(void **state) {
    (void)state;
    static random_model weights;
    head_config configs[] = {{HEAD_MTP, .tap_count = 1}, {HEAD_DFLASH, .tap_count = 1, .block = 16, .logit_scale = 1}};
    for (head_config *config = configs; config < configs + COUNT_OF(configs); config++) {
        random_model_fill(&weights, &large_shape, (quant_type[]){QUANT_Q8_0}, 1);
        model_rig rig;
        rig_options options = {kernels_available(0), 1, 16, 4, .kv = KV_F16};
        assert_ok(rig_open(&weights.config, weights.tensors, &options, &rig, &error), &error);
        head_tensors tensors = random_head_fill(&weights, &large_shape, config, QUANT_Q8_0);
        draft_head *head;
        model_options sizes = {KV_F16, 4, 32, .max_logit_rows = 32};
        assert_ok(head_create(rig.model, config, &tensors, &sizes, &head, &error), &error);
        head_drafter_options how = {head, &tensors, &kernels_available(0)->vocab, rig.threads, .name_space = "test"};
        assert_ok(head_drafter_create(&how, &drafter, &error), &error);
        assert_ok(
            drafter.open(drafter.self, &(pl_draft_setup){sizeof(pl_draft_setup), LARGE_VOCAB, 2, 32}, &group, &error),
            &error);
        assert_int_equal(join_head_and_count_rare(0), 0);
        assert_true(join_head_and_count_rare(1) > 0);
        drafter.dispose(group);
        head_drafter_destroy(&drafter);
        head_destroy(head);
        rig_close(&rig);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_long_text_is_seen_through_a_window_that_widens_and_moves),
        cmocka_unit_test(a_window_that_comes_to_hold_the_whole_text_is_stored),
        cmocka_unit_test(hints_save_passes_and_change_no_proposal),
        cmocka_unit_test(the_shortlist_has_frequent_tokens_and_the_texts_own),
        cmocka_unit_test(only_a_sequence_that_has_the_pass_to_itself_gets_its_shortlist),
        cmocka_unit_test(a_head_trims_its_vocabulary_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
