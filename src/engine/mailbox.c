/* Packs a request's events into a byte buffer, and unpacks them for the reader. */
#include "engine/mailbox.h"

#include <stdalign.h>
#include <string.h>

#include "base/clock.h"
#include "base/mem.h"

/* The fixed part of an event. In the buffer it is followed by the alternatives, the logits, the text and the reasoning.
 * Each of the two texts is padded with NULs up to the next multiple of ALIGNMENT. */
typedef struct {
    int64_t t_us;
    pl_event_kind kind;
    pl_origin origin;
    pl_token token;
    float logprob;
    uint32_t top_count, logit_count;
    size_t text_length, reasoning_length;
} record;

enum { ALIGNMENT = alignof(pl_candidate) };

static size_t padding_after(size_t text_length) {
    return ALIGNMENT - text_length % ALIGNMENT;
}

void mailbox_init(mailbox *m, uint32_t vocab_size) {
    *m = (mailbox){.vocab_size = vocab_size};
    pthread_mutex_init(&m->lock, NULL);
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&m->changed, &attributes);
    pthread_condattr_destroy(&attributes);
}

void mailbox_free(mailbox *m) {
    pthread_mutex_destroy(&m->lock);
    pthread_cond_destroy(&m->changed);
    buf_free(&m->posted);
    buf_free(&m->taken);
}

bool mailbox_post(mailbox *m, const pl_event *event) {
    static const char nuls[ALIGNMENT];
    record head = {event->t_us,
                   event->kind,
                   event->origin,
                   event->token,
                   event->logprob,
                   (uint32_t)event->top_count,
                   event->logits ? m->vocab_size : 0,
                   event->text.length,
                   event->reasoning.length};
    pthread_mutex_lock(&m->lock);
    size_t start = m->posted.length, capacity = m->posted.capacity;
    buf_append(&m->posted, &head, sizeof head);
    buf_append(&m->posted, event->top, event->top_count * sizeof *event->top);
    buf_append(&m->posted, event->logits, head.logit_count * sizeof *event->logits);
    buf_append(&m->posted, event->text.data, event->text.length);
    buf_append(&m->posted, nuls, padding_after(event->text.length));
    buf_append(&m->posted, event->reasoning.data, event->reasoning.length);
    buf_append(&m->posted, nuls, padding_after(event->reasoning.length));
    m->memory += m->posted.capacity - capacity;
    bool stored = !m->posted.failed;
    if (!stored) buf_truncate(&m->posted, start);
    pthread_mutex_unlock(&m->lock);
    pthread_cond_signal(&m->changed);
    return stored;
}

void mailbox_close(mailbox *m, const pl_event *last) {
    pthread_mutex_lock(&m->lock);
    m->last = *last;
    m->closed = true;
    pthread_mutex_unlock(&m->lock);
    pthread_cond_signal(&m->changed);
}

static void await_events(mailbox *m, int timeout_ms) {
    int64_t deadline_ns = clock_now_ns() + (int64_t)timeout_ms * 1000000;
    struct timespec deadline = {deadline_ns / 1000000000, deadline_ns % 1000000000};
    while (!m->posted.length && !m->closed) {
        if (timeout_ms < 0)
            pthread_cond_wait(&m->changed, &m->lock);
        else if (pthread_cond_timedwait(&m->changed, &m->lock, &deadline))
            return;
    }
}

/* Swaps the buffers, and says whether the mailbox was closed. */
static bool take_posted(mailbox *m, int timeout_ms) {
    buf spare = m->taken;
    buf_truncate(&spare, 0);
    pthread_mutex_lock(&m->lock);
    if (timeout_ms) await_events(m, timeout_ms);
    m->taken = m->posted;
    m->posted = spare;
    bool closed = m->closed;
    pthread_mutex_unlock(&m->lock);
    m->read_at = 0;
    return closed;
}

static const pl_event *read_record(mailbox *m) {
    record head;
    const char *at = m->taken.data + m->read_at;
    memcpy(&head, at, sizeof head);
    const pl_candidate *top = (const pl_candidate *)(at + sizeof head);
    const float *logits = (const float *)(top + head.top_count);
    const char *text = (const char *)(logits + head.logit_count);
    const char *reasoning = text + head.text_length + padding_after(head.text_length);
    m->read_at = (size_t)(reasoning - m->taken.data) + head.reasoning_length + padding_after(head.reasoning_length);
    m->current = (pl_event){
        .size = sizeof(pl_event),
        .kind = head.kind,
        .origin = head.origin,
        .t_us = head.t_us,
        .text = {text, head.text_length},
        .reasoning = {reasoning, head.reasoning_length},
        .token = head.token,
        .logprob = head.logprob,
        .top = head.top_count ? top : NULL,
        .top_count = head.top_count,
        .stop_index = -1,
        .logits = head.logit_count ? logits : NULL,
    };
    return &m->current;
}

const pl_event *mailbox_next(mailbox *m, int timeout_ms) {
    if (m->last_was_read) return NULL;
    if (m->read_at < m->taken.length) return read_record(m);
    bool closed = take_posted(m, timeout_ms);
    if (m->taken.length) return read_record(m);
    m->last_was_read = closed;
    return closed ? &m->last : NULL;
}
