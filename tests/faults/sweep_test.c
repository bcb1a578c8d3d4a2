/* Fails the Nth allocation or file operation, or cancels in the Nth pass, for every N. Each request must end in the
 * right answer or an error that names the cause, the engine must then answer rightly, and nothing may be left held. */
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#include "base/os.h"
#include "base/text.h"
#include "chat/prompt.h"
#include "inject.h"
#include "routes.h"
#include "support/test.h"
#include "support/tiny_folder.h"
#include "workload.h"

static tiny_folder folder;
static workload_parts parts;
static outcome right[WORKLOAD_REQUESTS], got[WORKLOAD_REQUESTS];
static char cache_dir[sizeof folder.path + 8];
static pl_error error;
static long nth, complaints;

/* The sweep goes on, so that one run shows every fault. */
#define COMPLAIN(format, ...) (complaints++, print_error(format "\n", __VA_ARGS__))

static int set_up(void **state) {
    (void)state;
    /* Each engine lives for a moment, and would spend much of it clearing huge pages and reading the CPU's layout. */
    prctl(PR_SET_THP_DISABLE, 1L, 0L, 0L, 0L);
    setenv("HWLOC_SYNTHETIC", "pu:1", 1);
    os_quiet_hwloc();
    inject_install();
    folder = tiny_folder_create();
    snprintf(cache_dir, sizeof cache_dir, "%s/cache", folder.path);
    parts = workload_open_parts(folder.path);
    pl_engine *engine = workload_start(&parts, NULL);
    workload_run(engine, WORKLOAD_REQUESTS, 0, right);
    pl_engine_destroy(engine);
    return 0;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place) {
    (void)info, (void)kind, (void)place;
    return remove(path);
}

