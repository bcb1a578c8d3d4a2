/* The policy for threads and memory, on machines that are described to hwloc as XML. */
#include "support/test.h"

#include <linux/mempolicy.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/mem.h"
#include "base/os.h"
#include "base/os_cores.h"
#include "base/pool.h"

/* Cores of one kind, which take the next CPU numbers. */
typedef struct {
    unsigned cores, threads_per_core, megahertz, capacity;
    bool lacks_l3;
} cluster;

static char xml_path[] = "/tmp/paceline-topology-XXXXXX";

static void write_start(FILE *out, const char *type, unsigned index, unsigned first, unsigned count, const char *more) {
    unsigned mask = (unsigned)((1ULL << count) - 1) << first;
    fprintf(out,
            "<object type=\"%s\" os_index=\"%u\" cpuset=\"0x%x\" complete_cpuset=\"0x%x\" nodeset=\"0x1\" "
            "complete_nodeset=\"0x1\"%s>\n",
            type, index, mask, mask, more);
}

static void write_cluster(FILE *out, const cluster *c, unsigned first) {
    unsigned count = c->cores * c->threads_per_core;
    if (!c->lacks_l3) write_start(out, "L3Cache", first, first, count, " depth=\"3\" cache_type=\"0\"");
    for (unsigned core = first; core < first + count; core += c->threads_per_core) {
        write_start(out, "Core", core, core, c->threads_per_core, "");
        for (unsigned cpu = core; cpu < core + c->threads_per_core; cpu++) write_start(out, "PU", cpu, cpu, 1, "/");
        fputs("</object>\n", out);
    }
    if (!c->lacks_l3) fputs("</object>\n", out);
}

/* Has hwloc see a machine of one node and at most 32 CPUs. The list ends with a cluster of no cores. */
static void pretend(const cluster *clusters) {
    FILE *out = fopen(xml_path, "w");
    assert_non_null(out);
    unsigned total = 0, first = 0;
    for (const cluster *c = clusters; c->cores; c++) total += c->cores * c->threads_per_core;
    fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<topology version=\"2.0\">\n", out);
    write_start(out, "Machine", 0, 0, total, "");
    write_start(out, "NUMANode", 0, 0, total, "/");
    for (const cluster *c = clusters; c->cores; first += c->cores * c->threads_per_core, c++)
        write_cluster(out, c, first);
    fputs("</object>\n", out);
    first = 0;
    for (const cluster *c = clusters; c->cores; first += c->cores * c->threads_per_core, c++)
        fprintf(out,
                "<cpukind cpuset=\"0x%x\">\n<info name=\"FrequencyMaxMHz\" value=\"%u\"/>\n"
                "<info name=\"LinuxCapacity\" value=\"%u\"/>\n</cpukind>\n",
                ((1U << c->cores * c->threads_per_core) - 1) << first, c->megahertz, c->capacity);
    fputs("</topology>\n", out);
    fclose(out);
    setenv("HWLOC_XMLFILE", xml_path, 1);
}

#define PRETEND(...) pretend((const cluster[]){__VA_ARGS__, {0}})
#define KIND(count, threads, ...)                                                                                      \
    { .cores = (count), .threads_per_core = (threads), __VA_ARGS__ }

static void assert_described(const placement *p, uint32_t threads, const char *words) {
    char text[PLACEMENT_TEXT_SIZE];
    placement_describe(p, text);
    assert_string_equal(text, words);
    assert_int_equal(p->threads, threads);
}

/* Returns the first 64 CPUs that the threads may use. The machine that runs the test lends no quota. */
static unsigned long assert_placed(uint32_t wish, uint32_t threads, const char *words) {
    placement p = os_choose_placement("/nonexistent", wish);
    assert_described(&p, threads, words);
    return p.cpus.words[0];
}

static void cores_that_are_somewhat_slower_are_used(void **state) {
    (void)state;
    PRETEND(KIND(8, 2, .megahertz = 5100, .capacity = 1024), KIND(8, 1, .megahertz = 3900, .capacity = 1024));
    assert_placed(0, 16, ""); /* Alder Lake */
    PRETEND(KIND(4, 2, .megahertz = 5100, .capacity = 1024), KIND(8, 2, .megahertz = 3300, .capacity = 1024));
    assert_placed(0, 12, ""); /* Zen 5 with Zen 5c */
}

static void low_power_cores_are_told_by_their_cache(void **state) {
    (void)state;
    PRETEND(KIND(6, 2, .megahertz = 4800), KIND(8, 1, .megahertz = 3800),
            KIND(2, 1, .megahertz = 2500, .lacks_l3 = true));
    assert_int_equal(assert_placed(0, 14, "2 slow cores left out"), 0xfffff); /* Meteor Lake */
    PRETEND(KIND(4, 1, .megahertz = 4800), KIND(4, 1, .megahertz = 3700, .lacks_l3 = true));
    assert_int_equal(assert_placed(0, 4, "4 slow cores left out"), 0x0f); /* Lunar Lake */
}

