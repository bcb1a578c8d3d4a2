#include "layers/head_input.h"

#include "layers/pair.h"
#include "layers/streams.h"

typedef struct {
    backend_linear fc;
    backend_norm hidden_norm, embedding_norm;
    pair_buffers pair;              /* MTP */
    backend_buffer *normed_streams; /* MTP over streams: [rows, count * width] */
} input_weights;

static void load(const layer *self, const layer_tensors *tensors, layer_loader *loader, void *weights) {
    input_weights *w = weights;
    w->fc = load_linear(loader, tensors->at[HEAD_INPUT_FC]);
    w->hidden_norm = load_norm(loader, self, tensors->at[HEAD_INPUT_HIDDEN_NORM]);
    if (self->kind == &dflash_input_kind) return;
    w->embedding_norm = load_norm(loader, self, tensors->at[HEAD_INPUT_EMBEDDING_NORM]);
    w->pair = load_pair(loader, loader->model->width);
    if (self->kind == &mtp_streams_input_kind)
        w->normed_streams = load_stream_scratch(loader, ((const streams_layer *)self)->count).normed;
}

/* ---- MTP ---- */

static void list_mtp_tensors(const layer *self, const model_config *model, tensor_spec *specs) {
    uint32_t width = model->width;
    specs[HEAD_INPUT_FC] = matrix_spec("nextn.eh_proj.weight", "fc.weight", width, 2 * width, BIAS_NONE);
    specs[HEAD_INPUT_HIDDEN_NORM] = norm_spec(self, "nextn.hnorm.weight", "pre_fc_norm_hidden.weight", width);
    specs[HEAD_INPUT_EMBEDDING_NORM] = norm_spec(self, "nextn.enorm.weight", "pre_fc_norm_embedding.weight", width);
}

static void run_mtp(const loaded_layer *self, layer_pass *pass) {
    const input_weights *w = self->weights;
    pair_put_norm(&w->pair, pass, PAIR_EMBEDDING, pass->x, w->embedding_norm);
    PASS_SUBMIT(pass, STAGE_EMBED, OP_NORM, .norm = {pass->context, pass->context_norm, .out = pass->x});
    pair_put_norm(&w->pair, pass, PAIR_STATE, pass->x, w->hidden_norm);
    pass_project(pass, STAGE_EMBED, w->pair.both, (backend_norm){0}, w->fc, pass->x);
}

const layer_kind mtp_input_kind = {
    .description_size = sizeof(layer),
    .weights_size = sizeof(input_weights),
    .list_tensors = list_mtp_tensors,
    .load = load,
    .run = run_mtp,
};

static void list_mtp_streams_tensors(const layer *self, const model_config *model, tensor_spec *specs) {
    list_mtp_tensors(self, model, specs);
    specs[HEAD_INPUT_FC].names.in_folder = "fc_embedding.weight";
    specs[HEAD_INPUT_FC].folder_second_half = "fc_hidden.weight";
    specs[HEAD_INPUT_HIDDEN_NORM].outputs *= ((const streams_layer *)self)->count;
}

static void run_mtp_streams(const loaded_layer *self, layer_pass *pass) {
    const input_weights *w = self->weights;
    pair_put_norm(&w->pair, pass, PAIR_EMBEDDING, pass->x, w->embedding_norm);
    normalise_streams(pass, STAGE_EMBED, pass->context, w->hidden_norm, w->normed_streams);
    for (uint32_t first = 0; first < pass->streams.count * w->pair.width; first += w->pair.width) {
        PASS_SUBMIT(pass, STAGE_EMBED, OP_BLEND, .blend = {w->normed_streams, w->pair.normalised, 0, 1, first});
        pair_put(&w->pair, pass, PAIR_STATE, w->pair.normalised);
        pass_project(pass, STAGE_EMBED, w->pair.both, (backend_norm){0}, w->fc, pass->x);
        PASS_SUBMIT(pass, STAGE_EMBED, OP_COPY_COLUMNS, .copy_columns = {pass->x, pass->streams.values, first});
    }
}

const layer_kind mtp_streams_input_kind = {
    .description_size = sizeof(streams_layer),
    .weights_size = sizeof(input_weights),
    .list_tensors = list_mtp_streams_tensors,
    .load = load,
    .run = run_mtp_streams,
};

/* ---- DFlash ---- */

static void list_dflash_tensors(const layer *self, const model_config *model, tensor_spec *specs) {
    uint32_t width = model->width, taps = ((const dflash_input_layer *)self)->taps;
    specs[HEAD_INPUT_FC] = matrix_spec("fc.weight", "fc.weight", width, taps * width, BIAS_NONE);
    specs[HEAD_INPUT_HIDDEN_NORM] = norm_spec(self, "enc.output_norm.weight", "hidden_norm.weight", width);
}

static void take_dflash_context(const loaded_layer *self, layer_pass *pass) {
    const input_weights *w = self->weights;
    pass_project(pass, STAGE_EMBED, pass->context, (backend_norm){0}, w->fc, pass->x);
    pass->context_norm = w->hidden_norm;
}

const layer_kind dflash_input_kind = {
    .description_size = sizeof(dflash_input_layer),
    .weights_size = sizeof(input_weights),
    .list_tensors = list_dflash_tensors,
    .load = load,
    .take_context = take_dflash_context,
};
