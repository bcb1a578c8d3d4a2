#include "draft/ledger.h"

#include "base/mem.h"
#include "draft/depth.h"

enum { PREVIEW_INTERVAL = 6 };

static const float FIRST_GRANT = 2, ROUND_GRANT = 0.01f, MOST_BALANCE = 2, MOST_DEBT = 30;
static const float CHEAP = 0.03f, GAIN_IN_DEBT = 0.15f, IDLE_MEMORY = 0.99f;

static void add_sample(ledger_samples *s, float value) {
    for (uint32_t i = LEDGER_SAMPLES - 1; i; i--) s->values[i] = s->values[i - 1];
    s->values[0] = value;
    s->count = MIN(s->count + 1, LEDGER_SAMPLES);
}

/* Of an even count, the lower. */
static float median(const ledger_samples *s) {
    float best = 0;
    for (uint32_t i = 0; i < s->count; i++) {
        uint32_t below = 0;
        for (uint32_t j = 0; j < s->count; j++) below += s->values[j] < s->values[i];
        if (2 * below < s->count) best = MAX(best, s->values[i]);
    }
    return best;
}

void ledger_note_call(ledger *l, uint32_t depth, float cost, bool preview) {
    ledger_samples *at_depth = &l->calls_by_depth[MAX(depth, 1)];
    if (preview && at_depth->count) cost = MIN(cost, median(at_depth));
    add_sample(at_depth, cost);
    add_sample(&l->calls, cost);
    l->rounds_since_call = 0;
}

void ledger_settle(ledger *l, float won, float spent, bool idle) {
    if (ledger_is_cheap(l)) spent = MIN(spent, 4 * CHEAP); /* more is a stall */
    l->balance = MIN(MAX(l->balance + ROUND_GRANT + won - spent, -MOST_DEBT), MOST_BALANCE);
    l->rounds_since_call++;
    if (idle) {
        l->idle_spent = l->idle_spent * IDLE_MEMORY + spent;
        l->idle_rounds = l->idle_rounds * IDLE_MEMORY + 1;
    }
    if (idle && ledger_in_debt(l) && l->idle_spent > ROUND_GRANT * l->idle_rounds) l->shunned = true;
    if (l->balance >= 0) l->shunned = false;
}

bool ledger_is_cheap(const ledger *l) {
    return l->calls.count && median(&l->calls) < CHEAP;
}

/* A depth not tried yet is taken to cost no more than the one before, as with a drafter that makes a block at once. */
uint32_t ledger_call_costs(const ledger *l, float costs[PL_DRAFT_MAX_DEPTH + 1]) {
    uint32_t deepest_tried = 0;
    costs[0] = 0;
    for (uint32_t depth = 1; depth <= PL_DRAFT_MAX_DEPTH; depth++) {
        costs[depth] = costs[depth - 1];
        if (!l->calls_by_depth[depth].count) continue;
        float cost = MAX(median(&l->calls_by_depth[depth]), costs[depth]);
        costs[depth] = deepest_tried ? MIN(cost, costs[depth] * (float)depth / (float)deepest_tried) : cost;
        deepest_tried = depth;
    }
    return MIN(deepest_tried + 1 + deepest_tried / 3, PL_DRAFT_MAX_DEPTH);
}

bool ledger_in_debt(const ledger *l) {
    return l->balance + FIRST_GRANT < 0;
}

float ledger_least_gain(const ledger *l) {
    return ledger_in_debt(l) ? GAIN_IN_DEBT : DEPTH_LEAST_GAIN;
}

bool ledger_may_preview(const ledger *l) {
    return !ledger_in_debt(l) && l->rounds_since_call >= PREVIEW_INTERVAL;
}

bool ledger_is_shunned(const ledger *l) {
    return l->shunned;
}
