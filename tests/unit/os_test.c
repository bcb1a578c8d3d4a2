/* base/os on the real system, and against a stand-in for it: a folder for /proc and /sys with 8 GiB available, and a
 * synthetic hwloc topology of four cores with two hyperthreads each. */
#include "support/test.h"

#include <ftw.h>
#include <limits.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os.h"

#define GIB ((uint64_t)1 << 30)

static char root[64];

static void put(const char *name, const char *text) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    FILE *out = fopen(path, "w");
    assert_non_null(out);
    fputs(text, out);
    fclose(out);
}

static int make_machine(void **state) {
    (void)state;
    snprintf(root, sizeof root, "/tmp/paceline-host-XXXXXX");
    if (!mkdtemp(root)) return -1;
    put("proc/meminfo", "MemTotal:       16777216 kB\nMemFree:         1048576 kB\nMemAvailable:    8388608 kB\n");
    setenv("HWLOC_SYNTHETIC", "core:4 pu:2", 1);
    return 0;
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *place) {
    (void)info, (void)type, (void)place;
    return remove(path);
}

static int remove_machine(void **state) {
    (void)state;
    unsetenv("HWLOC_SYNTHETIC");
    unsetenv("HWLOC_THISSYSTEM");
    return nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void hyperthreads_count_once_within_the_affinity(void **state) {
    (void)state;
    assert_int_equal(os_default_threads(root), 4);

    /* Apply this thread's real affinity to synthetic machines on which every CPU is a core, or all share one. */
    cpu_set_t allowed;
    assert_int_equal(sched_getaffinity(0, sizeof allowed, &allowed), 0);
    setenv("HWLOC_THISSYSTEM", "1", 1);
    setenv("HWLOC_SYNTHETIC", "core:1024 pu:1", 1);
    assert_int_equal(os_default_threads(root), CPU_COUNT(&allowed));
    setenv("HWLOC_SYNTHETIC", "core:1 pu:1024", 1);
    assert_int_equal(os_default_threads(root), 1);
}

static void cgroup_v2_limits_apply_from_any_level(void **state) {
    (void)state;
    put("proc/self/cgroup", "0::/pod/box\n");
    put("proc/self/mountinfo", "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
                               "30 22 0:26 / /sys/fs/cgroup rw shared:9 - cgroup2 cgroup2 rw,nsdelegate\n");
    put("sys/fs/cgroup/pod/box/cpu.max", "max 100000\n");
    put("sys/fs/cgroup/pod/box/memory.max", "max\n");
    assert_int_equal(os_default_threads(root), 4);
    assert_int_equal(os_free_memory(root), 8 * GIB);

    put("sys/fs/cgroup/pod/cpu.max", "300000 100000\n");
    assert_int_equal(os_default_threads(root), 3);
    put("sys/fs/cgroup/pod/box/cpu.max", "150000 100000\n");
    assert_int_equal(os_default_threads(root), 1);
    put("sys/fs/cgroup/pod/box/cpu.max", "20000 100000\n");
    assert_int_equal(os_default_threads(root), 1);

    put("sys/fs/cgroup/pod/memory.max", "4294967296\n");
    put("sys/fs/cgroup/pod/memory.current", "5000000000\n");
    assert_int_equal(os_free_memory(root), 0);
    put("sys/fs/cgroup/pod/memory.current", "4294967296\n");
    put("sys/fs/cgroup/pod/memory.stat", "anon 1\nfile 4000000000\ninactive_file 2147483648\nactive_file 1073741824\n");
    assert_int_equal(os_free_memory(root), 3 * GIB);
}

/* As Docker mounts them: each hierarchy starts at the container's own group. */
static void cgroup_v1_limits_apply(void **state) {
    (void)state;
    put("proc/self/cgroup", "5:cpuset:/other\n4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n0::/\n");
    put("proc/self/mountinfo", "31 30 0:27 /other /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset\n"
                               "32 30 0:28 /docker/abc /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n"
                               "33 30 0:29 /docker/abc /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n");
    put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
    put("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
    put("sys/fs/cgroup/memory/memory.usage_in_bytes", "2147483648\n");
    put("sys/fs/cgroup/memory/memory.stat", "inactive_file 5\ntotal_inactive_file 1073741824\ntotal_active_file 0\n");
    assert_int_equal(os_default_threads(root), 4);
    assert_int_equal(os_free_memory(root), 8 * GIB);
    put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "250000\n");
    put("sys/fs/cgroup/memory/memory.limit_in_bytes", "3221225472\n");
    assert_int_equal(os_default_threads(root), 2);
    assert_int_equal(os_free_memory(root), 2 * GIB);
}

static void the_processor_is_named(void **state) {
    (void)state;
    char name[32];
    os_cpu_name(root, name, sizeof name);
    assert_string_equal(name, "unknown CPU");
    put("proc/cpuinfo", "processor\t: 0\nmodel\t\t: 85\nmodel name\t: Example CPU @ 2.50GHz\nstepping\t: 7\n");
    os_cpu_name(root, name, sizeof name);
    assert_string_equal(name, "Example CPU @ 2.50GHz");
}

static void a_system_that_says_nothing_gets_safe_answers(void **state) {
    (void)state;
    assert_int_equal(os_cpu_quota("/nonexistent"), UINT64_MAX);
    assert_int_equal(os_free_memory("/nonexistent"), UINT64_MAX);
}

static void the_real_affinity_is_honoured(void **state) {
    (void)state;
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    assert_int_equal(os_default_threads(NULL), 1);
    assert_in_range(os_free_memory(NULL), 1, UINT64_MAX - 1);
}

static bool is_readable(int fd) {
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0) == 1;
}

static void an_event_is_readable_from_any_signals_until_one_clear(void **state) {
    (void)state;
    int event = os_event_open();
    os_event_clear(event); /* must not block */
    assert_false(is_readable(event));
    os_event_signal(event);
    os_event_signal(event);
    assert_true(is_readable(event));
    os_event_clear(event);
    assert_false(is_readable(event));
    close(event);
}

#define on_fake_machine(test) cmocka_unit_test_setup_teardown(test, make_machine, remove_machine)

int main(void) {
    const struct CMUnitTest tests[] = {
        on_fake_machine(hyperthreads_count_once_within_the_affinity),
        on_fake_machine(cgroup_v2_limits_apply_from_any_level),
        on_fake_machine(cgroup_v1_limits_apply),
        on_fake_machine(the_processor_is_named),
        cmocka_unit_test(a_system_that_says_nothing_gets_safe_answers),
        cmocka_unit_test(the_real_affinity_is_honoured),
        cmocka_unit_test(an_event_is_readable_from_any_signals_until_one_clear),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
