#include "layers/pass.h"

#include "base/clock.h"

const char *pass_stage_name(pass_stage stage) {
    static const char *const names[STAGES] = {"embed",         "qkv",        "rope_store", "attention",
                                              "attention_out", "ffn_up",     "ffn_down",   "output_head",
                                              "experts",       "recurrence", "streams",    "pick"};
    return names[stage];
}

static bool uses_device_clock(const layer_pass *pass) {
    return pass->status == PL_OK && pass->batch->time_span && pass->device->span;
}

void pass_wait(layer_pass *pass) {
    pl_status status = pass->device->wait(pass->device, pass->error);
    if (status != PL_OK) pass->status = status;
    if (!uses_device_clock(pass)) return;
    device_span last = pass->device->span(pass->device);
    pass->span = (device_span){pass->has_span ? pass->span.began_ms : last.began_ms, last.ended_ms};
    pass->has_span = true;
}

static void submit_and_time(layer_pass *pass, pass_stage stage, const backend_op *op) {
    int64_t start = clock_now_ns();
    pass->device->submit(pass->device, op);
    pass_wait(pass);
    if (uses_device_clock(pass)) {
        device_span last = pass->device->span(pass->device);
        pass->stage_ms[stage] += last.ended_ms - last.began_ms;
    } else {
        pass->stage_ms[stage] += (double)(clock_now_ns() - start) / 1e6;
    }
}

void pass_submit(layer_pass *pass, pass_stage stage, backend_op *op) {
    if (pass->status != PL_OK || !pass->rows) return;
    op->batch = pass->batch;
    op->rows = pass->rows;
    op->only_logit_rows = pass->only_logit_rows;
    pass->stages_seen |= 1u << stage;
    pass->last_stage = stage;
    if (pass->is_trial) {
        if (!pass->unsupported && !pass->device->supports(pass->device, op))
            pass->unsupported = backend_op_extension(op) ? backend_op_extension(op) : backend_op_name(op->kind);
    } else if (pass->batch->time_ops) {
        submit_and_time(pass, stage, op);
    } else {
        pass->device->submit(pass->device, op);
    }
}

void pass_project(layer_pass *pass, pass_stage stage, const backend_buffer *in, backend_norm norm,
                  backend_linear linear, backend_buffer *out) {
    PASS_SUBMIT(pass, stage, OP_PROJECT, .project = {in, norm, 1, {linear}, .outs = {out}});
}

const backend_buffer *pass_rope_angles(layer_pass *pass, const loaded_rope *rope) {
    if (!(pass->ropes_computed >> rope->index & 1))
        PASS_SUBMIT(pass, STAGE_ROPE_STORE, OP_ROTARY_TABLE,
                    .rotary_table = {rope->frequencies, rope->gain, rope->angles, rope->lead});
    pass->ropes_computed |= 1u << rope->index;
    return rope->angles;
}

void pass_keep_logit_rows(layer_pass *pass) {
    if (pass->only_logit_rows) return;
    pass->only_logit_rows = true;
    pass->rows = pass->batch->logit_row_count;
    pass->ropes_computed = 0;
    pass->has_per_layer_lookups = false;
    PASS_SUBMIT(pass, STAGE_ATTENTION_OUT, OP_GATHER, .gather = {pass->x, pass->kept_x});
    pass->x = pass->kept_x;

    residual_streams *streams = &pass->streams;
    if (!streams->count) return;
    PASS_SUBMIT(pass, STAGE_STREAMS, OP_GATHER, .gather = {streams->values, streams->kept_values});
    PASS_SUBMIT(pass, STAGE_STREAMS, OP_GATHER, .gather = {streams->shares, streams->kept_shares});
    streams->values = streams->kept_values;
    streams->shares = streams->kept_shares;
}
