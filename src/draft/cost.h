/* Learns how much longer a decode pass takes on this machine for each extra row, from the passes that run anyway. There
 * is no clock here; callers bring their measurements.
 *
 * A pass takes `plain * relative(extra rows)`. The plain time drifts with the context and with the machine's other
 * work, so it is tracked quickly. The relative curve is learned slowly, from how neighbouring passes differ. One Kalman
 * filter does both. Each class of load has a curve of its own, which starts as that of a typical CPU.
 *
 * Where experts are read from their file, each row brings reads of its own, and so is far dearer than that. The time
 * spent waiting for them is measured apart, kept out of the filter, and charged to the rows in equal parts. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { COST_MAX_EXTRA = 64, COST_SEGMENTS = 12, COST_STREAM_CLASSES = 10, COST_CONTEXT_CLASSES = 3 };

typedef struct {
    bool started;
    double typical[COST_SEGMENTS], dearest_row;
    /* the cost of a row in each segment of the curve, then the log of the plain time */
    double state[COST_SEGMENTS + 1];
    double covariance[COST_SEGMENTS + 1][COST_SEGMENTS + 1];
} cost_curve;

/* Start from {0}. */
typedef struct {
    cost_curve curves[COST_STREAM_CLASSES * COST_CONTEXT_CLASSES];
    uint32_t current, streams, context;
    bool anchored;                 /* the plain time has been measured under the current load */
    double last_surprise;          /* the last pass's error in log time, if it was an outlier; otherwise 0 */
    double plain_us;               /* waiting included; 0 until a pass has been observed */
    double waited_us, waited_rows; /* decaying sums over the passes */
} pass_cost;

/* Names the load that the calls below are about: how many streams decode, and their mean length in tokens. */
void cost_select(pass_cost *c, uint32_t streams, uint32_t context);

/* Fills in the cost of a pass for each number of extra rows, in plain passes. More rows never cost less. */
void cost_table(const pass_cost *c, float relative[COST_MAX_EXTRA + 1]);

/* `waited_us` is the part of `elapsed_us` that went on waiting for experts. */
void cost_observe(pass_cost *c, uint32_t extra_rows, double elapsed_us, double waited_us);
