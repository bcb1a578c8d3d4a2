/* The engine's step over the hash-state model, run on the test's own thread by a made-up clock, with drafters. */
#pragma once

#include "engine/step.h"
#include "support/engine_rig.h"
#include "support/test_drafter.h"

enum { PLAIN_PASS_NS = 10000000 };

/* The drafters come in this order: lookup, the test's own, a draft model that is the target's twin. */
typedef struct {
    rig_options engine;
    bool lookup, twin, fill;
    test_drafter *own[2]; /* initialised and freed by the rig */
    uint32_t depth;
    float noise;    /* a pass takes up to this share longer or shorter */
    float row_cost; /* of each row past the fourth, in plain passes; 0 is a typical one */
} draft_rig_options;

typedef struct {
    draft_rig_options options;
    engine_rig *parts;
    stepper stepper;
    pl_drafter drafters[MAX_DRAFTERS];
    hash_model *twin;
    uint64_t random;
} draft_rig;

draft_rig *draft_rig_create(draft_rig_options options);
void draft_rig_destroy(draft_rig *rig);

engine_request *draft_rig_submit(draft_rig *rig, const request_spec *spec);

/* Runs one step and checks the cache. Requests that end get their last event. */
void draft_rig_step(draft_rig *rig);

/* Steps until the request has ended, checks its counters' identities, reads its events and frees it. Of
 * out->stats.spec and .fill only the plain fields stay valid, until the next call. */
void draft_rig_finish(draft_rig *rig, engine_request *r, reply *out);
void draft_rig_run(draft_rig *rig, const request_spec *spec, reply *out);

/* The made-up clock, which only passes and test drafters advance. */
int64_t draft_rig_now_ns(void);
