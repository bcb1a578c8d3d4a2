/* A drafter that knows what the hash-state model will say, and misbehaves to order. It also checks, with assertions,
 * that its caller keeps the contract, so it is for the main thread. */
#pragma once

#include "paceline/drafter.h"
#include "sample/sampler.h"

typedef enum {
    VICE_NONE,
    VICE_RAGGED,  /* random lengths, confidences and sources */
    VICE_BAD_IDS, /* now and then, as are the rest */
    VICE_TOO_LONG,
    VICE_BAD_CONFIDENCE,
    VICE_FAILS, /* in any member that can */
    VICE_MISCOUNTS,
    VICES,
} drafter_vice;

typedef struct {
    /* Set these, then call test_drafter_init. They may be changed between steps. */
    const char *name;
    drafter_vice vice;
    float accuracy, confidence; /* a proposal is right this often, and says `confidence` */
    pl_token wrong_token;       /* what a wrong one is, unless that is right */
    bool minimal;               /* has no optional member */
    bool puts_off;              /* it reports a backlog, and follows tokens only when it drafts */
    int64_t *clock_ns;          /* may be NULL; advanced by the next two */
    int64_t ns_a_position, ns_a_token_followed;
    uint64_t random;

    pl_drafter base;
    sampler *sampler;
    uint32_t vocab_size;
    uint64_t joins, rows_held, previews, finishes, candidates, checkpoint_tokens;
} test_drafter;

void test_drafter_init(test_drafter *d, pool *threads, uint32_t vocab_size);
void test_drafter_free(test_drafter *d);
