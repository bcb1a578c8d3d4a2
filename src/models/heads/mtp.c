/* A multi-token prediction head joins the target's last hidden state with the next token's embedding, and takes the
 * result through a block that is built like one of the target's. */
#include "models/heads/mtp.h"

#include "layers/head_input.h"
#include "layers/streams.h"
#include "models/families.h"
#include "models/heads/parts.h"

static void add(config_reader *r, uint32_t block, const layer *description, const tensor_rename *renames) {
    add_layer(r, block, description);
    if (r->status == PL_OK) r->model->config.layers[r->model->config.layer_count - 1]->renames = renames;
}

static void add_blocks(config_reader *r, const model_description *target) {
    for (uint32_t block = 0; block < MTP_MAX_BLOCKS && target->mtp_layers[block]; block++) {
        layer *const *first = &target->config.layers[target->mtp_layers[block]];
        for (layer *const *each = first; (*each)->block == (*first)->block; each++)
            add(r, block, *each, block ? target->mtp->second_renames : (*each)->renames);
        r->model->config.blocks++;
    }
}

/* With several residual streams, the head reads each of them, and has a mixer of its own before the output head. */
static void describe(const head_reader *h, const model_description *target) {
    config_reader *r = h->r;
    const model_config *model = h->target;
    const tensor_rename *renames = target->mtp->renames;
    uint32_t streams = model_config_summary(model).streams;
    layer *const *last = &model->layers[model->layer_count - 1];
    output_layer output = *(const output_layer *)*last;
    output.borrowed = true;
    r->norm = model->layers[0]->norm;
    if (!streams) add_tap(h, model->blocks - 1);
    for (uint32_t stream = 0; stream < streams; stream++) h->head->taps[h->head->tap_count++] = model->blocks + stream;

    add(r, NO_BLOCK, &(embedding_layer){.base.kind = &embedding_kind, .borrowed = true}.base, renames);
    if (streams) add(r, NO_BLOCK, model->layers[1], renames);
    const streams_layer input = {{.kind = streams ? &mtp_streams_input_kind : &mtp_input_kind}, .count = streams};
    add(r, NO_BLOCK, &input.base, renames);
    add_blocks(r, target);
    if (streams) add(r, NO_BLOCK, last[-1], renames);
    add(r, NO_BLOCK, &output.base, renames);
}

static void check_file(config_reader *r, const model_description *holder, const model_description *target) {
    if (holder->mtp != target->mtp)
        config_fail(r, PL_ERR_INVALID, "it was made for a %s model, but this one is %s", holder->config.architecture,
                    target->config.architecture);
    expect_same(r, "hidden size", holder->config.width, target->config.width);
    expect_same(r, "vocabulary size", holder->config.vocab_size, target->config.vocab_size);
    expect_same(r, "number of layers", holder->config.blocks, target->config.blocks);
}

/* `holder` describes the files that hold the head, which may be the target's. */
static pl_status describe_in(const model_description *holder, const model_description *target, head_description *out,
                             pl_error *error) {
    const model_config *model = &target->config;
    *out = (head_description){
        {HEAD_MTP, model->width, model->vocab_size, .logit_scale = 1},
        {.family = target->family,
         .config = {model->architecture, 0, model->width, model->vocab_size, .trained_context = model->trained_context},
         .file_is_not_interleaved = holder->file_is_not_interleaved},
    };
    config_reader r = {.model = &out->body, .error = error};
    check_file(&r, holder, target);
    if (!target->mtp) config_fail(&r, PL_ERR_INVALID, "a %s model has none that Paceline can use", model->architecture);
    if (holder->draft_blocks > 1) config_fail(&r, PL_ERR_UNSUPPORTED, "a head of more than one layer is not supported");
    if (target->mtp) describe(&(head_reader){&r, model, .head = &out->config}, target);
    return r.status;
}

pl_status mtp_describe(const model_description *target, head_description *out, pl_error *error) {
    return describe_in(target, target, out, error);
}

pl_status mtp_describe_gguf(const gguf_file *gguf, const model_description *target, head_description *out,
                            pl_error *error) {
    model_description holder;
    pl_status status = describe_from_mtp_file(gguf, target->config.vocab_size, &holder, error);
    if (status == PL_OK) status = describe_in(&holder, target, out, error);
    model_config_free(&holder.config);
    return status;
}
