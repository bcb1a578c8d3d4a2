/* One forward pass in progress: what its layers share, and the way that their operations go to the backend. */
#pragma once

#include "layers/load.h"

/* The parts of a pass whose times are reported (docs/statistics.md). */
typedef enum {
    STAGE_EMBED,
    STAGE_QKV,
    STAGE_ROPE_STORE,
    STAGE_ATTENTION,
    STAGE_ATTENTION_OUT,
    STAGE_FFN_UP,
    STAGE_FFN_DOWN,
    STAGE_OUTPUT_HEAD,
    STAGE_EXPERTS,
    STAGE_RECURRENCE,
    STAGE_STREAMS,
    STAGE_PICK,
    STAGES
} pass_stage;

const char *pass_stage_name(pass_stage stage);

/* Several residual streams (streams.h). The pass's `x` is then only their mean, which draft heads may tap. */
typedef struct {
    uint32_t count;                            /* 0 in a model with one stream */
    backend_buffer *values;                    /* [rows, count * width] */
    backend_buffer *mix;                       /* [rows, width]: the input of the next layer */
    backend_buffer *shares;                    /* [rows, count]: decide how much of its output each stream takes */
    backend_buffer *kept_values, *kept_shares; /* take the places of those two when `kept_x` takes that of `x` */
} residual_streams;

struct layer_pass {
    backend *device;
    const batch *batch;

    /* The residual stream, [rows, width]. Once no later layer needs the other rows, `x` becomes `kept_x`, which has
     * only those whose logits are wanted, and `rows` becomes their number. That may be 0, which ends the pass. */
    backend_buffer *x, *kept_x;
    uint32_t rows;
    bool only_logit_rows; /* that has happened */
    bool may_drop_rows; /* the running layer is the last to need every row, so it may call pass_keep_logit_rows early */

    residual_streams streams;
    chosen_groups chosen_groups; /* by the last indexer, for the attention that follows it */

    backend_buffer *logits; /* [logit rows, vocab_size] */
    backend_buffer *extra;  /* what a layer gives the caller beside the logits, if any does */

    /* For a draft head: hidden states, a row for each of the batch's, and the norm that they go through. */
    const backend_buffer *context;
    backend_norm context_norm;
    bool is_chained;            /* they are the head's own, from the pass before, and not the target's */
    const backend_buffer *pair; /* [rows, 2 * width]: see branch_settings.reads_pair */

    /* In a trial nothing is submitted. The backend is only asked whether it supports each operation. */
    bool is_trial;
    const char *unsupported; /* the name of the first that it does not */

    uint32_t ropes_computed;    /* a bit for each loaded_rope's index */
    bool has_per_layer_lookups; /* the embeddings that per_layer_embedding.c needs are there for the present rows */
    uint32_t stages_seen;       /* a bit for each pass_stage */
    pass_stage last_stage;
    double stage_ms[STAGES];
    device_span span; /* on the device's clock, of the work that has been waited for */
    bool has_span;
    pl_status status;
    pl_error *error;
};

/* Fills in the operation's batch and rows, and submits it. If the batch has time_ops, it also waits and times it. */
void pass_submit(layer_pass *pass, pass_stage stage, backend_op *op);

/* PASS_SUBMIT(pass, STAGE_EMBED, OP_EMBED, .embed = {...}) */
#define PASS_SUBMIT(pass, stage, ...) pass_submit(pass, stage, &(backend_op){__VA_ARGS__})

/* out = linear(norm(in)) */
void pass_project(layer_pass *pass, pass_stage stage, const backend_buffer *in, backend_norm norm,
                  backend_linear linear, backend_buffer *out);

/* Waits for the backend, and on a device that has a clock of its own extends `span`. */
void pass_wait(layer_pass *pass);

/* The cosines and sines of the rows' positions. The first layer to ask in a pass computes them. */
const backend_buffer *pass_rope_angles(layer_pass *pass, const loaded_rope *rope);

/* Drops the rows whose logits are not wanted, unless that has been done. */
void pass_keep_logit_rows(layer_pass *pass);
