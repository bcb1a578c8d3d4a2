#include "runner/forward.h"

#include "base/clock.h"
#include "base/mem.h"

layer_pass forward_begin(const transformer *m, const batch *rows, pl_error *error) {
    return (layer_pass){m->device, rows, m->x, m->kept_x, rows->row_count, .logits = m->logits, .error = error};
}

/* Whether the layer ends the block whose output the batch wants as its tap number `tap`. */
static bool feeds_tap(const transformer *m, const batch *rows, uint32_t index, uint32_t tap) {
    uint32_t block = m->layers[index].description->block;
    return MIN(rows->tap_layers[tap], m->base.layers - 1) == block && m->layers[index + 1].description->block != block;
}

static bool is_tapped(const transformer *m, const batch *rows, uint32_t index) {
    for (uint32_t tap = 0; tap < rows->tap_count; tap++)
        if (feeds_tap(m, rows, index, tap)) return true;
    return false;
}

/* Whether the layer's output is needed for every row, because it is tapped or is convolved along the rows. */
static bool finishes_every_row(const transformer *m, const batch *rows, uint32_t index) {
    return m->layers[index].description->branch.conv_taps || is_tapped(m, rows, index);
}

/* The layers after this one store nothing for later rows, so they need only the rows whose logits are wanted. */
static uint32_t last_to_need_every_row(const transformer *m, const batch *rows) {
    uint32_t index = m->layer_count - 1;
    while (index && !m->layers[index].keeps_state && !finishes_every_row(m, rows, index)) index--;
    return index;
}

/* A single stream goes through the buffer for the next layer's input, which is free until the next mixer fills it. */
static const backend_buffer *tapped_rows(const transformer *m, layer_pass *pass, uint32_t tapped) {
    if (tapped < m->base.layers) return pass->x;
    PASS_SUBMIT(pass, STAGE_STREAMS, OP_BLEND,
                .blend = {pass->streams.values, pass->streams.mix, 0, 1, (tapped - m->base.layers) * m->base.width});
    return pass->streams.mix;
}

static void copy_taps(const transformer *m, layer_pass *pass, uint32_t index) {
    for (uint32_t tap = 0; tap < pass->batch->tap_count; tap++) {
        if (!feeds_tap(m, pass->batch, index, tap)) continue;
        const backend_buffer *rows = tapped_rows(m, pass, pass->batch->tap_layers[tap]);
        PASS_SUBMIT(pass, pass->last_stage, OP_COPY_COLUMNS, .copy_columns = {rows, m->taps, tap * m->base.width});
    }
}

int64_t forward_submit(const transformer *m, layer_pass *pass) {
    int64_t embedded_at_us = clock_now_us();
    uint32_t last = last_to_need_every_row(m, pass->batch);
    for (uint32_t i = 0; i < m->layer_count; i++) {
        const loaded_layer *l = &m->layers[i];
        pass->may_drop_rows = i == last && !finishes_every_row(m, pass->batch, i);
        if (l->description->kind->run) l->description->kind->run(l, pass);
        copy_taps(m, pass, i);
        if (i == last) pass_keep_logit_rows(pass);
        /* On a device with its own clock the lookup is only queued, and its time is part of the pass's span. */
        if (i == 0 && !m->device->span) embedded_at_us = clock_now_us();
    }
    if (pass->batch->picks) PASS_SUBMIT(pass, STAGE_PICK, OP_PICK, .pick = {pass->logits});
    return embedded_at_us;
}

void forward_submit_context(const transformer *m, layer_pass *pass) {
    for (const loaded_layer *l = m->layers; l < m->layers + m->layer_count; l++)
        if (l->description->kind->take_context) l->description->kind->take_context(l, pass);
}

void forward_keep_rows(const transformer *m, layer_pass *pass, const uint32_t *kept) {
    for (const loaded_layer *l = m->layers; l < m->layers + m->layer_count; l++)
        if (l->description->kind->keep_rows) l->description->kind->keep_rows(l, pass, kept);
}

static void report_times(const transformer *m, const layer_pass *pass, batch_result *result) {
    if (pass->has_span) result->span_ms = pass->span.ended_ms - pass->span.began_ms;
    if (!pass->batch->time_ops) return;
    double busy_ms = 0;
    for (pass_stage stage = 0; stage < STAGES; stage++) {
        busy_ms += pass->stage_ms[stage];
        if (stage == STAGE_PICK ? pass->has_span : m->stages >> stage & 1)
            result->ops[result->op_count++] = (pl_op_time){pass_stage_name(stage), pass->stage_ms[stage]};
    }
    if (!pass->has_span) return;
    result->ops[result->op_count++] = (pl_op_time){"gpu_busy", busy_ms};
    result->ops[result->op_count++] = (pl_op_time){"gpu_idle", result->span_ms - busy_ms};
}

pl_status forward_read_rows(const transformer *m, backend_buffer *buffer, uint32_t first, uint32_t count, float **rows,
                            size_t *stride, pl_error *error) {
    *rows = m->device->read(m->device, buffer, first, count, stride);
    return *rows ? PL_OK : error_set(error, PL_ERR_IO, "cannot read a pass's results back from the device");
}

pl_status forward_finish(const transformer *m, layer_pass *pass, batch_result *result) {
    const batch *rows = pass->batch;
    *result = (batch_result){0};
    if (!rows->time_ops) pass_wait(pass);
    if (m->device->take_expert_reads) result->experts = m->device->take_expert_reads(m->device);
    TRY(pass->status);
    report_times(m, pass, result);
    if (m->device->slots) result->slots = m->device->slots(m->device);
    if (rows->logit_row_count && rows->picks) result->picks = m->device->picked(m->device);
    if (rows->logit_row_count && !rows->picks)
        TRY(forward_read_rows(m, pass->logits, 0, rows->logit_row_count, &result->logits, &result->logit_stride,
                              pass->error));
    float *taps = NULL;
    if (rows->tap_count)
        TRY(forward_read_rows(m, m->taps, 0, rows->row_count, &taps, &result->context_stride, pass->error));
    result->context = taps;
    return PL_OK;
}
