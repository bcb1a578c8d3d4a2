/* Computes the features of each candidate for the next token, from n-gram matches and from the recycler. */
#include "draft/lookup/evidence.h"

#include <math.h>

#include "base/mem.h"

enum {
    TOKENS_PER_HISTORY = 6, /* candidates that one history may add */
    TOKENS_PER_ENTRY = 4,   /* and one entry of the recycler */
    LONGEST_EDIT = 12,      /* in tokens, of the text and of the original */
    SHORTEST_COPY = 4,
    RECENT = 16, /* tokens, for FEATURE_COPYING */
};

#define HOTTEST 1.5f
#define MEAN_NOISE 0.5772f

/* From 0 at 0 to about 1 at HISTORY_LONGEST. */
static float scaled(uint32_t count) {
    return 0.2f * log2f(1.0f + (float)count);
}

float *evidence_features(evidence *e, pl_token token, bool may_add) {
    for (uint32_t i = 0; i < e->count; i++)
        if (e->candidates[i].token == token) return e->candidates[i].features;
    if (!may_add || token == HISTORY_BREAK || e->count == EVIDENCE_MAX_CANDIDATES) return NULL;
    e->candidates[e->count] = (evidence_candidate){.token = token};
    return e->candidates[e->count++].features;
}

static void add_recycled(evidence *e, const recycler_entry *entry, int first_feature) {
    for (int i = 0; entry && i < RECYCLER_WIDTH && entry->shares[i] > 0; i++) {
        float *features = evidence_features(e, entry->ids[i], i < TOKENS_PER_ENTRY);
        if (!features) continue;
        features[first_feature + RECYCLED_SHARE] = entry->shares[i];
        features[first_feature + RECYCLED_ROOT] = sqrtf(entry->shares[i]);
    }
}

typedef struct {
    history_match longest;
    uint32_t count, weight;
} tally;

/* Sums matches by what followed them. */
static uint32_t count_votes(const history_match *matches, uint32_t match_count, tally *tallies) {
    uint32_t count = 0;
    for (const history_match *match = matches; match < matches + match_count; match++) {
        uint32_t at = 0;
        while (at < count && tallies[at].longest.next != match->next) at++;
        if (at == count) tallies[count++] = (tally){0};
        if (match->length > tallies[at].longest.length) tallies[at].longest = *match;
        tallies[at].count++;
        tallies[at].weight += match->length * match->length;
    }
    return count;
}

/* Matches younger than `output_count` are in the request's own output. */
static void add_matches(evidence *e, const history_match *matches, uint32_t match_count, int first_feature,
                        uint64_t output_count) {
    tally tallies[HISTORY_MAX_MATCHES];
    uint32_t count = count_votes(matches, match_count, tallies), total = 0;
    history_match leader = {0};
    for (const tally *t = tallies; t < tallies + count; t++) {
        total += t->weight;
        if (t->longest.length > leader.length || (t->longest.length == leader.length && t->longest.age < leader.age))
            leader = t->longest;
    }
    for (uint32_t i = 0; i < count; i++) {
        const tally *t = &tallies[i];
        float *features =
            evidence_features(e, t->longest.next, i < TOKENS_PER_HISTORY || t->longest.next == leader.next);
        if (!features) continue;
        if (t->longest.age <= output_count) features[FEATURE_IN_OUTPUT] = 1;
        features += first_feature;
        features[MATCH_FOUND] = 1;
        features[MATCH_LENGTH] = scaled(t->longest.length);
        features[MATCH_LEADS] = t->longest.next == leader.next;
        features[MATCH_COUNT] = scaled(t->count);
        features[MATCH_VOTE] = (float)t->weight / (float)total;
    }
}

static float longest_match(const history_match *matches, uint32_t count) {
    uint32_t longest = 0;
    for (uint32_t i = 0; i < count; i++) longest = MAX(longest, matches[i].length);
    return scaled(longest);
}

/* A passage that the text was copying until `since` tokens ago. */
typedef struct {
    history_match original;
    uint32_t since;
} broken_copy;

static broken_copy find_broken_copy(const history *text) {
    broken_copy best = {0};
    for (uint32_t since = 1; since <= LONGEST_EDIT; since++)
        for (uint32_t order = 2; order < HISTORY_ORDERS; order++) {
            history_match match = history_previous(text, since, order);
            bool broke = match.length >= SHORTEST_COPY && match.next != history_token(text, since - 1);
            if (broke && match.length + best.since > best.original.length + (best.since ? since : 0))
                best = (broken_copy){match, since};
        }
    return best;
}

