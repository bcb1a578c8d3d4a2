/* Fails each step of reading experts from their file in turn. The logits must be right or the pass must fail, and the
 * next pass must be right. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "inject.h"
#include "loader/source.h"
#include "shapes.h"
#include "support/model_rig.h"
#include "support/test.h"

enum { TOKENS = 6, VOCAB = 1000 };

static const pl_token tokens[TOKENS] = {5, 900, 17, 333, 5, 64};
static float wanted[TOKENS * VOCAB], got[TOKENS * VOCAB];
static char path[] = "/tmp/paceline-streaming-XXXXXX";
static model_source *source;
static pl_error error;

/* ---- The disk ---- */

typedef enum { DISK_WORKS, NO_QUEUE, START_FAILS, READ_FAILS, READ_IS_SHORT, QUEUE_FAILS } disk_fault;

static disk_fault fault;
static long countdown, direct_reads;

static bool strikes(disk_fault kind) {
    return fault == kind && --countdown == 0;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
bool __real_os_read_queue_open(os_read_queue *queue, uint32_t capacity);
bool __wrap_os_read_queue_open(os_read_queue *queue, uint32_t capacity);
bool __real_os_read_start(os_read_queue *queue, os_read *read);
bool __wrap_os_read_start(os_read_queue *queue, os_read *read);
os_read *__real_os_read_next(os_read_queue *queue, bool waits);
os_read *__wrap_os_read_next(os_read_queue *queue, bool waits);

bool __wrap_os_read_queue_open(os_read_queue *queue, uint32_t capacity) {
    return fault != NO_QUEUE && __real_os_read_queue_open(queue, capacity);
}

bool __wrap_os_read_start(os_read_queue *queue, os_read *read) {
    return !strikes(START_FAILS) && __real_os_read_start(queue, read);
}

os_read *__wrap_os_read_next(os_read_queue *queue, bool waits) {
    if (fault == QUEUE_FAILS && (!waits || strikes(QUEUE_FAILS))) return NULL;
    os_read *read = __real_os_read_next(queue, waits);
    direct_reads += read && read->result > 0;
    if (read && (strikes(READ_FAILS) || strikes(READ_IS_SHORT))) {
        memset(read->out, 0x55, read->bytes);
        read->result = fault == READ_FAILS ? -5 : (int64_t)read->bytes - OS_DIRECT_ALIGNMENT;
    }
    return read;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* ---- The model ---- */

static pl_status open_rig(expert_budget experts, model_rig *rig) {
    rig_options options = {.threads = 1, .max_rows = TOKENS, .page_count = 1, .experts = experts};
    assert_ok(kernels_select(NULL, &options.kernels, &error), &error);
    return rig_open(source_config(source), source_tensors(source), &options, rig, &error);
}

static pl_status open_streaming(model_rig *rig) {
    return open_rig((expert_budget){0.3, 3}, rig);
}

static pl_status run(model_rig *rig) {
    TRY(rig_logits(rig, tokens, TOKENS, 2, got, &error));
    assert_memory_equal(got, wanted, sizeof wanted);
    return PL_OK;
}

static void make_model(const char *type) {
    source_close(source);
    assert_ok(shape_write(&(shape_options){"tiny-qwen3-moe", type, .seed = 1}, path, &error), &error);
    assert_ok(source_open(path, NULL, &source, &error), &error);
    model_rig rig;
    assert_ok(open_rig((expert_budget){0}, &rig), &error);
    assert_ok(rig_logits(&rig, tokens, TOKENS, TOKENS, wanted, &error), &error);
    rig_close(&rig);
}

static int set_up(void **state) {
    (void)state;
    inject_install();
    close(mkstemp(path));
    make_model("q4_k_m");
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    source_close(source);
    return unlink(path);
}

/* ---- Tests ---- */

static void a_direct_read_that_fails_is_repeated_through_the_page_cache(void **state) {
    (void)state;
    model_rig rig;
    assert_ok(open_streaming(&rig), &error);
    assert_ok(run(&rig), &error);
    bool is_direct = direct_reads > 0; /* not every file system or sandbox allows it */
    if (is_direct) assert_int_equal(direct_reads, STACK_KINDS * rig.expert_misses);
    for (fault = START_FAILS; is_direct && fault <= QUEUE_FAILS; fault++) {
        for (long nth = fault == QUEUE_FAILS ? 12 : 1; nth <= 12; nth++) {
            countdown = nth;
            assert_ok(run(&rig), &error);
            assert_true(countdown <= 0);
        }
    }
    fault = DISK_WORKS;
    rig_close(&rig);
    if (!is_direct) skip();
}

static void a_read_error_fails_the_pass_and_spoils_nothing(void **state) {
    (void)state;
    fault = NO_QUEUE;
    long nth = 1;
    for (bool struck = true; struck; nth++) {
        model_rig rig;
        assert_ok(open_streaming(&rig), &error);
        inject_arm(FAULT_FILE, nth);
        pl_status status = run(&rig);
        struck = inject_disarm();
        if (struck) assert_fails(status, &error, PL_ERR_IO, "the model's experts cannot be read: cannot read /tmp/");
        assert_ok(run(&rig), &error);
        rig_close(&rig);
    }
    fault = DISK_WORKS;
    assert_true(nth > 20);
}

static void any_allocation_may_fail(void **state) {
    (void)state;
    fault = NO_QUEUE; /* closing one takes the kernel a while */
    long nth = 1;
    for (bool struck = true; struck; nth++) {
        holdings before = inject_holdings();
        model_rig rig;
        inject_arm(FAULT_ALLOCATION, nth);
        pl_status status = open_streaming(&rig);
        if (status == PL_OK) status = run(&rig);
        struck = inject_disarm();
        if (status != PL_OK) assert_int_equal(status, PL_ERR_MEMORY);
        rig_close(&rig);
        holdings after = inject_holdings();
        assert_memory_equal(&before, &after, sizeof after);
    }
    fault = DISK_WORKS;
    assert_true(nth > 20);
}

static void every_mix_of_types_keeps_its_bits(void **state) {
    (void)state;
    for (size_t i = 0; shape_type_name(i); i++) {
        make_model(shape_type_name(i));
        model_rig rig;
        assert_ok(open_streaming(&rig), &error);
        assert_ok(run(&rig), &error);
        assert_true(rig.expert_hits && rig.expert_misses);
        rig_close(&rig);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_direct_read_that_fails_is_repeated_through_the_page_cache),
        cmocka_unit_test(a_read_error_fails_the_pass_and_spoils_nothing),
        cmocka_unit_test(any_allocation_may_fail),
        cmocka_unit_test(every_mix_of_types_keeps_its_bits),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
