/* A queue of one request's events, from the engine thread to one reader. The engine appends to one buffer while the
 * reader works through another, and the reader swaps them. So a reader that keeps up causes no allocation, and a slow
 * one never holds up the engine. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/buf.h"

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    uint32_t vocab_size; /* how many logits an event has, if it has any */
    buf posted;          /* under the lock */
    bool closed;
    pl_event last;        /* PL_EVENT_DONE, kept apart so that it cannot fail */
    atomic_size_t memory; /* of both buffers, in bytes */

    buf taken; /* the rest is the reader's */
    size_t read_at;
    pl_event current;
    bool last_was_read;
} mailbox;

void mailbox_init(mailbox *m, uint32_t vocab_size);
void mailbox_free(mailbox *m);

/* Copies the event with its texts, alternatives and logits. False when out of memory. */
bool mailbox_post(mailbox *m, const pl_event *event);

/* Sends the final event. What it points to is not copied, and must live as long as the mailbox. */
void mailbox_close(mailbox *m, const pl_event *last);

const pl_event *mailbox_next(mailbox *m, int timeout_ms);