static void raise_feature(evidence *e, pl_token token, int feature, float value) {
    float *features = evidence_features(e, token, true);
    if (features) features[feature] = MAX(features[feature], value);
}

/* Adds the candidates that would continue a passage that the text was copying before an edit. Just after an edit, the
 * text's suffix matches little or nothing, but the place in the original is still known. */
static void add_resumptions(evidence *e, const history *text, const history_match *matches, uint32_t match_count) {
    broken_copy copy = find_broken_copy(text);
    if (!copy.since) return;
    float strength = scaled(copy.original.length), fading = strength / (float)copy.since;
    uint32_t broke_at = copy.original.age;
    raise_feature(e, copy.original.next, FEATURE_INSERTS, fading);
    raise_feature(e, history_token(text, broke_at - 1 - copy.since), FEATURE_REPLACES, fading);
    for (const history_match *match = matches; match < matches + match_count; match++) {
        /* Only the part of a match that came after the break says where the copy has resumed. */
        uint32_t resumed_at = match->age + MIN(match->length, copy.since);
        if (match->age > broke_at || resumed_at + LONGEST_EDIT < broke_at) continue;
        uint32_t skipped = broke_at - MIN(resumed_at, broke_at);
        raise_feature(e, match->next, FEATURE_RESUMES, strength * (1 - (float)skipped / (2 * LONGEST_EDIT)));
    }
}

static float copying_share(const history *text) {
    uint32_t repeats = 0;
    for (uint32_t age = 0; age < RECENT; age++) repeats += history_previous(text, age, 1).length >= 2;
    return (float)repeats / RECENT;
}

void evidence_add_luck(const evidence_sources *sources, uint32_t step, pl_token token, float *heat, float *luck) {
    *heat = MIN(sources->temperature, HOTTEST);
    if (*heat > 0) *luck = *heat * ((float)pl_draft_noise(sources->seed, step, token) - MEAN_NOISE);
}

void evidence_gather(const evidence_sources *sources, uint32_t step, evidence *out) {
    const history *text = sources->text;
    pl_token last = history_token(text, 0);
    const recycler_entry *after_token = recycler_find(sources->recycled, sources->owner, RECYCLER_ANY, last);
    const recycler_entry *after_pair = recycler_find(sources->recycled, sources->owner, history_token(text, 1), last);
    history_match own[HISTORY_MAX_MATCHES], stored[HISTORY_MAX_MATCHES];
    uint32_t own_count = history_find(text, 0, text, own);
    uint32_t stored_count = sources->replies ? history_find(sources->replies, sources->owner, text, stored) : 0;

    out->count = 0;
    add_resumptions(out, text, own, own_count);
    add_matches(out, own, own_count, FEATURE_REQUEST, text->count - MIN(text->count, sources->prompt_count));
    add_matches(out, stored, stored_count, FEATURE_REPLIES, 0);
    add_recycled(out, after_pair, FEATURE_AFTER_PAIR);
    add_recycled(out, after_token, FEATURE_AFTER_TOKEN);

    float own_longest = longest_match(own, own_count), stored_longest = longest_match(stored, stored_count);
    float token_seen = after_token ? scaled(after_token->seen) : 0;
    float pair_seen = after_pair ? scaled(after_pair->seen) : 0;
    float copying = copying_share(text);
    for (evidence_candidate *c = out->candidates; c < out->candidates + out->count; c++) {
        float *features = c->features;
        features[FEATURE_REQUEST + MATCH_SHORTFALL] = own_longest - features[FEATURE_REQUEST + MATCH_LENGTH];
        features[FEATURE_REPLIES + MATCH_SHORTFALL] = stored_longest - features[FEATURE_REPLIES + MATCH_LENGTH];
        features[FEATURE_AFTER_TOKEN + RECYCLED_SEEN] = token_seen;
        features[FEATURE_AFTER_PAIR + RECYCLED_SEEN] = pair_seen;
        features[FEATURE_COPYING] = copying;
        evidence_add_luck(sources, step, c->token, &features[FEATURE_HEAT], &features[FEATURE_LUCK]);
    }
}
