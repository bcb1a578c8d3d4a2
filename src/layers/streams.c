#include "layers/streams.h"

stream_scratch load_stream_scratch(layer_loader *loader, uint32_t count) {
    stream_scratch scratch = {.normed = load_buffer(loader, "normed streams", count * loader->model->width)};
    scratch.gates = load_buffer(loader, "streams' gates", count * loader->model->width);
    return scratch;
}

void normalise_streams(layer_pass *pass, pass_stage stage, const backend_buffer *in, backend_norm norm,
                       backend_buffer *out) {
    PASS_SUBMIT(pass, stage, OP_NORM, .norm = {in, norm, out, .groups = pass->streams.count});
}

/* ---- Starting the streams ---- */

typedef struct {
    residual_streams streams;
    uint32_t width;
} start_weights;

static void list_no_tensors(const layer *self, const model_config *model, tensor_spec *specs) {
    (void)self, (void)model, (void)specs;
}

static void summarize(const layer *self, model_summary *summary) {
    summary->streams = ((const streams_layer *)self)->count;
}

static void load_start(const layer *self, const layer_tensors *tensors, layer_loader *loader, void *weights) {
    (void)tensors;
    uint32_t count = ((const streams_layer *)self)->count, width = loader->model->width;
    start_weights *w = weights;
    *w = (start_weights){.streams.count = count, .width = width};
    w->streams.values = load_buffer(loader, "residual streams", count * width);
    w->streams.shares = load_buffer(loader, "streams' shares", count);
    w->streams.mix = load_buffer(loader, "streams' mix", width);
    w->streams.kept_values = load_logit_buffer(loader, "kept residual streams", count * width);
    w->streams.kept_shares = load_logit_buffer(loader, "kept streams' shares", count);
}

static void run_start(const loaded_layer *self, layer_pass *pass) {
    const start_weights *w = self->weights;
    pass->streams = w->streams;
    for (uint32_t stream = 0; stream < w->streams.count; stream++)
        PASS_SUBMIT(pass, STAGE_EMBED, OP_COPY_COLUMNS,
                    .copy_columns = {pass->x, w->streams.values, stream * w->width});
}

const layer_kind stream_start_kind = {
    .description_size = sizeof(streams_layer),
    .weights_size = sizeof(start_weights),
    .list_tensors = list_no_tensors,
    .summarize = summarize,
    .load = load_start,
    .run = run_start,
};

/* ---- Mixing them ---- */

enum { NORM, DOWN, INJECT, UP, TENSORS };

typedef struct {
    backend_norm norm;
    backend_linear down, inject, up;
    stream_scratch scratch;
    backend_buffer *hidden; /* [rows, rank] */
} mixer_weights;

static void list_mixer_tensors(const layer *self, const model_config *model, tensor_spec *specs) {
#define NAMES(in_gguf, in_folder)                                                                                      \
    {                                                                                                                  \
        {in_gguf "_norm.weight", in_folder ".hc_norm.weight"},                                                         \
            {in_gguf "_down.weight", in_folder ".input_mix_weight_down.weight"},                                       \
            {in_gguf "_inject.weight", in_folder ".block_inject_weight.weight"},                                       \
            {in_gguf "_up.weight", in_folder ".input_mix_weight_up.weight"}, {in_gguf "_down_inject.weight", NULL},    \
    }
    /* The last of each is the tensor in which newer GGUF files join DOWN and INJECT. */
    static const tensor_names all_names[][TENSORS + 1] = {
        [STREAMS_FOR_MIXER] = NAMES("hc_attn", "attn_hyper_connection"),
        [STREAMS_FOR_FEED_FORWARD] = NAMES("hc_ffn", "mlp_hyper_connection"),
        [STREAMS_FOR_OUTPUT] = NAMES("output_hc", "hyper_connection_mixer"),
    };
#undef NAMES
    const streams_layer *s = (const streams_layer *)self;
    const tensor_names *names = all_names[s->reader];
    uint32_t all = s->count * model->width;
    specs[NORM] = norm_spec(self, names[NORM].in_gguf, names[NORM].in_folder, all);
    specs[DOWN] = matrix_spec(names[DOWN].in_gguf, names[DOWN].in_folder, s->rank, all, BIAS_NONE);
    specs[UP] = matrix_spec(names[UP].in_gguf, names[UP].in_folder, all, s->rank, BIAS_NONE);
    if (s->reader == STREAMS_FOR_OUTPUT) return;
    specs[INJECT] = matrix_spec(names[INJECT].in_gguf, names[INJECT].in_folder, s->count, all, BIAS_NONE);
    specs[DOWN].host = specs[INJECT].host = (tensor_host){names[TENSORS], .outputs = s->rank + s->count};
    specs[INJECT].host.first = s->rank;
}

static void load_mixer(const layer *self, const layer_tensors *tensors, layer_loader *loader, void *weights) {
    const streams_layer *s = (const streams_layer *)self;
    mixer_weights *w = weights;
    w->norm = load_norm(loader, self, tensors->at[NORM]);
    w->down = load_linear(loader, tensors->at[DOWN]);
    w->inject = load_linear(loader, tensors->at[INJECT]);
    w->up = load_linear(loader, tensors->at[UP]);
    w->scratch = load_stream_scratch(loader, s->count);
    w->hidden = load_buffer(loader, "streams' hidden", s->rank);
}

static void run_mixer(const loaded_layer *self, layer_pass *pass) {
    const streams_layer *s = (const streams_layer *)self->description;
    const mixer_weights *w = self->weights;
    const residual_streams *streams = &pass->streams;
    normalise_streams(pass, STAGE_STREAMS, streams->values, w->norm, w->scratch.normed);
    PASS_SUBMIT(pass, STAGE_STREAMS, OP_PROJECT,
                .project = {w->scratch.normed, .count = s->reader == STREAMS_FOR_OUTPUT ? 1 : 2,
                            .linears = {w->down, w->inject}, .outs = {w->hidden, streams->shares}});
    PASS_SUBMIT(pass, STAGE_STREAMS, OP_SCALE, .scale = {w->hidden, .gain = 1 / (float)s->count});
    PASS_SUBMIT(pass, STAGE_STREAMS, OP_GATE, .gate = {w->hidden, w->hidden, GATING_SIGMOID}); /* which is SiLU */
    pass_project(pass, STAGE_STREAMS, w->hidden, (backend_norm){0}, w->up, w->scratch.gates);
    PASS_SUBMIT(pass, STAGE_STREAMS, OP_MIX_STREAMS,
                .mix_streams = {w->scratch.normed, w->scratch.gates, streams->mix});
}

const layer_kind stream_mixer_kind = {
    .description_size = sizeof(streams_layer),
    .weights_size = sizeof(mixer_weights),
    .list_tensors = list_mixer_tensors,
    .load = load_mixer,
    .run = run_mixer,
};
