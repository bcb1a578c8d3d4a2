/* Decides how many threads compute, on which cores, and on which memory nodes their data lies. This is the policy
 * alone: os_choose_placement reads the machine for it, and the pool carries it out. docs/commands.md gives the reasons.
 */
#pragma once

#include <stddef.h>

#include "base/id_set.h"

/* A hardware thread that the process may run on. */
typedef struct {
    uint32_t id, core, node; /* `id` and `node` are below ID_SET_SIZE */
    uint32_t speed;          /* in any unit that all share; 0 if unknown */
    bool has_l3;
} cpu_facts;

typedef struct {
    uint32_t threads;
    uint32_t cores_left_out; /* unless it is 0, the threads are kept to `cpus` */
    id_set cpus;
    uint32_t node_count; /* unless it is 0, large arrays are interleaved over `nodes` */
    id_set nodes;
} placement;

typedef struct {
    uint32_t threads;    /* 0 for the default */
    uint64_t quota;      /* the most threads that the default may be */
    bool may_interleave; /* false if the process has a memory policy of its own, or may not set one */
} placement_wishes;

/* The hardware threads of one core must be next to each other in `cpus`. */
placement placement_choose(const cpu_facts *cpus, size_t count, const placement_wishes *wishes);

enum { PLACEMENT_TEXT_SIZE = 80 };

/* Says what is special about the placement. On most machines nothing is, and the text is empty. */
void placement_describe(const placement *p, char text[PLACEMENT_TEXT_SIZE]);
