#include "draft/lookup/hunch.h"

#include <math.h>

#include "base/mem.h"

_Static_assert((int)HUNCH_FEATURES <= FEATURE_COUNT, "hunches are held as evidence");

enum { TOKENS_PER_ROW = 5, COMMON_TOKENS = 4 };

static const float LEAST_RANKED = 0.004f;

static float fourth_root(float share) {
    return sqrtf(sqrtf(share));
}

/* Returns the root of the share of `wrong`. */
static float add_losers(evidence *e, const pl_draft_verified *chosen, pl_token pending, pl_token wrong,
                        float *best_share) {
    float shares[PL_DRAFT_CANDIDATES] = {0}, wrong_root = 0;
    for (int i = 0, count = recycler_shares(chosen, shares); i < count; i++) {
        if (chosen->ids[i] == wrong) wrong_root = fourth_root(shares[i]);
        float *features = chosen->ids[i] == pending ? NULL : evidence_features(e, chosen->ids[i], i <= TOKENS_PER_ROW);
        if (!features) continue;
        features[HUNCH_LOST_RANK] = 1 / (float)MAX(i, 1);
        features[HUNCH_LOST_ROOT] = fourth_root(shares[i]);
    }
    *best_share = shares[0];
    return wrong_root;
}

static void add_followers(evidence *e, const pl_draft_verified *after_wrong) {
    float shares[PL_DRAFT_CANDIDATES];
    for (int i = 0, count = recycler_shares(after_wrong, shares); i < count; i++) {
        float *features = evidence_features(e, after_wrong->ids[i], i < TOKENS_PER_ROW);
        if (features) features[HUNCH_AFTER_WRONG] = sqrtf(shares[i]);
    }
}

static void add_common(evidence *e, const recycler_entry *common) {
    for (int i = 0; common && i < RECYCLER_WIDTH && common->shares[i] > 0; i++) {
        float *features = evidence_features(e, common->ids[i], i < COMMON_TOKENS);
        if (features) features[HUNCH_COMMON] = fourth_root(common->shares[i]);
    }
}

/* Returns the chance that none of them is right. */
static float add_ranked(evidence *e, const evidence *found, const float *chances) {
    float unranked = 1;
    for (uint32_t i = 0; i < found->count; i++) {
        unranked -= chances[i];
        float *features = evidence_features(e, found->candidates[i].token, chances[i] >= LEAST_RANKED);
        if (!features) continue;
        features[HUNCH_RANKED] = chances[i];
        features[HUNCH_RANKED_ROOT] = fourth_root(chances[i]);
    }
    return unranked;
}

void hunch_gather(const evidence_sources *sources, uint32_t step, last_pass last, const evidence *found,
                  const float *chances, evidence *out) {
    pl_token pending = history_token(sources->text, 0), wrong = last.after_wrong ? last.after_wrong->token : -1;
    float unranked = 0, best_share = 0, wrong_root = 0;
    out->count = 0;
    /* The second time, each source describes the candidates that only a later one added. */
    for (int time = 0; time < 2; time++) {
        unranked = add_ranked(out, found, chances);
        if (last.after_wrong) add_followers(out, last.after_wrong);
        wrong_root = add_losers(out, last.chosen, pending, wrong, &best_share);
        add_common(out, recycler_find(sources->recycled, sources->owner, RECYCLER_ANY, RECYCLER_ANY));
    }
    for (evidence_candidate *c = out->candidates; c < out->candidates + out->count; c++) {
        float *features = c->features;
        features[HUNCH_UNRANKED] = unranked;
        features[HUNCH_IS_PENDING] = c->token == pending;
        features[HUNCH_BEST_SHARE] = best_share;
        features[HUNCH_WRONG_ROOT] = wrong_root;
        features[HUNCH_AFTER_LIKELY] = features[HUNCH_AFTER_WRONG] * wrong_root;
        features[HUNCH_IS_WRONG] = c->token == wrong;
        evidence_add_luck(sources, step, c->token, &features[HUNCH_HEAT], &features[HUNCH_LUCK]);
    }
}
