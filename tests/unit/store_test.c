/* The disk tier: its files, and engines over the hash-state model that share a folder. */
#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/mem.h"
#include "draft/model_drafter.h"
#include "store/disk.h"
#include "store/folder.h"
#include "store/ranking.h"
#include "support/engine_rig.h"
#include "support/test.h"

enum { OUTPUT = 10, LONGEST = 600, ROOMY = 1 << 24 };

static const hash_groups KINDS[] = {{0}, {.window = 40, .windows = 200}, {.states = 40}, {40, 200, 40}};

static pl_error error;

/* ---- Files ---- */

static void any_change_to_a_file_is_refused(void **state) {
    (void)state;
    uint8_t bytes[ENTRY_HEADER_BYTES + 101] = {[ENTRY_HEADER_BYTES] = 7};
    size_t size = sizeof bytes - 1;
    store_key key = {{1, 2, 3}}, read;
    entry_seal(bytes, size, &key);
    assert_ok(entry_parse(bytes, size, &read, &error), &error);
    assert_memory_equal(&read, &key, sizeof key);
    for (size_t other = 0; other <= sizeof bytes; other++)
        assert_int_equal(entry_parse(bytes, other, &read, NULL), other == size ? PL_OK : PL_ERR_FORMAT);
    for (size_t bit = 0; bit < 8 * size; bit++) {
        bytes[bit / 8] ^= 1 << bit % 8;
        assert_int_equal(entry_parse(bytes, size, &read, NULL), PL_ERR_FORMAT);
        bytes[bit / 8] ^= 1 << bit % 8;
    }
}

static void only_its_own_names_are_recognised(void **state) {
    (void)state;
    entry_short_id place;
    assert_true(entry_read_name("00000000000000ff-8000000000000000.kv", &place));
    assert_true(place.self == 255 && place.parent == 1ull << 63);
    static const char *const others[] = {"",
                                         "-",
                                         "usage",
                                         "ff-0.kv",
                                         "00000000000000FF-8000000000000000.kv",
                                         "00000000000000ff-8000000000000000.kv.bak"};
    for (size_t i = 0; i < COUNT_OF(others); i++) assert_false(entry_read_name(others[i], &place));
}

static void an_entry_outlives_those_that_depend_on_it(void **state) {
    (void)state;
    /* 1 has the children 2 and 4, and 2 has 3. 6 and 7 name each other, and 8 an entry that is gone. */
    ranked_entry entries[] = {{{3, 2}, .used_ns = 30}, {{1, 0}, .used_ns = 1}, {{5, 0}, .used_ns = 40},
                              {{4, 1}, .used_ns = 50}, {{2, 1}, .used_ns = 2}, {{6, 7}, .used_ns = 20},
                              {{7, 6}, .used_ns = 3},  {{8, 9}, .used_ns = 10}};
    static const uint64_t order[] = {1, 4, 5, 2, 3, 7, 6, 8};
    assert_true(rank_entries(entries, COUNT_OF(entries)));
    for (size_t i = 0; i < COUNT_OF(entries); i++) assert_int_equal(entries[i].id.self, order[i]);
}

/* ---- Engines ---- */

static tiny_folder place;
static char entries_path[PATH_MAX];
static engine_rig *plain; /* has no disk */
static _Atomic uint32_t log_lines;
static pl_token prompt[LONGEST];
static reply got, expected;

static int visit_to_remove(void *user, const char *name, const struct stat *info) {
    (void)user, (void)info;
    char path[PATH_MAX];
    return file_join(entries_path, name, path, NULL) == PL_OK ? unlink(path) : ENAMETOOLONG;
}

static void empty_folder(void) {
    disk_list(entries_path, visit_to_remove, NULL);
    log_lines = 0;
}

static int set_up(void **state) {
    (void)state;
    place = tiny_folder_create();
    assert_ok(file_join(place.path, "prefixes", entries_path, &error), &error);
    plain = rig_create((rig_options){0});
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    disk_fault = NULL;
    empty_folder();
    rmdir(entries_path);
    tiny_folder_remove(&place);
    rig_destroy(plain);
    return 0;
}

static void count_line(void *user, const char *message) {
    (void)user, (void)message;
    log_lines++;
}

static engine_rig *start(rig_options options, uint64_t budget_bytes) {
    options.disk = (store_settings){place.path, budget_bytes, .log.send = count_line};
    return rig_create(options);
}

