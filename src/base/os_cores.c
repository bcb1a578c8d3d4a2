/* Counts the processor's cores with hwloc, to choose the default number of threads. */
#include "base/os.h"

#include <hwloc.h>
#include <stdlib.h>

#include "base/mem.h"

void os_quiet_hwloc(void) {
    setenv("HWLOC_PLUGINS_PATH", "", 0);
    setenv("HWLOC_HIDE_ERRORS", "2", 0);
}

/* Loads only the cores, which takes a few small files for each. hwloc's x86 component is left out because it would move
 * the calling thread to every processor in turn. */
static bool load_cores(hwloc_topology_t topology) {
    hwloc_topology_set_all_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
    hwloc_topology_set_type_filter(topology, HWLOC_OBJ_CORE, HWLOC_TYPE_FILTER_KEEP_ALL);
    hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
    hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
    return hwloc_topology_load(topology) == 0;
}

/* Counts the cores with at least one hardware thread in `allowed`. Where the system does not say which hardware threads
 * share a core, each counts as one. */
static uint32_t count_cores(hwloc_topology_t topology, hwloc_const_cpuset_t allowed) {
    int depth = hwloc_get_type_or_below_depth(topology, HWLOC_OBJ_CORE);
    uint32_t count = 0;
    for (hwloc_obj_t core = NULL; (core = hwloc_get_next_obj_covering_cpuset_by_depth(topology, allowed, depth, core));)
        count++;
    return count;
}

static uint32_t allowed_cores(void) {
    hwloc_topology_t topology;
    if (hwloc_topology_init(&topology) != 0) return os_logical_cpus();
    hwloc_cpuset_t allowed = hwloc_bitmap_alloc();
    bool known = allowed && load_cores(topology) && hwloc_get_cpubind(topology, allowed, HWLOC_CPUBIND_THREAD) == 0;
    uint32_t count = known ? count_cores(topology, allowed) : os_logical_cpus();
    hwloc_bitmap_free(allowed);
    hwloc_topology_destroy(topology);
    return count;
}

uint32_t os_default_threads(const char *root) {
    uint64_t cores = allowed_cores(), quota = os_cpu_quota(root), least = MIN(cores, quota);
    return least ? (uint32_t)least : 1;
}
