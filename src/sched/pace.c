/* Keeps the gap between two tokens of a reply near a target, by limiting the prompt rows in each step. */
#include "sched/pace.h"

#include "base/mem.h"

/* The target gap is GAP_US or the time of GAP_DECODE_STEPS steps without prompt rows, whichever is longer. A step may
 * always take LEAST_ROWS, which are nearly free on any machine. */
enum { GAP_US = 100000, GAP_DECODE_STEPS = 3, LEAST_ROWS = 4 };

static double gap_us(const pace *p) {
    return MAX(GAP_US, GAP_DECODE_STEPS * p->decode_us);
}

uint32_t pace_budget(const pace *p, uint32_t decode_rows, uint32_t ubatch_size) {
    if (!decode_rows) return ubatch_size;
    if (decode_rows > 2 * p->decode_rows) return 0; /* first time a step of this many decode rows alone */
    /* Charging a step's fixed cost to its rows makes the budget approach the gap from below, within a few steps. */
    double rows = gap_us(p) / MAX(p->row_us, 1) - decode_rows;
    return (uint32_t)MIN(MAX(rows, LEAST_ROWS), ubatch_size);
}

uint32_t pace_shared_budget(const pace *p, uint32_t ubatch_size) {
    /* A decode step may never have been timed. This many prompt rows typically cost as much as three of them. */
    enum { LEAST_SHARED_ROWS = 32 };
    double rows = p->row_us > 0 ? gap_us(p) / p->row_us : 0;
    return (uint32_t)MIN(MAX(rows, LEAST_SHARED_ROWS), ubatch_size);
}

void pace_observe(pace *p, uint32_t decode_rows, uint32_t prompt_rows, int64_t elapsed_us) {
    if (prompt_rows) {
        /* In a small step the fixed cost makes each row look slow. So a higher cost is believed only from a step that
         * overran the gap. */
        double row_us = (double)elapsed_us / (decode_rows + prompt_rows);
        if (p->row_us == 0 || row_us < p->row_us || (double)elapsed_us > gap_us(p)) p->row_us = row_us;
        return;
    }
    /* One slow step is more likely a busy machine than a new cost, and must not widen the gap. */
    bool same_load = decode_rows == p->decode_rows;
    p->decode_us = same_load ? MIN((double)elapsed_us, 1.25 * p->decode_us + 1) : (double)elapsed_us;
    p->decode_rows = decode_rows;
}