/* Messages end at 100, 200 and so on. */
static request_spec write_chat(uint32_t count, uint32_t shared, uint32_t branch) {
    rig_prompt(prompt, count, shared, branch);
    for (uint32_t end = 100; end < count; end += 100) prompt[end - 1] = TINY_END;
    return rig_spec(prompt, count, OUTPUT);
}

/* In an engine of its own. Returns the tokens that it took from the disk. */
static uint32_t run_fresh(rig_options options, const request_spec *spec) {
    engine_rig *rig = start(options, ROOMY);
    rig_run(rig, spec, &got);
    assert_int_equal(rig->model->rows_computed, spec->prompt_count - got.stats.cached_tokens + OUTPUT - 1);
    rig_destroy(rig);
    rig_run(plain, spec, &expected);
    assert_true(reply_parts_equal(&got.output, &expected.output));
    assert_int_equal(got.stats.prefix_tier, got.stats.cached_tokens ? PL_TIER_DISK : PL_TIER_NONE);
    return got.stats.cached_tokens;
}

static void a_restart_finds_every_kind_of_state(void **state) {
    (void)state;
    static const uint32_t after_edit[] = {448, 448, 400, 400}, other_chat[] = {96, 96, 100, 100};
    for (size_t kind = 0; kind < COUNT_OF(KINDS); kind++) {
        rig_options options = {.groups = KINDS[kind]};
        request_spec spec = write_chat(510, 510, 0);
        assert_int_equal(run_fresh(options, &spec), 0);
        assert_int_equal(run_fresh(options, &spec), 509);
        memcpy(prompt + 510, got.output.tokens, OUTPUT * sizeof *prompt);
        spec.prompt_count = 530;
        assert_int_equal(run_fresh(options, &spec), 510 + OUTPUT - 1);
        spec = write_chat(490, 450, 1);
        assert_int_equal(run_fresh(options, &spec), after_edit[kind]);
        assert_int_equal(got.stats.prefix_reusable_tokens, 448);
        spec = write_chat(190, 103, 2);
        assert_int_equal(run_fresh(options, &spec), other_chat[kind]);
    }
    assert_int_equal(log_lines, 0);
}

static void a_drafter_finds_its_checkpoints(void **state) {
    (void)state;
    request_spec spec = write_chat(280, 280, 0);
    run_fresh((rig_options){0}, &spec); /* so the pages are there before any checkpoint is */
    for (int run = 0; run < 2; run++) {
        hash_model *twin = hash_model_create(TINY_VOCAB, 200, 64, 8);
        pl_drafter drafter;
        model_drafter_options how = {&twin->base, plain->config.vocab, plain->threads, .name_space = "twin"};
        assert_ok(model_drafter_create(&how, &drafter, &error), &error);
        engine_rig *rig =
            start((rig_options){.proposal_rows = SPECULATOR_ROWS, .speculation = {&drafter, 1, .depth = 3}}, ROOMY);
        rig_run(rig, &spec, &got);
        rig_destroy(rig);
        assert_true(got.stats.spec_accepted > 5 && got.stats.spec_accepted == got.stats.spec_drafted);
        assert_in_range(twin->rows_computed, run ? 1 : 280, run ? PAGE_TOKENS + 2 * OUTPUT : 280 + 2 * OUTPUT);
        model_drafter_destroy(&drafter);
        twin->base.destroy(&twin->base);
    }
}

static _Atomic bool reads_are_held, a_read_waits;

static int hold_reads(const char *operation) {
    while (reads_are_held && strcmp(operation, "read") == 0) {
        a_read_waits = true;
        usleep(100);
    }
    return 0;
}

static void a_slow_disk_delays_only_the_request_that_needs_it(void **state) {
    (void)state;
    request_spec spec = write_chat(510, 510, 0);
    run_fresh((rig_options){0}, &spec);
    disk_fault = hold_reads;
    reads_are_held = true;
    engine_rig *rig = start((rig_options){0}, ROOMY);
    engine_request *leaves = rig_submit(rig, &spec), *stays = rig_submit(rig, &spec);
    while (!a_read_waits) usleep(100);
    spec = write_chat(90, 0, 1);
    rig_run(rig, &spec, &got);
    assert_int_equal(got.output.count, OUTPUT);
    engine_cancel(rig->engine, leaves);
    rig_finish(rig, leaves, &got);
    assert_int_equal(got.stats.finish, PL_FINISH_CANCELLED);
    assert_null(request_next(stays, 0));
    reads_are_held = false;
    rig_finish(rig, stays, &got);
    assert_true(reply_parts_equal(&got.output, &expected.output) && got.stats.cached_tokens == 509);
    rig_destroy(rig);
}

