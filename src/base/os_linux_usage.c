/* The functions of os.h that read Linux's /proc and cgroup files: the limits on CPU and memory, and what is in use. */
#include "base/os.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/limit.h"
#include "base/mem.h"

#define UNLIMITED UINT64_MAX

enum { MAX_FILE_BYTES = 16 << 20 };

/* Replaces `text` with the file folder/name; it is left empty when that cannot be read. */
static const char *read_text(buf *text, const char *folder, const char *name) {
    char path[PATH_MAX];
    buf_truncate(text, 0);
    if (file_join(folder ? folder : "", name, path, NULL) != PL_OK ||
        file_read_all(path, MAX_FILE_BYTES, text, NULL) != PL_OK)
        buf_truncate(text, 0);
    return buf_text(text);
}

static const char *next_line(const char *line) {
    line += strcspn(line, "\n");
    return line + (*line == '\n');
}

/* Returns what follows "key:" or "key " at the start of a line, or "" if no line starts that way. */
static const char *field(const char *text, const char *key) {
    size_t length = strlen(key);
    for (const char *line = text; *line; line = next_line(line))
        if (strncmp(line, key, length) == 0 && strspn(line + length, " \t:"))
            return line + length + strspn(line + length, " \t:");
    return "";
}

/* Parses a number. Any other text gives `otherwise`, including the "max" and "-1" with which cgroups say that there
 * is no limit. */
static uint64_t number(const char *text, uint64_t otherwise) {
    return *text >= '0' && *text <= '9' ? strtoull(text, NULL, 10) : otherwise;
}

static bool list_has(const char *list, const char *word) {
    size_t length = strlen(word);
    for (const char *at = list; (at = strstr(at, word)); at += length)
        if ((at == list || at[-1] == ',') && (at[length] == ',' || !at[length])) return true;
    return false;
}

/* Finds the process's cgroup under a v1 controller, or in the v2 hierarchy when `controller` is NULL. */
static bool find_group(const char *groups, const char *controller, char group[1024]) {
    for (const char *line = groups; *line; line = next_line(line)) {
        char controllers[256];
        if (controller ? sscanf(line, "%*[0-9]:%255[^:\n]:%1023[^\n]", controllers, group) == 2 &&
                             list_has(controllers, controller)
                       : sscanf(line, "0::%1023[^\n]", group) == 1)
            return true;
    }
    return false;
}

/* Finds where that hierarchy is mounted (`point`), and the cgroup at the top of the mount (`top`). */
static bool find_mount(const char *mounts, const char *controller, char top[1024], char point[1024]) {
    for (const char *line = mounts; *line; line = next_line(line)) {
        char type[32], options[256];
        const char *tail = strstr(line, " - ");
        if (!tail || sscanf(line, "%*s %*s %*s %1023s %1023s", top, point) != 2 ||
            sscanf(tail, " - %31s %*s %255s", type, options) != 2)
            continue;
        if (controller ? strcmp(type, "cgroup") == 0 && list_has(options, controller) : strcmp(type, "cgroup2") == 0)
            return true;
    }
    return false;
}

typedef uint64_t (*group_measure)(buf *text, const char *folder);

/* The least of `measure` over the process's group and those above it, since any of them can hold the limit. */
static uint64_t least_over_groups(buf *text, const char *root, const char *controller, group_measure measure) {
    char group[1024], top[1024], point[1024], folder[PATH_MAX];
    if (!find_group(read_text(text, root, "proc/self/cgroup"), controller, group) ||
        !find_mount(read_text(text, root, "proc/self/mountinfo"), controller, top, point))
        return UNLIMITED;
    size_t top_length = strcmp(top, "/") == 0 ? 0 : strlen(top);
    const char *below = strncmp(group, top, top_length) == 0 ? group + top_length : "";
    int length = snprintf(folder, sizeof folder, "%s%s%s", root ? root : "", point, below);
    if (length >= (int)sizeof folder) return UNLIMITED;
    char *mount_end = folder + length - strlen(below);
    for (uint64_t least = UNLIMITED;;) {
        uint64_t value = measure(text, folder);
        least = MIN(least, value);
        char *slash = strrchr(mount_end, '/');
        if (!slash) return least;
        *slash = '\0';
    }
}

