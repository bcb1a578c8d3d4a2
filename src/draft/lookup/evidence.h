/* Gathers the tokens that might come next in a text, and what speaks for each. */
#pragma once

#include "draft/lookup/history.h"
#include "draft/lookup/recycler.h"

/* What is known of a token from the matches in one history. Lengths and counts are on a logarithmic scale. */
enum {
    MATCH_FOUND,
    MATCH_LENGTH,    /* of its longest */
    MATCH_SHORTFALL, /* from the longest match of any token */
    MATCH_LEADS,     /* it follows the newest of the longest matches */
    MATCH_COUNT,
    MATCH_VOTE, /* its share of the matches, the longer weighing more */
    MATCH_FEATURES,
};

/* And from one entry of the recycler. */
enum { RECYCLED_SHARE, RECYCLED_ROOT /* of the share */, RECYCLED_SEEN, RECYCLED_FEATURES };

/* A change to any of these needs new weights: see tools/fit_lookup.py. */
enum {
    FEATURE_REQUEST = 0,
    FEATURE_REPLIES = FEATURE_REQUEST + MATCH_FEATURES,
    FEATURE_AFTER_TOKEN = FEATURE_REPLIES + MATCH_FEATURES,
    FEATURE_AFTER_PAIR = FEATURE_AFTER_TOKEN + RECYCLED_FEATURES,
    FEATURE_IN_OUTPUT = FEATURE_AFTER_PAIR + RECYCLED_FEATURES, /* its longest match in the request */
    FEATURE_RESUMES,  /* a match that lies just past where a copy broke off, by the length of that copy */
    FEATURE_REPLACES, /* it comes next if the tokens since then replaced as many of the original */
    FEATURE_INSERTS,  /* it comes next if they were inserted */
    FEATURE_COPYING,  /* the share of the latest tokens that repeat a pair */
    FEATURE_HEAT,     /* the temperature */
    FEATURE_LUCK,     /* its sampling noise, times the temperature */
    FEATURE_COUNT,
};

enum { EVIDENCE_MAX_CANDIDATES = 24 };

typedef struct {
    pl_token token;
    float features[FEATURE_COUNT];
} evidence_candidate;

typedef struct {
    evidence_candidate candidates[EVIDENCE_MAX_CANDIDATES];
    uint32_t count;
} evidence;

/* One request's view of what is remembered. */
typedef struct {
    history *text;    /* its prompt and output */
    history *replies; /* NULL when it may not use them */
    recycler *recycled;
    uint64_t owner; /* within `replies` and `recycled` */
    uint32_t prompt_count;
    float temperature;
    uint64_t seed;
} evidence_sources;

/* `step` is the output index of the token to come. */
void evidence_gather(const evidence_sources *sources, uint32_t step, evidence *out);

/* A token's features, or NULL if it is not a candidate and may not become one. */
float *evidence_features(evidence *e, pl_token token, bool may_add);

/* Sets the two features that describe sampling. */
void evidence_add_luck(const evidence_sources *sources, uint32_t step, pl_token token, float *heat, float *luck);