static void remove_cache(void) {
    nftw(cache_dir, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

static int tear_down(void **state) {
    (void)state;
    remove_cache();
    pl_model_release(parts.model);
    pl_runtime_release(parts.runtime);
    tiny_folder_remove(&folder);
    return 0;
}

static void check_cause(pl_status status, const pl_error *why, pl_status cause) {
    if (status != cause || (status != PL_ERR_CANCELLED && (why->status != status || !why->message[0])))
        COMPLAIN("at %ld: status %d, not %d: %s", nth, status, cause, why->message);
}

/* `cause` is the one failure allowed. Returns how many failed. */
static size_t check_outcomes(size_t count, pl_status cause) {
    size_t failures = 0;
    for (size_t i = 0; i < count; i++) {
        failures += got[i].status != PL_OK;
        if (got[i].status != PL_OK)
            check_cause(got[i].status, &got[i].error, cause);
        else if (strcmp(got[i].said, right[i].said) != 0)
            COMPLAIN("at %ld: request %zu said %s, not %s", nth, i, got[i].said, right[i].said);
    }
    return failures;
}

static void check_it_answers(pl_engine *engine) {
    workload_run(engine, 2, 0, got);
    check_outcomes(2, PL_OK);
}

/* `attempt` returns whether there was an Nth operation. */
static void sweep(bool (*attempt)(fault_kind kind), fault_kind kind, long at_least) {
    bool struck = true;
    complaints = 0;
    for (nth = 1; struck; nth++) {
        holdings before = inject_holdings();
        struck = attempt(kind);
        holdings after = inject_holdings();
        if (memcmp(&before, &after, sizeof after) != 0)
            COMPLAIN("at %ld: %ld blocks, %ld mappings and %ld descriptors leaked", nth, after.blocks - before.blocks,
                     after.mappings - before.mappings, after.descriptors - before.descriptors);
    }
    print_message("%ld places\n", nth - 2);
    assert_true(nth > at_least);
    assert_int_equal(complaints, 0);
}

static bool load(fault_kind kind) {
    pl_engine *engine;
    error = (pl_error){0};
    remove_cache();
    inject_arm(kind, nth);
    pl_status status = workload_open(folder.path, cache_dir, &engine, &error);
    bool struck = inject_disarm();
    if (status == PL_OK)
        check_it_answers(engine);
    else
        check_cause(status, &error, kind == FAULT_FILE ? PL_ERR_IO : PL_ERR_MEMORY);
    pl_engine_destroy(engine);
    return struck;
}

static size_t victim;

static bool serve(fault_kind kind) {
    pl_engine *engine = workload_start(&parts, NULL);
    inject_arm(kind, nth);
    workload_run(engine, WORKLOAD_REQUESTS, victim, got);
    bool struck = inject_disarm();
    size_t failures = check_outcomes(WORKLOAD_REQUESTS, kind == FAULT_STEP ? PL_ERR_CANCELLED : PL_ERR_MEMORY);
    if (kind == FAULT_STEP) assert_int_equal(failures, got[victim].status != PL_OK);
    check_it_answers(engine);
    pl_engine_destroy(engine);
    return struck;
}

/* One engine saves and the next restores. A file that fails is only a miss. */
static bool restart(fault_kind kind) {
    const size_t count = 1;
    remove_cache();
    inject_arm(kind, nth);
    for (int life = 0; life < 2; life++) {
        inject_pause(true);
        pl_engine *engine = workload_start(&parts, cache_dir);
        workload_run(engine, count, 0, got);
        check_outcomes(count, kind == FAULT_FILE ? PL_OK : PL_ERR_MEMORY);
        pl_engine_destroy(engine);
    }
    if (inject_disarm()) return true;
    assert_int_equal(got[0].stats.prefix_tier, PL_TIER_DISK);
    return false;
}

static size_t route;

static bool answer(fault_kind kind) {
    static outcome wanted, given;
    pl_engine *engine = workload_start(&parts, NULL);
    if (nth == 1) routes_answer(engine, route, &wanted);
    assert_ok(wanted.status, &wanted.error);
    inject_arm(kind, nth);
    routes_answer(engine, route, &given);
    bool struck = inject_disarm();
    if (given.status != PL_OK)
        check_cause(given.status, &given.error, PL_ERR_MEMORY);
    else if (strcmp(given.said, wanted.said) != 0)
        COMPLAIN("at %ld: route %zu said %s, not %s", nth, route, given.said, wanted.said);
    pl_engine_destroy(engine);
    return struck;
}

/* The template takes one system message, one call a message, and turns that alternate. The chat breaks every rule. */
static const char STRICT_TEMPLATE[] =
    "{{ tools }}{% for m in messages %}{% set before = loop.previtem.role if loop.previtem else 'system' %}"
    "{{ raise_exception('') if (m.role == 'system' and not loop.first) or m.role == before != 'system' or m.tool_calls "
    "| length > 1 }}"
    "{{ m.content }};{% for c in m.tool_calls %}[TOOL_CALLS]{{ c.function.name }}[ARGS]{{ c.function.arguments | "
    "tojson }}"
    "{% endfor %}{% endfor %}";
static const char AWKWARD_CHAT[] =
    "{\"continue_final_message\": true, \"tools\": [{\"function\": {\"name\": \"f\"}}], \"messages\": ["
    "{\"role\": \"system\", \"content\": \"a\"}, {\"role\": \"system\", \"content\": \"b\"},"
    "{\"role\": \"user\", \"content\": \"c\"}, {\"role\": \"user\", \"content\": \"d\"}, {\"role\": \"assistant\", "
    "\"tool_calls\": ["
    "{\"id\": \"1\", \"function\": {\"name\": \"f\", \"arguments\": \"{\"}},"
    "{\"id\": \"2\", \"function\": {\"name\": \"f\", \"arguments\": {\"k\": [true]}}}]},"
    "{\"role\": \"tool\", \"tool_call_id\": \"2\", \"content\": \"e\"}, {\"role\": \"tool\", \"tool_call_id\": \"1\", "
    "\"content\": \"g\"},"
    "{\"role\": \"assistant\", \"content\": \"h\"}]}";
static chat_template *strict;

static bool mend_and_render(fault_kind kind) {
    json_t *chat = json_loads(AWKWARD_CHAT, 0, NULL);
    chat_prompt wanted, given;
    assert_ok(chat_prompt_render(strict, chat, 0, &wanted, &error), &error);
    inject_arm(kind, nth);
    pl_status status = chat_prompt_render(strict, chat, 0, &given, &error);
    bool struck = inject_disarm();
    if (status != PL_OK)
        check_cause(status, &error, PL_ERR_MEMORY);
    else if (strcmp(given.text, wanted.text) != 0)
        COMPLAIN("at %ld: the prompt is %s, not %s", nth, given.text, wanted.text);
    chat_prompt_free(&wanted);
    chat_prompt_free(&given);
    json_decref(chat);
    return struck;
}

static void any_allocation_may_fail_in_a_mend(void **state) {
    (void)state;
    static const char *const formats[] = {"mistral", "lfm2", "gemma4"};
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++) {
        chat_template_options options = {.source = text_from(STRICT_TEMPLATE)};
        assert_ok(format_find(formats[i], &options.format, &error), &error);
        assert_ok(chat_template_create(&options, &strict, &error), &error);
        sweep(mend_and_render, FAULT_ALLOCATION, 100);
        chat_template_destroy(strict);
    }
}

static void the_workload_covers_what_it_claims(void **state) {
    (void)state;
    for (size_t i = 0; i < WORKLOAD_REQUESTS; i++) assert_ok(right[i].status, &right[i].error);
    assert_true(right[0].stats.batch_prefill || right[1].stats.batch_prefill);
    assert_true(right[0].stats.spec_accepted > 0);
    assert_int_equal(right[1].stats.finish, PL_FINISH_STOP);
    assert_non_null(strstr(right[2].said, "(f "));
    assert_true(right[3].stats.cached_tokens > 0);
}

static void any_allocation_may_fail_in_a_load(void **state) {
    (void)state;
    sweep(load, FAULT_ALLOCATION, 100);
}

static void any_file_operation_may_fail_in_a_load(void **state) {
    (void)state;
    sweep(load, FAULT_FILE, 20);
}

static void any_allocation_may_fail_in_a_request(void **state) {
    (void)state;
    sweep(serve, FAULT_ALLOCATION, 100);
}

static void any_allocation_may_fail_in_a_route(void **state) {
    (void)state;
    for (size_t i = 0; i < ROUTE_COUNT; i++) {
        route = i;
        sweep(answer, FAULT_ALLOCATION, 20);
    }
}

static void any_allocation_may_fail_in_the_disk_tier(void **state) {
    (void)state;
    sweep(restart, FAULT_ALLOCATION, 20);
}

static void any_file_operation_may_fail_in_the_disk_tier(void **state) {
    (void)state;
    sweep(restart, FAULT_FILE, 20);
}

static void any_request_may_be_cancelled_in_any_pass(void **state) {
    (void)state;
    for (size_t i = 0; i < WORKLOAD_REQUESTS; i++) {
        victim = i;
        sweep(serve, FAULT_STEP, 10);
    }
}

/* An argument names the tests to run, with * for any text. A second one names tests to leave out. */
int main(int argc, char **argv) {
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    if (argc > 2) cmocka_set_skip_filter(argv[2]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_workload_covers_what_it_claims),
        cmocka_unit_test(any_allocation_may_fail_in_a_load),
        cmocka_unit_test(any_file_operation_may_fail_in_a_load),
        cmocka_unit_test(any_allocation_may_fail_in_a_request),
        cmocka_unit_test(any_allocation_may_fail_in_a_route),
        cmocka_unit_test(any_allocation_may_fail_in_a_mend),
        cmocka_unit_test(any_allocation_may_fail_in_the_disk_tier),
        cmocka_unit_test(any_file_operation_may_fail_in_the_disk_tier),
        cmocka_unit_test(any_request_may_be_cancelled_in_any_pass),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
