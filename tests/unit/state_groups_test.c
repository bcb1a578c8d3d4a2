/* What the prefix cache reuses of windowed and recurrent state, in the engine's step over the hash-state model. */
#include <string.h>

#include "base/mem.h"
#include "support/draft_rig.h"
#include "support/test.h"

enum { WINDOW = 64, OUTPUT = 10, LONGEST = 5000 };

static const hash_groups RECURRENT = {.states = 40}, WINDOWED = {.window = WINDOW, .windows = 100};

static draft_rig *plain, *rig;
static pl_token prompt[LONGEST];
static reply got, expected;

static void start(hash_groups groups) {
    plain = draft_rig_create((draft_rig_options){.engine = {.pages = 400, .ubatch_size = 512}});
    rig = draft_rig_create((draft_rig_options){.engine = {.pages = 400, .groups = groups}, .lookup = true, .depth = 3});
}

static void stop(void) {
    draft_rig_destroy(plain);
    draft_rig_destroy(rig);
}

/* Messages end at 100, 200 and so on, if `is_chat`. The text is another's from `shared` on. */
static void write_prompt(uint32_t count, uint32_t shared, uint32_t branch, bool is_chat) {
    rig_prompt(prompt, count, shared, branch);
    for (uint32_t end = 100; is_chat && end < count; end += 100) prompt[end - 1] = TINY_END;
}

static void assert_reuse(uint32_t count, uint32_t reusable, uint32_t reused) {
    request_spec spec = rig_spec(prompt, count, OUTPUT);
    draft_rig_run(plain, &spec, &expected);
    draft_rig_run(rig, &spec, &got);
    assert_true(reply_parts_equal(&got.output, &expected.output));
    assert_int_equal(got.stats.prefix_reusable_tokens, reusable);
    assert_int_equal(got.stats.cached_tokens, reused);
}

static void a_recurrent_hit_falls_back_to_the_message_before(void **state) {
    (void)state;
    start(RECURRENT);
    write_prompt(510, 510, 0, true);
    assert_reuse(510, 0, 0);
    assert_reuse(510, 509, 509);

    memcpy(prompt + 510, got.output.tokens, OUTPUT * sizeof *prompt); /* a second turn that repeats the reply */
    assert_reuse(530, 510 + OUTPUT - 1, 510 + OUTPUT - 1);
    write_prompt(550, 505, 1, true); /* one that drops its reasoning */
    assert_reuse(550, 505, 500);
    write_prompt(490, 450, 2, true); /* the last message edited */
    assert_reuse(490, 450, 400);
    write_prompt(190, 103, 3, true); /* another chat with the same instructions */
    assert_reuse(190, 103, 100);
    stop();
}

static void a_place_where_texts_part_is_kept_for_the_next(void **state) {
    (void)state;
    start(RECURRENT);
    static const uint32_t reusable[] = {0, 4500, 4500}, reused[] = {0, 4096, 4500};
    for (uint32_t i = 0; i < COUNT_OF(reused); i++) {
        write_prompt(4600, 4500, i, false);
        assert_reuse(4600, reusable[i], reused[i]);
    }
    stop();
}

static void windows_are_freed_except_where_a_hit_is_likely(void **state) {
    (void)state;
    start(WINDOWED);
    write_prompt(LONGEST, LONGEST, 0, true);
    assert_reuse(LONGEST, 0, 0);
    uint32_t path[LONGEST / PAGE_TOKENS + 1], held = 0;
    engine_request *same_tenant = request_create(&rig->stepper.config, (request_spec[]){rig_spec(prompt, 1, 0)});
    assert_int_equal(kv_find_path(rig->stepper.cache, &same_tenant->siblings->salt, prompt, LONGEST, path), LONGEST);
    request_destroy(same_tenant, NULL);
    for (uint32_t i = 0; i < COUNT_OF(path); i++) held += kv_window_of(rig->stepper.cache, path[i]) != NO_BLOCK;
    assert_in_range(held, 6 * 2, 6 * 3); /* three messages, two intervals and the end */

    write_prompt(LONGEST, 4990, 1, true);
    assert_reuse(LONGEST, 4990, 4990);
    write_prompt(LONGEST, 4810, 2, true);
    assert_reuse(LONGEST, 4810, 4800);
    write_prompt(3100, 3000, 3, true);
    assert_reuse(3100, 3000, 2048);
    stop();
}

static void check_common_prefix(hash_groups groups) {
    start(groups);
    engine_request *requests[4];
    for (uint32_t i = 0; i < COUNT_OF(requests); i++) {
        write_prompt(1040, 1030, i, false);
        requests[i] = draft_rig_submit(rig, (request_spec[]){rig_spec(prompt, 1040, 1)});
    }
    for (uint32_t i = 0; i < COUNT_OF(requests); i++) draft_rig_finish(rig, requests[i], &got);
    assert_int_equal(rig->parts->model->rows_computed, 1030 + 4 * 10);
    stop();
}

static void a_common_prefix_is_computed_once_with_recurrent_state(void **state) {
    (void)state;
    check_common_prefix(RECURRENT);
}

static void a_common_prefix_is_computed_once_with_windows(void **state) {
    (void)state;
    check_common_prefix(WINDOWED);
}

static void a_failed_pass_leaves_no_state_behind(void **state) {
    (void)state;
    start(RECURRENT);
    write_prompt(150, 150, 0, false);
    rig->parts->model->failing_token = prompt[100] = '!';
    draft_rig_run(rig, (request_spec[]){rig_spec(prompt, 150, OUTPUT)}, &got);
    assert_int_equal(got.stats.finish, PL_FINISH_ERROR);
    rig->parts->model->failing_token = -1;
    assert_reuse(150, 64, 0);
    stop();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_recurrent_hit_falls_back_to_the_message_before),
        cmocka_unit_test(a_place_where_texts_part_is_kept_for_the_next),
        cmocka_unit_test(windows_are_freed_except_where_a_hit_is_likely),
        cmocka_unit_test(a_common_prefix_is_computed_once_with_recurrent_state),
        cmocka_unit_test(a_common_prefix_is_computed_once_with_windows),
        cmocka_unit_test(a_failed_pass_leaves_no_state_behind),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
