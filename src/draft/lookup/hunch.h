/* A *hunch* is a guess from what the last pass computed anyway, for where the text itself says little. The tokens that
 * lost to the pending one often come just after it, and so does what the target expected after a wrong proposal. */
#pragma once

#include "draft/lookup/evidence.h"

/* Above this chance the ranker's own choice stands. */
#define HUNCH_BELOW 0.5f

/* The features of a candidate. A change to any of these, or to the ranker, needs new weights: see tools/fit_lookup.py.
 * A share is a probability among the target's top candidates. */
enum {
    HUNCH_RANKED,      /* its chance by the ranker */
    HUNCH_RANKED_ROOT, /* the fourth root of that, as for each root below */
    HUNCH_UNRANKED,    /* the ranker's chance that none of its candidates is right */
    HUNCH_IS_PENDING,
    HUNCH_COMMON,       /* the root of its share after any token */
    HUNCH_LOST_RANK,    /* the inverse of its rank where the pending token was chosen */
    HUNCH_LOST_ROOT,    /* of its share there */
    HUNCH_BEST_SHARE,   /* the largest share there */
    HUNCH_AFTER_WRONG,  /* the square root of its share after the wrong proposal */
    HUNCH_WRONG_ROOT,   /* of that proposal's own share, which says how like the pending token it is */
    HUNCH_AFTER_LIKELY, /* the product of those two */
    HUNCH_IS_WRONG,     /* it is that proposal */
    HUNCH_HEAT,         /* as FEATURE_HEAT and FEATURE_LUCK */
    HUNCH_LUCK,
    HUNCH_FEATURES,
};

/* The target's candidates where the pending token was chosen, and after a wrong proposal in its place. The second may
 * be NULL. */
typedef struct {
    const pl_draft_verified *chosen, *after_wrong;
} last_pass;

/* Gathers the candidates to follow the pending token, which is the newest of the text. `chances` are the ranker's for
 * `found`. */
void hunch_gather(const evidence_sources *sources, uint32_t step, last_pass last, const evidence *found,
                  const float *chances, evidence *out);
