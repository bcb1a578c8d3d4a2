/* Decides when an engine that is already serving loads more of its weights. It loads whenever it is idle, and between
 * steps it gives loading a multiple of the time that those steps lost to reading weights. Runs on the engine thread. */
#pragma once

#include "runner/runner.h"

typedef struct {
    runner *model;
    notice_sink notices;

    /* Called once, when the runner needs its tensors no longer. May be NULL. */
    void (*on_loaded)(void *user);
    void *user;

    /* The rest starts as zero. */
    uint64_t bytes_left;
    bool has_failed;    /* the last try failed. The next comes only after a step */
    int64_t owed_us;    /* loading goes before the next step while this is positive */
    int64_t reading_us; /* as the runner last gave it */
    int64_t spent_us;   /* on loading, and on reading inside passes */
} background_load;

void background_load_start(background_load *l);

/* Counts what the passes since the last call spent on reading weights. */
void background_load_note_pass(background_load *l);
void background_load_note_step(background_load *l, int64_t elapsed_us);

/* Whether there is loading to do: in an engine that is idle, or else before its next step. */
bool background_load_is_due(const background_load *l, bool is_idle);

/* Loads for a few milliseconds. */
void background_load_advance(background_load *l);
