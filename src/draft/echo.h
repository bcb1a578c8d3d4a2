/* Follows a request's predicted text beside its output, and finds its place again after they differ. Pure. */
#pragma once

#include "paceline/paceline.h"

enum { ECHO_GRADES = 7 };

/* Set the first two, and zero the rest. */
typedef struct {
    pl_token *tokens; /* the caller's */
    uint32_t count;

    uint32_t next;                                   /* the place that the output is thought to have reached */
    uint32_t matched;                                /* how many tokens before it agree with the output */
    uint32_t anchor;                                 /* the last place that was reached for sure */
    uint32_t trials[ECHO_GRADES], hits[ECHO_GRADES]; /* by the length of the match */
} echo;

/* `output` has grown by one token. */
void echo_follow(echo *e, const pl_token *output, uint32_t length);

/* Up to `most` guesses, from e->tokens + e->next on, each with its chance if those before it are right. */
uint32_t echo_guess(const echo *e, uint32_t most, float *chances);
