/* The policy for threads and memory on processors with several kinds of core or several memory nodes. */
#include "base/placement.h"

#include <stdio.h>

#include "base/mem.h"

/* An operation has a few tasks for each thread and ends with its last one, so a core far slower than the rest costs
 * more than it adds. Intel's efficiency cores and AMD's compact ones are above this share of the fastest core's speed.
 * Arm's little cores and Apple's efficiency cores are below it. */
enum { LEAST_SPEED_PERCENT = 60 };

static bool starts_core(const cpu_facts *cpus, size_t i) {
    return i == 0 || cpus[i].core != cpus[i - 1].core;
}

/* Intel's low-power cores are told by their having no L3 cache. */
static const cpu_facts *find_best(const cpu_facts *cpus, size_t count) {
    const cpu_facts *best = cpus;
    for (const cpu_facts *cpu = cpus; cpu < cpus + count; cpu++)
        if (cpu->has_l3 != best->has_l3 ? cpu->has_l3 : cpu->speed > best->speed) best = cpu;
    return best;
}

static bool is_slow(const cpu_facts *cpu, const cpu_facts *best) {
    if (cpu->has_l3 != best->has_l3) return true;
    return cpu->speed && (uint64_t)cpu->speed * 100 < (uint64_t)best->speed * LEAST_SPEED_PERCENT;
}

static uint32_t count_cores_on_node(const cpu_facts *cpus, size_t count, uint32_t node) {
    uint32_t cores = 0;
    for (size_t i = 0; i < count; i++) cores += starts_core(cpus, i) && cpus[i].node == node;
    return cores;
}

/* Threads that fit one node are left to the system, which gathers them and their pages on whichever node has room.
 * More threads than that read from every node anyway. Tasks are stolen and experts vary, so no page belongs to one
 * thread, and interleaving keeps every node's memory channels equally busy. */
static void choose_nodes(const cpu_facts *cpus, size_t count, placement *p) {
    uint32_t nodes = 0, most_cores = 0;
    for (size_t i = 0; i < count; i++) {
        if (!id_set_add(&p->nodes, cpus[i].node)) continue;
        uint32_t cores = count_cores_on_node(cpus, count, cpus[i].node);
        most_cores = MAX(most_cores, cores);
        nodes++;
    }
    if (nodes > 1 && p->threads > most_cores) p->node_count = nodes;
}

placement placement_choose(const cpu_facts *cpus, size_t count, const placement_wishes *wishes) {
    placement p = {.threads = wishes->threads};
    const cpu_facts *best = find_best(cpus, count);
    uint32_t fast_cores = 0, slow_cores = 0;
    for (size_t i = 0; i < count; i++) {
        bool slow = is_slow(&cpus[i], best);
        if (!slow) id_set_add(&p.cpus, cpus[i].id);
        *(slow ? &slow_cores : &fast_cores) += starts_core(cpus, i);
    }
    if (!p.threads) p.threads = (uint32_t)MAX(MIN(fast_cores, wishes->quota), 1);
    if (p.threads <= fast_cores) p.cores_left_out = slow_cores;
    if (wishes->may_interleave) choose_nodes(cpus, count, &p);
    return p;
}

void placement_describe(const placement *p, char text[PLACEMENT_TEXT_SIZE]) {
    int length = 0;
    *text = '\0';
    if (p->cores_left_out)
        length = snprintf(text, PLACEMENT_TEXT_SIZE, "%u slow core%s left out", p->cores_left_out,
                          p->cores_left_out == 1 ? "" : "s");
    if (p->node_count)
        snprintf(text + length, PLACEMENT_TEXT_SIZE - (size_t)length, "%smemory interleaved over %u nodes",
                 length ? ", " : "", p->node_count);
}
