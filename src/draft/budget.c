/* The accounting of a drafter's costs and savings. */
#include "draft/budget.h"

#include "base/mem.h"
#include "draft/depth.h"

enum { PREVIEW_INTERVAL = 6 };

static const float FIRST_GRANT = 2, ROUND_GRANT = 0.01f, MOST_BALANCE = 2, MOST_DEBT = 30;
static const float CHEAP = 0.03f, GAIN_IN_DEBT = 0.15f, IDLE_MEMORY = 0.99f;

/* Before it is measured, a token of a backlog is taken to cost what it does in a model a twelfth of the target's size.
 * A backlog that only a preview needs may take BACKLOG_GRANT for each round that it was put off. */
static const float FIRST_TOKEN_COST = 0.01f, BACKLOG_GRANT = 0.02f;

static void add_sample(budget_samples *s, float value) {
    for (uint32_t i = BUDGET_SAMPLES - 1; i; i--) s->values[i] = s->values[i - 1];
    s->values[0] = value;
    s->count = MIN(s->count + 1, BUDGET_SAMPLES);
}

/* With an even count, this is the lower of the two middle values. */
static float median(const budget_samples *s) {
    float best = 0;
    for (uint32_t i = 0; i < s->count; i++) {
        uint32_t below = 0;
        for (uint32_t j = 0; j < s->count; j++) below += s->values[j] < s->values[i];
        if (2 * below < s->count) best = MAX(best, s->values[i]);
    }
    return best;
}

void budget_note_call(draft_budget *l, uint32_t depth, float cost, bool preview) {
    budget_samples *at_depth = &l->calls_by_depth[MAX(depth, 1)];
    if (preview && at_depth->count) cost = MIN(cost, median(at_depth));
    add_sample(at_depth, cost);
    add_sample(&l->calls, cost);
    l->rounds_since_call = 0;
}

void budget_note_backlog(draft_budget *l, uint32_t depth, uint32_t backlog, float cost) {
    float usual[PL_DRAFT_MAX_DEPTH + 1];
    budget_call_costs(l, usual);
    add_sample(&l->backlog_tokens, MAX(cost - usual[depth], 0) / (float)backlog);
    l->rounds_since_call = 0;
}

float budget_backlog_cost(const draft_budget *l, uint32_t backlog) {
    return (float)backlog * (l->backlog_tokens.count ? median(&l->backlog_tokens) : FIRST_TOKEN_COST);
}

void budget_settle(draft_budget *l, float won, float spent, bool idle) {
    /* anything longer was a stall of the machine, and not the drafter's doing */
    if (budget_is_cheap(l)) spent = MIN(spent, 4 * CHEAP);
    l->balance = MIN(MAX(l->balance + ROUND_GRANT + won - spent, -MOST_DEBT), MOST_BALANCE);
    l->rounds_since_call++;
    if (idle) {
        l->idle_spent = l->idle_spent * IDLE_MEMORY + spent;
        l->idle_rounds = l->idle_rounds * IDLE_MEMORY + 1;
    }
    if (idle && budget_in_debt(l) && l->idle_spent > ROUND_GRANT * l->idle_rounds) l->suspended = true;
    if (l->balance >= 0) l->suspended = false;
}

bool budget_is_cheap(const draft_budget *l) {
    return l->calls.count && median(&l->calls) < CHEAP;
}

/* A depth that has not been tried is assumed to cost no more than the one before it. That is true of a drafter that
 * makes a whole block at once, and it lets the others be tried. */
uint32_t budget_call_costs(const draft_budget *l, float costs[PL_DRAFT_MAX_DEPTH + 1]) {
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

bool budget_in_debt(const draft_budget *l) {
    return l->balance + FIRST_GRANT < 0;
}

float budget_least_gain(const draft_budget *l) {
    return budget_in_debt(l) ? GAIN_IN_DEBT : DEPTH_LEAST_GAIN;
}

bool budget_may_preview(const draft_budget *l, uint32_t backlog) {
    return !budget_in_debt(l) && l->rounds_since_call >= PREVIEW_INTERVAL &&
           budget_backlog_cost(l, backlog) <= BACKLOG_GRANT * (float)l->rounds_since_call;
}

bool budget_is_suspended(const draft_budget *l) {
    return l->suspended;
}