static void little_cores_are_told_by_their_capacity_or_else_their_clock(void **state) {
    (void)state;
    PRETEND(KIND(2, 1, .megahertz = 2064, .capacity = 460, .lacks_l3 = true),
            KIND(8, 1, .megahertz = 3228, .capacity = 1024, .lacks_l3 = true));
    assert_int_equal(assert_placed(0, 8, "2 slow cores left out"), 0x3fc); /* like Apple's */
    PRETEND(KIND(4, 1, .megahertz = 1800, .capacity = 400), KIND(3, 1, .megahertz = 2400, .capacity = 870),
            KIND(1, 1, .megahertz = 2840, .capacity = 1024));
    assert_int_equal(assert_placed(0, 4, "4 slow cores left out"), 0xf0); /* big.LITTLE with a prime core */
    assert_placed(2, 2, "4 slow cores left out");
    assert_placed(5, 5, "");
    PRETEND(KIND(1, 1, .megahertz = 1400, .capacity = 1024), KIND(2, 1, .megahertz = 2800, .capacity = 1024));
    assert_int_equal(assert_placed(0, 2, "1 slow core left out"), 0x6);
}

static void memory_is_interleaved_for_more_threads_than_a_node_has_cores(void **state) {
    (void)state;
    cpu_facts cpus[16]; /* nodes 0 and 2, each with four cores of two hardware threads */
    for (uint32_t i = 0; i < COUNT_OF(cpus); i++) cpus[i] = (cpu_facts){.id = i, .core = i / 2, .node = i / 8 * 2};
    placement p = placement_choose(cpus, 16, &(placement_wishes){0, UINT64_MAX, true});
    assert_described(&p, 8, "memory interleaved over 2 nodes");
    assert_int_equal(p.nodes.words[0], 0x5);
    p = placement_choose(cpus, 16, &(placement_wishes){0, 4, true});
    assert_described(&p, 4, "");
    p = placement_choose(cpus, 16, &(placement_wishes){0, UINT64_MAX, false});
    assert_described(&p, 8, "");
    p = placement_choose(cpus, 8, &(placement_wishes){8, UINT64_MAX, true}); /* the affinity allows one node */
    assert_described(&p, 8, "");
}

static int policy_of(void *address) {
    int policy = -1;
    assert_int_equal(syscall(SYS_get_mempolicy, &policy, NULL, 0L, address, (long)(address ? MPOL_F_ADDR : 0)), 0);
    return policy;
}

/* The kernel drops the nodes that this machine lacks, and interleaves over the rest. */
static void two_sockets_interleave_unless_the_process_has_a_policy(void **state) {
    (void)state;
    if (!os_may_interleave()) skip();
    setenv("HWLOC_SYNTHETIC", "numa:2 core:4 pu:2", 1);
    placement where = os_choose_placement("/nonexistent", 0);
    assert_described(&where, 8, "memory interleaved over 2 nodes");
    pl_error error;
    pool *p;
    assert_ok(pool_create(1, &p, &error), &error);
    void *plain = pool_map(p, 1);
    pool_place(p, &where);
    void *spread = pool_map(p, 1);
    assert_true(policy_of(plain) == MPOL_DEFAULT && policy_of(spread) == MPOL_INTERLEAVE);
    assert_int_equal(policy_of(NULL), MPOL_DEFAULT);
    mem_unmap(plain, 1);
    mem_unmap(spread, 1);
    pool_destroy(p);

    assert_int_equal(syscall(SYS_set_mempolicy, (long)MPOL_PREFERRED, where.nodes.words, 64L), 0);
    assert_placed(0, 8, "");
    syscall(SYS_set_mempolicy, (long)MPOL_DEFAULT, NULL, 0L);
}

static int forget_machine(void **state) {
    (void)state;
    unsetenv("HWLOC_XMLFILE");
    return unsetenv("HWLOC_SYNTHETIC");
}

#define ON_ITS_OWN_MACHINE(test) cmocka_unit_test_teardown(test, forget_machine)

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_ITS_OWN_MACHINE(cores_that_are_somewhat_slower_are_used),
        ON_ITS_OWN_MACHINE(low_power_cores_are_told_by_their_cache),
        ON_ITS_OWN_MACHINE(little_cores_are_told_by_their_capacity_or_else_their_clock),
        ON_ITS_OWN_MACHINE(memory_is_interleaved_for_more_threads_than_a_node_has_cores),
        ON_ITS_OWN_MACHINE(two_sockets_interleave_unless_the_process_has_a_policy),
    };
    os_quiet_hwloc();
    close(mkstemp(xml_path));
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    unlink(xml_path);
    return failed;
}