/* Such a file goes past the page cache, all but its last block. */
static void a_large_entry_comes_back_whole(void **state) {
    (void)state;
    enum { SIZE = (1 << 20) + ENTRY_HEADER_BYTES };
    uint8_t *written = mem_map(SIZE), *read = mem_map(SIZE);
    for (uint64_t i = 0, random = 1; i < SIZE; i++) written[i] = (uint8_t)test_random(&random);
    store_folder folder;
    entry_id id = {.key = {{1}}};
    assert_ok(folder_open(place.path, ROOMY, &folder, &error), &error);
    assert_ok(folder_write(&folder, &id, (entry_short_id){0}, written, SIZE, &error), &error);
    assert_ok(folder_read(&folder, &id, read, SIZE, &error), &error);
    assert_memory_equal(read, written, SIZE);
    mem_unmap(written, SIZE);
    mem_unmap(read, SIZE);
}

static int fill_disk(const char *operation) {
    return strcmp(operation, "write") == 0 ? ENOSPC : 0;
}

static void a_full_disk_is_a_logged_miss(void **state) {
    (void)state;
    request_spec spec = write_chat(510, 510, 0);
    disk_fault = fill_disk;
    run_fresh((rig_options){0}, &spec);
    assert_in_range(log_lines, 1, 4);
    disk_fault = NULL;
    assert_int_equal(run_fresh((rig_options){0}, &spec), 0);
    disk_fault = fill_disk;
    assert_int_equal(run_fresh((rig_options){0}, &spec), 509);
}

static int add_blocks(void *user, const char *name, const struct stat *info) {
    (void)name;
    *(uint64_t *)user += round_up((size_t)info->st_size, 4096);
    return 0;
}

enum { ENGINES = 2, CLIENTS = 6, ROUNDS = 40 };

/* Returns how many requests were served from the disk. */
static uint32_t run_round(engine_rig *const *rigs, uint64_t *random) {
    static reply wanted[CLIENTS];
    engine_request *requests[CLIENTS];
    uint32_t from_disk = 0;
    for (uint32_t i = 0; i < CLIENTS; i++) {
        uint32_t count = 1 + test_random_below(random, 20) * 16 + test_random_below(random, 2) * 15;
        request_spec spec = write_chat(count, 50 * test_random_below(random, 4), test_random_below(random, 3));
        spec.max_tokens = test_random_below(random, 40);
        spec.prompt_logprobs = !test_random_below(random, 10);
        rig_run(plain, &spec, &wanted[i]);
        requests[i] = rig_submit(rigs[i % ENGINES], &spec);
    }
    for (uint32_t i = 0; i < CLIENTS; i++) {
        if (!test_random_below(random, 8)) engine_cancel(rigs[i % ENGINES]->engine, requests[i]);
        rig_finish(rigs[i % ENGINES], requests[i], &got);
        assert_true(got.stats.finish == PL_FINISH_CANCELLED || reply_parts_equal(&got.output, &wanted[i].output));
        from_disk += got.stats.prefix_tier == PL_TIER_DISK;
    }
    return from_disk;
}

static void small_engines_share_a_small_folder(void **state) {
    (void)state;
    enum { BUDGET = 100 * 4096 };
    for (uint64_t kind = 0, random = 1; kind < COUNT_OF(KINDS); kind++) {
        rig_options options = {.pages = 14, .max_running = 3, .groups = KINDS[kind]};
        options.groups.states = MIN(options.groups.states, 9);
        uint32_t from_disk = 0;
        for (int restart = 0; restart < 4; restart++) {
            engine_rig *rigs[ENGINES] = {start(options, BUDGET), start(options, BUDGET)};
            for (int round = 0; round < ROUNDS / 4; round++) from_disk += run_round(rigs, &random);
            for (int i = 0; i < ENGINES; i++) rig_destroy(rigs[i]);
            uint64_t bytes = 0;
            assert_int_equal(disk_list(entries_path, add_blocks, &bytes), 0);
            assert_in_range(bytes, BUDGET / 10, BUDGET);
        }
        assert_true(from_disk > 10);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_change_to_a_file_is_refused),
        cmocka_unit_test(only_its_own_names_are_recognised),
        cmocka_unit_test(an_entry_outlives_those_that_depend_on_it),
        TEST(a_restart_finds_every_kind_of_state),
        TEST(a_drafter_finds_its_checkpoints),
        TEST(a_slow_disk_delays_only_the_request_that_needs_it),
        TEST(a_large_entry_comes_back_whole),
        TEST(a_full_disk_is_a_logged_miss),
        TEST(small_engines_share_a_small_folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
