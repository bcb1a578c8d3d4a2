/* A model on the CPU backend, without an engine. */
#pragma once

#include "backend/cpu/cpu.h"
#include "runner/model.h"

typedef struct {
    const kernels *kernels;
    uint32_t threads, max_rows, page_count;
    kv_type kv;
    backend *(*wrap)(backend *inner); /* or NULL; the result owns `inner` */
    uint32_t max_taps;
    uint32_t states;    /* recurrent ones; 0 is one */
    bool windows_apart; /* in a pool of page_count more */
    uint32_t context;   /* as in model_options */
    bool defers;        /* likewise */
    expert_budget experts;
} rig_options;

typedef struct {
    pool *threads;
    backend *device;
    runner *model;
    uint64_t expert_hits, expert_misses; /* in rig_logits */
} model_rig;

/* Close the rig even if this fails. */
pl_status rig_open(const model_config *config, const layer_tensors *tensors, const rig_options *options, model_rig *rig,
                   pl_error *error);
void rig_close(model_rig *rig);

/* Runs one sequence, `chunk` rows at a time, and stores the logits of every position. */
pl_status rig_logits(model_rig *rig, const pl_token *tokens, uint32_t count, uint32_t chunk, float *logits,
                     pl_error *error);
