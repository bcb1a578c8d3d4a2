/* What extra rows add to a decode pass on this machine, learned from the passes that run anyway. Pure: no clock.
 *
 * A pass takes `plain * relative(extra rows)`. The plain time drifts with the context and the machine's other work, so
 * it is tracked quickly, while the relative curve is learned slowly from how neighbouring passes differ. One Kalman
 * filter does both. Each kind of load has a curve of its own, which starts from that of a typical CPU. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { COST_MAX_EXTRA = 64, COST_SEGMENTS = 12, COST_STREAM_CLASSES = 10, COST_CONTEXT_CLASSES = 3 };

typedef struct {
    bool started;
    double typical[COST_SEGMENTS], dearest_row;
    double state[COST_SEGMENTS + 1]; /* each segment's cost a row, then the log of the plain time */
    double covariance[COST_SEGMENTS + 1][COST_SEGMENTS + 1];
} cost_curve;

/* Start from {0}. */
typedef struct {
    cost_curve curves[COST_STREAM_CLASSES * COST_CONTEXT_CLASSES];
    uint32_t current, streams, context;
    bool anchored;        /* the plain time is that of this load */
    double last_surprise; /* of the last pass, if it was an outlier */
    double plain_us;      /* 0 until a pass has been observed */
} pass_cost;

/* Names the load that the calls below are about: how many streams decode, and their mean length in tokens. */
void cost_select(pass_cost *c, uint32_t streams, uint32_t context);

/* Fills in the cost of a pass by its extra rows, in plain passes. It never falls. */
void cost_table(const pass_cost *c, float relative[COST_MAX_EXTRA + 1]);

void cost_observe(pass_cost *c, uint32_t extra_rows, double elapsed_us);
