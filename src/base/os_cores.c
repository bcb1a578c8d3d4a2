/* Reads the processor's cores, their kinds and their memory nodes with hwloc, for the policy in placement.c. */
#include "base/os_cores.h"

#include <hwloc.h>
#include <stdlib.h>
#include <string.h>

#include "base/mem.h"
#include "base/os.h"

void os_quiet_hwloc(void) {
    setenv("HWLOC_PLUGINS_PATH", "", 0);
    setenv("HWLOC_HIDE_ERRORS", "2", 0);
}

/* Loads the cores and the nodes, which takes a few small files for each, and no devices. hwloc's x86 component is left
 * out because it would move the calling thread to every processor in turn. NULL on failure. */
static hwloc_topology_t load_topology(bool with_l3) {
    hwloc_topology_t topology;
    if (hwloc_topology_init(&topology) != 0) return NULL;
    hwloc_topology_set_all_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
    hwloc_topology_set_type_filter(topology, HWLOC_OBJ_CORE, HWLOC_TYPE_FILTER_KEEP_ALL);
    /* A node's cores are known only if there is an object of just those cores to attach it to. */
    hwloc_topology_set_type_filter(topology, HWLOC_OBJ_GROUP, HWLOC_TYPE_FILTER_KEEP_STRUCTURE);
    if (with_l3) hwloc_topology_set_type_filter(topology, HWLOC_OBJ_L3CACHE, HWLOC_TYPE_FILTER_KEEP_ALL);
    hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
    hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
    if (hwloc_topology_load(topology) == 0) return topology;
    hwloc_topology_destroy(topology);
    return NULL;
}

/* Caches take several times as many files, and matter only where the cores differ. */
static hwloc_topology_t load_what_matters(void) {
    hwloc_topology_t topology = load_topology(false);
    if (!topology || hwloc_cpukinds_get_nr(topology, 0) < 2) return topology;
    hwloc_topology_destroy(topology);
    return load_topology(true);
}

/* A number that hwloc has for a kind of core, or 0. */
static uint32_t read_kind(hwloc_topology_t topology, int kind, const char *name) {
    unsigned count;
    struct hwloc_info_s *infos;
    if (kind < 0 || hwloc_cpukinds_get_info(topology, (unsigned)kind, NULL, NULL, &count, &infos, 0) != 0) return 0;
    for (unsigned i = 0; i < count; i++)
        if (strcmp(infos[i].name, name) == 0) return (uint32_t)strtoul(infos[i].value, NULL, 10);
    return 0;
}

/* The kernel's capacities allow for what a core does in a cycle, but on most x86 machines they are all the same. */
static const char *choose_measure_of_speed(hwloc_topology_t topology) {
    static const char capacity[] = "LinuxCapacity";
    for (int kind = 1; kind < hwloc_cpukinds_get_nr(topology, 0); kind++)
        if (read_kind(topology, kind, capacity) != read_kind(topology, 0, capacity)) return capacity;
    return "FrequencyMaxMHz";
}

/* Where the system does not say which hardware threads share a core, each counts as one. A core that is near several
 * nodes gets the first, since ordinary memory is numbered before other kinds. */
static size_t list_cpus(hwloc_topology_t topology, hwloc_const_cpuset_t allowed, cpu_facts *out) {
    const char *speed = choose_measure_of_speed(topology);
    size_t count = 0;
    for (hwloc_obj_t cpu = NULL; (cpu = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_PU, cpu));) {
        if (cpu->os_index >= ID_SET_SIZE || !hwloc_bitmap_isset(allowed, cpu->os_index)) continue;
        hwloc_obj_t core = hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_CORE, cpu);
        int node = hwloc_bitmap_first(cpu->nodeset);
        out[count++] = (cpu_facts){
            .id = cpu->os_index,
            .core = (uint32_t)hwloc_bitmap_first(core ? core->cpuset : cpu->cpuset),
            .node = node > 0 && node < ID_SET_SIZE ? (uint32_t)node : 0,
            .speed = read_kind(topology, hwloc_cpukinds_get_by_cpuset(topology, cpu->cpuset, 0), speed),
            .has_l3 = hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_L3CACHE, cpu) != NULL,
        };
    }
    return count;
}

/* Returns how many hardware threads the calling thread may run on, or 0 if that cannot be learned. `*cpus` is for
 * mem_free. */
static size_t read_cpus(cpu_facts **cpus) {
    hwloc_topology_t topology = load_what_matters();
    if (!topology) return 0;
    *cpus = mem_alloc((size_t)hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_PU), sizeof **cpus);
    hwloc_cpuset_t allowed = hwloc_bitmap_alloc();
    bool known = *cpus && allowed && hwloc_get_cpubind(topology, allowed, HWLOC_CPUBIND_THREAD) == 0;
    size_t count = known ? list_cpus(topology, allowed, *cpus) : 0;
    hwloc_bitmap_free(allowed);
    hwloc_topology_destroy(topology);
    return count;
}

placement os_choose_placement(const char *root, uint32_t threads) {
    placement_wishes wishes = {threads, os_cpu_quota(root), os_may_interleave()};
    cpu_facts *cpus = NULL;
    size_t count = read_cpus(&cpus), logical_cpus = os_logical_cpus();
    placement chosen = {.threads = threads ? threads : (uint32_t)MAX(MIN(logical_cpus, wishes.quota), 1)};
    if (count) chosen = placement_choose(cpus, count, &wishes);
    mem_free(cpus);
    return chosen;
}

uint32_t os_default_threads(const char *root) {
    return os_choose_placement(root, 0).threads;
}
