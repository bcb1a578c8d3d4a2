/* The Kalman filter that learns what extra rows cost. The curve is piecewise linear, with a slope for each segment. */
#include "draft/cost.h"

#include <math.h>
#include <stdlib.h>

#include "base/mem.h"

enum { LEVEL = COST_SEGMENTS, STATES, CONTEXT_JUMP = 128 };

/* Kernels work in tiles of a few rows, so the first rows each get a segment. */
static const uint32_t segment_starts[COST_SEGMENTS + 1] = {0, 1, 2, 3, 4, 5, 6, 7, 11, 15, 23, 31, COST_MAX_EXTRA};

/* NOISE is the standard deviation of a pass's log time, and DRIFT that of the lasting change from one pass to the next.
 * A pass that is more than OUTLIER deviations from its prediction counts for less. */
static const double NOISE = 0.1, DRIFT = 0.03, OUTLIER = 2;

/* Each pass moves the curve this fraction of the way back to the typical one. Otherwise a row that was once overpriced
 * would never be tried again. */
static const double FORGETTING = 0.0002;

/* Each pass also moves the curve's uncertainty this far back to where it started, so that learning never stops. */
static const double UNSETTLING = 0.00003;

static const double LEAST_SHARE_OF_TYPICAL = 0.1;

/* How much of the waiting so far each pass remembers. Misses come at random, so one pass says little. */
static const double WAIT_MEMORY = 0.9;

static double square(double value) {
    return value * value;
}

static double typical_cost(uint32_t rows) {
    if (rows <= 4) return 1 + 0.07 * (rows - 1);
    return rows <= 8 ? 1.21 + 0.11 * (rows - 4) : 1.65 + 0.13 * (rows - 8);
}

static uint32_t segment_rows(uint32_t segment) {
    return segment_starts[segment + 1] - segment_starts[segment];
}

/* How a machine may differ from the typical one. All its segments may be dearer by one factor, or by one amount if it
 * has no spare arithmetic. Each segment also varies by itself, the short ones most. */
static double typical_covariance(const cost_curve *curve, uint32_t a, uint32_t b) {
    double shared = square(0.4) * curve->typical[a] * curve->typical[b] + square(0.12 * curve->dearest_row);
    return a == b ? shared + square(curve->typical[a] * (segment_rows(a) == 1 ? 0.7 : 0.25)) : shared;
}

static void start_curve(cost_curve *curve, uint32_t streams) {
    curve->started = true;
    curve->dearest_row = 1 / typical_cost(streams);
    for (uint32_t i = 0; i < COST_SEGMENTS; i++) {
        double rise = typical_cost(streams + segment_starts[i + 1]) - typical_cost(streams + segment_starts[i]);
        curve->state[i] = curve->typical[i] = rise / segment_rows(i) / typical_cost(streams);
    }
    for (uint32_t a = 0; a < COST_SEGMENTS; a++)
        for (uint32_t b = 0; b < COST_SEGMENTS; b++) curve->covariance[a][b] = typical_covariance(curve, a, b);
}

void cost_select(pass_cost *c, uint32_t streams, uint32_t context) {
    uint32_t stream_class = streams <= 8 ? streams - 1 : streams <= 16 ? 8 : 9;
    uint32_t current = stream_class * COST_CONTEXT_CLASSES + (context >= 1024) + (context >= 4096);
    if (!c->curves[current].started) start_curve(&c->curves[current], streams);
    if (current != c->current || streams != c->streams || labs((long)context - c->context) > CONTEXT_JUMP)
        c->anchored = false;
    c->current = current;
    c->streams = streams;
    c->context = context;
}

static double wait_us_a_row(const pass_cost *c) {
    return c->waited_rows > 0 ? c->waited_us / c->waited_rows : 0;
}

