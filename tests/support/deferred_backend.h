/* A backend that behaves like a device: work happens only at `wait`, its buffer handles cannot be dereferenced, and
 * reading before waiting fails the test. It owns `inner`. */
#pragma once

#include "backend/backend.h"

backend *deferred_backend_wrap(backend *inner);

/* How a backend that picks behaves, and what it was asked to do. Touch it only while the backend is not in use. */
typedef struct {
    uint32_t vocab_size; /* of the models on it */
    uint64_t free_bytes;
    float logit_error;   /* logits are too large by this share */
    bool picks_wrongly;  /* it gives any token but the right one */
    uint32_t fail_every; /* one in this many waits for work that verifies slots reports a failure; 0 is none */
    int64_t *clock_ns;   /* may be NULL; advanced in `wait` by what the passes since the last would cost: */
    int64_t flushed_pass_ns, awaited_pass_ns;

    uint64_t waits, flushes, flushed_rows, rows_read, pages_moved, timed_passes, failures;
} device_probe;

/* The same, named "mock", with all that a device has beyond the CPU. Its picks are the host sampler's; what `read`
 * returns is freed as early as the contract allows. */
backend *deferred_backend_wrap_picking(backend *inner, device_probe *probe);

/* Where a pointer into its slots really points, for a drafter that stands in for a kernel. */
pl_token *deferred_backend_reveal(void *memory);
