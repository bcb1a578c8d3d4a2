/* Keeps track of where the output has got to in a request's predicted output, and finds that place again after the two
 * have differed. */
#pragma once

#include "paceline/paceline.h"

enum { ECHO_GRADES = 7 };

/* Set the first two fields, and zero the rest. */
typedef struct {
    pl_token *tokens; /* the caller's */
    uint32_t count;

    uint32_t next;                                   /* the place that the output is thought to have reached */
    uint32_t matched;                                /* how many tokens before it agree with the output */
    uint32_t anchor;                                 /* the last place that was reached for sure */
    uint32_t trials[ECHO_GRADES], hits[ECHO_GRADES]; /* by the length of the match */
} echo;

/* Call this each time that `output` has grown by one token. */
void echo_follow(echo *e, const pl_token *output, uint32_t length);

/* The guesses are the tokens from e->tokens + e->next on. Returns how many there are, up to `most`, and gives the
 * chance of each if those before it are right. */
uint32_t echo_guess(const echo *e, uint32_t most, float *chances);
