/* Asks an engine one thing after another, and prints each reply: the answer on stdout, reasoning on stderr. */
#pragma once

#include <signal.h>

#include "cli/sampling_flags.h"

typedef struct {
    pl_engine *engine;
    const sampling_flags *sampling;
    const char *system; /* may be NULL */
    pl_string schema;   /* of each answer; NULL data for none */
    bool raw;           /* continue each text by itself, with no template and no history */
    bool json, stats;
    const volatile sig_atomic_t *interrupted; /* may be NULL; while nonzero, a reply is cut short */

    json_t *history;   /* the messages so far, the system message included; NULL before the first reply */
    bool context_full; /* the last reply ended for lack of room */
} conversation;

/* On failure the history is as it was. */
pl_status conversation_ask(conversation *c, const char *text, size_t length, pl_error *error);

/* Forgets the history, and frees it. */
void conversation_clear(conversation *c);
