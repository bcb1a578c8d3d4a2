/* Speculative decoding's part in each step of the engine. The speculator keeps the drafters' sequences in step with the
 * scheduler, adds the proposals that are worth verifying to the step's plan, and learns from which of them were
 * accepted. Only the engine thread calls it. */
#pragma once

#include "draft/config.h"
#include "draft/request.h"

typedef struct speculator speculator;

pl_status speculator_create(const speculation_config *config, const speculator_parts *parts, speculator **out,
                            pl_error *error);
void speculator_destroy(speculator *s);

/* A step calls the next six functions in order. This first one asks the drafters and adds their proposals to the plan.
 * Call it after the plan's page copies. */
void speculator_propose(speculator *s, const sched_plan *plan);
/* Asks the pass for the hidden states that the drafters need. */
void speculator_add_taps(const speculator *s, batch *rows);
/* Asks the device for the top candidates that drafters learn from. Call it only if the runner picks tokens. `picks` are
 * the batch's, and must stay valid for the step. */
void speculator_amend_picks(speculator *s, pick *picks);
/* Call this after the pass. It records the pass's time, and replaces the proposals that name slots with token ids. */
void speculator_note_pass(speculator *s, const batch_result *result);
/* Tells the drafters what was kept. By now every request has committed its rows, and those that decode have their new
 * tokens. */
void speculator_commit(speculator *s, const batch_result *result);
/* The fraction of the step's time that it would have taken without speculation. */
double speculator_plain_share(const speculator *s);

/* After a pass has failed, takes the proposals back out of the plan so that it can be tried again. Returns false if
 * drafts had no part in it. */
bool speculator_withdraw(speculator *s);

/* Call this when a request has ended, before it leaves the scheduler. */
void speculator_finish(speculator *s, draft_request *r);

/* Detaches the step's requests from the drafters when a pass has failed for good, because their rounds can never be
 * committed. The caller then finishes each request. */
void speculator_abandon(speculator *s);