void cost_table(const pass_cost *c, float relative[COST_MAX_EXTRA + 1]) {
    double waiting = c->plain_us > 0 ? wait_us_a_row(c) * c->streams / c->plain_us : 0; /* a plain pass's share */
    waiting = MIN(waiting, 1);
    relative[0] = 1;
    for (uint32_t i = 0; i < COST_SEGMENTS; i++)
        for (uint32_t rows = segment_starts[i]; rows < segment_starts[i + 1]; rows++)
            relative[rows + 1] =
                relative[rows] + (float)((1 - waiting) * c->curves[c->current].state[i] + waiting / MAX(c->streams, 1));
}

/* Returns the log of the relative cost, and fills in its derivative with respect to each element of the state. */
static double predict(const cost_curve *curve, uint32_t extra_rows, double gradient[STATES]) {
    double relative = 1;
    for (uint32_t i = 0; i < COST_SEGMENTS; i++) {
        gradient[i] = extra_rows > segment_starts[i] ? MIN(extra_rows - segment_starts[i], segment_rows(i)) : 0;
        relative += gradient[i] * curve->state[i];
    }
    for (uint32_t i = 0; i < COST_SEGMENTS; i++) gradient[i] /= relative;
    gradient[LEVEL] = 1;
    return log(relative);
}

static void let_time_pass(cost_curve *curve) {
    for (uint32_t a = 0; a < COST_SEGMENTS; a++) {
        curve->state[a] += FORGETTING * (curve->typical[a] - curve->state[a]);
        for (uint32_t b = 0; b < COST_SEGMENTS; b++)
            curve->covariance[a][b] += UNSETTLING * (typical_covariance(curve, a, b) - curve->covariance[a][b]);
    }
    curve->covariance[LEVEL][LEVEL] += square(DRIFT);
}

static void forget_level(cost_curve *curve, double guess) {
    for (uint32_t i = 0; i < STATES; i++) curve->covariance[i][LEVEL] = curve->covariance[LEVEL][i] = 0;
    curve->covariance[LEVEL][LEVEL] = 4;
    curve->state[LEVEL] = guess;
}

/* The filter's update. Returns whether the surprise was an outlier. */
static bool correct(cost_curve *curve, const double gradient[STATES], double surprise) {
    double pull[STATES] = {0}, variance = square(NOISE);
    for (uint32_t a = 0; a < STATES; a++) {
        for (uint32_t b = 0; b < STATES; b++) pull[a] += curve->covariance[a][b] * gradient[b];
        variance += gradient[a] * pull[a];
    }
    double excess = fabs(surprise) / sqrt(variance) / OUTLIER;
    if (excess > 1) variance *= excess;
    for (uint32_t a = 0; a < STATES; a++) {
        curve->state[a] += pull[a] * surprise / variance;
        if (a != LEVEL) curve->state[a] = MAX(curve->state[a], LEAST_SHARE_OF_TYPICAL * curve->typical[a]);
        for (uint32_t b = 0; b < STATES; b++) curve->covariance[a][b] -= pull[a] * pull[b] / variance;
    }
    return excess > 1;
}

void cost_observe(pass_cost *c, uint32_t extra_rows, double elapsed_us, double waited_us) {
    cost_curve *curve = &c->curves[c->current];
    c->waited_us = c->waited_us * WAIT_MEMORY + waited_us;
    c->waited_rows = c->waited_rows * WAIT_MEMORY + c->streams + extra_rows;
    let_time_pass(curve);
    double gradient[STATES], level = log(MAX(elapsed_us - waited_us, 1)) - predict(curve, extra_rows, gradient);
    if (!c->anchored) forget_level(curve, level);
    c->anchored = true;
    double surprise = level - curve->state[LEVEL];
    bool outlier = correct(curve, gradient, surprise);
    /* Two outliers in succession on the same side mean that the machine's speed has changed. */
    if (outlier && surprise * c->last_surprise > 0) curve->covariance[LEVEL][LEVEL] += square(surprise);
    c->last_surprise = outlier ? surprise : 0;
    c->plain_us = exp(curve->state[LEVEL]) + wait_us_a_row(c) * c->streams;
}
