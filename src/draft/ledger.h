/* What one drafter costs and wins, in plain passes, and what it may therefore do. Pure. Start from {0}.
 *
 * A drafter is granted a little to begin with and a hundredth of every round. It spends that on previews, on following
 * rows where it is idle and on drafts that fail, and earns the passes that it saves. In debt it gets only what is
 * expected to pay, so its losses stay near the grant. */
#pragma once

#include "paceline/drafter.h"

enum { LEDGER_SAMPLES = 5 };

/* The last few measurements, whose median ignores a stall. */
typedef struct {
    float values[LEDGER_SAMPLES];
    uint32_t count;
} ledger_samples;

typedef struct {
    ledger_samples calls, calls_by_depth[PL_DRAFT_MAX_DEPTH + 1];
    float balance;                 /* without the first grant */
    float idle_spent, idle_rounds; /* recent sums */
    uint32_t rounds_since_call;
    bool shunned;
} ledger;

/* A call whose longest draft had `depth` tokens. A preview may include catching up, so it can only lower the cost. */
void ledger_note_call(ledger *l, uint32_t depth, float cost, bool preview);

/* A round of the engine, whether or not the drafter had rows in it. `idle` is having rows but drafting for none. */
void ledger_settle(ledger *l, float won, float spent, bool idle);

/* Whether a call costs so little that it is made for every row, at full depth. */
bool ledger_is_cheap(const ledger *l);

/* Fills in what a call would cost by depth, and returns the deepest that may be tried. */
uint32_t ledger_call_costs(const ledger *l, float costs[PL_DRAFT_MAX_DEPTH + 1]);

bool ledger_in_debt(const ledger *l);

/* What a draft must be expected to gain. */
float ledger_least_gain(const ledger *l);

bool ledger_may_preview(const ledger *l);

/* Whether rows where the drafter is idle should be detached, and new ones not join. */
bool ledger_is_shunned(const ledger *l);
