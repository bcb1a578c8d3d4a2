/* Keeps a drafter from slowing the engine down, by tracking the time that it costs and the time that it saves. All
 * amounts are in plain passes: 1 is the time of a decode pass with no proposals. There is no clock here; callers bring
 * their measurements. Start from {0}.
 *
 * A drafter starts with a credit of two passes and receives a hundredth of a pass every round. It pays for its
 * previews, for taking in tokens while it drafts nothing, and for its drafts, and it earns the passes that accepted
 * proposals save. Once it is in debt, it is asked only for drafts that are clearly expected to pay, so its total loss
 * stays close to what it was given. */
#pragma once

#include "paceline/drafter.h"

enum { BUDGET_SAMPLES = 5 };

/* The last few measurements. Their median is used, so that one stall does not count. */
typedef struct {
    float values[BUDGET_SAMPLES];
    uint32_t count;
} budget_samples;

typedef struct {
    budget_samples calls, calls_by_depth[PL_DRAFT_MAX_DEPTH + 1];
    budget_samples backlog_tokens; /* the cost of one */
    float balance;                 /* earnings less spending, not counting the starting credit */
    float idle_spent, idle_rounds; /* decaying sums over the rounds in which it drafted nothing */
    uint32_t rounds_since_call;
    bool suspended;
} draft_budget;

/* Records the cost of a call whose longest draft had `depth` tokens. A preview's time may include catching up on
 * earlier tokens, so a preview can lower the estimate but never raise it. */
void budget_note_call(draft_budget *l, uint32_t depth, float cost, bool preview);

/* The same for a call that first had to compute `backlog` tokens, which tells what those cost. */
void budget_note_backlog(draft_budget *l, uint32_t depth, uint32_t backlog, float cost);

/* The expected cost of computing a backlog of that many tokens. */
float budget_backlog_cost(const draft_budget *l, uint32_t backlog);

/* Books one round of the engine. Call it every round, even if the drafter had no sequences. `idle` means that it had
 * some and drafted for none. */
void budget_settle(draft_budget *l, float won, float spent, bool idle);

/* Whether a call costs so little that it is worth making for every sequence, at full depth. */
bool budget_is_cheap(const draft_budget *l);

/* Fills in the expected cost of a call at each depth, and returns the greatest depth that may be tried next. */
uint32_t budget_call_costs(const draft_budget *l, float costs[PL_DRAFT_MAX_DEPTH + 1]);

bool budget_in_debt(const draft_budget *l);

/* The least speed-up, as a fraction, that a draft must promise in order to be made. */
float budget_least_gain(const draft_budget *l);

/* Whether it is time to test an idle drafter with a preview, for which it must first compute that backlog. */
bool budget_may_preview(const draft_budget *l, uint32_t backlog);

/* Whether merely following sequences costs the drafter more than it receives. If so it is detached from the sequences
 * that it does not draft for, and no new ones join until its debt is paid. */
bool budget_is_suspended(const draft_budget *l);
