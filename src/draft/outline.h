/* Guesses the text that stands between the values of a constrained reply: whitespace as the reply has used it so far,
 * punctuation, and the next key in the schema's order. One pass can then check all of `",\n  "next_key": "`. */
#pragma once

#include "draft/layout.h"
#include "grammar/matcher.h"
#include "paceline/drafter.h"

/* The riskiest choice that went into a token, from the least risky to the most. */
typedef enum { RISK_LITTLE, RISK_REQUIRED_KEY, RISK_NEW_GAP, RISK_COMMA, RISK_OPTIONAL_KEY, RISK_COUNT } guess_risk;

/* Start from {0}. */
typedef struct {
    reply_layout layout;
    pl_token last;

    /* The last guess, and how much of it has come true. */
    uint32_t count, matched;
    pl_token tokens[PL_DRAFT_MAX_DEPTH];
    guess_risk risks[PL_DRAFT_MAX_DEPTH];

    uint32_t trials[RISK_COUNT], hits[RISK_COUNT];
} reply_outline;

/* Takes in the token that comes at `at`, before the matcher does. */
void outline_follow(reply_outline *o, matcher *m, const matcher_cursor *at, pl_token token);

/* Guesses o->tokens, each with its chance if those before it are right, and returns how many. The grammar may still
 * refuse them. Without memory there are none. */
uint32_t outline_guess(reply_outline *o, matcher *m, const matcher_cursor *at, float chances[PL_DRAFT_MAX_DEPTH]);