static uint64_t whole_cpus(uint64_t quota, uint64_t period) {
    return quota == UNLIMITED || !period ? UNLIMITED : quota / period;
}

static uint64_t cpus_v1(buf *text, const char *folder) {
    uint64_t quota = number(read_text(text, folder, "cpu.cfs_quota_us"), UNLIMITED);
    return whole_cpus(quota, number(read_text(text, folder, "cpu.cfs_period_us"), 0));
}

static uint64_t cpus_v2(buf *text, const char *folder) {
    const char *limit = read_text(text, folder, "cpu.max"), *space = strchr(limit, ' ');
    return whole_cpus(number(limit, UNLIMITED), space ? number(space + 1, 0) : 0);
}

static uint64_t memory_left(buf *text, const char *folder, const char *limit_file, const char *usage_file,
                            const char *active_key, const char *inactive_key) {
    uint64_t limit = number(read_text(text, folder, limit_file), UNLIMITED);
    if (limit == UNLIMITED) return UNLIMITED;
    uint64_t used = number(read_text(text, folder, usage_file), 0);
    const char *stat = read_text(text, folder, "memory.stat");
    uint64_t page_cache = number(field(stat, active_key), 0) + number(field(stat, inactive_key), 0);
    used -= MIN(used, page_cache);
    return limit - MIN(limit, used);
}

static uint64_t memory_v1(buf *text, const char *folder) {
    return memory_left(text, folder, "memory.limit_in_bytes", "memory.usage_in_bytes", "total_active_file",
                       "total_inactive_file");
}

static uint64_t memory_v2(buf *text, const char *folder) {
    return memory_left(text, folder, "memory.max", "memory.current", "active_file", "inactive_file");
}

uint64_t os_cpu_quota(const char *root) {
    buf text = {0};
    uint64_t v1 = least_over_groups(&text, root, "cpu", cpus_v1), v2 = least_over_groups(&text, root, NULL, cpus_v2);
    buf_free(&text);
    return MIN(v1, v2);
}

uint64_t os_free_memory(const char *root) {
    buf text = {0};
    uint64_t kib = number(field(read_text(&text, root, "proc/meminfo"), "MemAvailable"), UNLIMITED);
    uint64_t system = kib == UNLIMITED ? UNLIMITED : kib * 1024;
    uint64_t v1 = least_over_groups(&text, root, "memory", memory_v1);
    uint64_t v2 = least_over_groups(&text, root, NULL, memory_v2);
    const char *status = read_text(&text, root, "proc/self/status");
    uint64_t own =
        limit_memory_left(number(field(status, "VmSize"), 0) * 1024, number(field(status, "VmData"), 0) * 1024);
    buf_free(&text);
    uint64_t group = MIN(v1, v2), allowed = MIN(group, own);
    return MIN(system, allowed);
}

void os_cpu_name(const char *root, char *out, size_t size) {
    buf text = {0};
    const char *name = field(read_text(&text, root, "proc/cpuinfo"), "model name");
    if (!strcspn(name, "\n")) name = "unknown CPU";
    snprintf(out, size, "%.*s", (int)strcspn(name, "\n"), name);
    buf_free(&text);
}

uint64_t os_group_peak_memory(pid_t group) {
    DIR *all = opendir("/proc");
    if (!all) return 0;
    buf text = {0};
    uint64_t kib = 0;
    for (struct dirent *entry; (entry = readdir(all));) {
        pid_t pid = (pid_t)number(entry->d_name, 0);
        if (pid <= 0 || getpgid(pid) != group) continue;
        char name[32];
        snprintf(name, sizeof name, "%d/status", (int)pid);
        kib += number(field(read_text(&text, "/proc", name), "VmHWM"), 0);
    }
    buf_free(&text);
    closedir(all);
    return kib * 1024;
}
