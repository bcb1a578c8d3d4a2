/* A multi-token prediction head joins the target's last hidden state with the next token's embedding, and takes the
 * result through one block that is built like one of the target's. */
#include "models/mtp.h"

#include "layers/embedding.h"
#include "layers/head_input.h"
#include "layers/output.h"

static const tensor_rename renames[] = {{"output_norm.weight", .in_gguf = "shared_head_norm.weight"}, {0}};

static pl_status add(model_config *body, const layer *description, uint32_t block, norm_settings norm,
                     pl_error *error) {
    layer *added = model_config_add(body, description);
    if (!added) return error_no_memory(error);
    added->block = block;
    added->norm = norm;
    return PL_OK;
}

pl_status mtp_describe(const model_description *target, head_description *out, pl_error *error) {
    const model_config *model = &target->config;
    *out = (head_description){
        {HEAD_MTP, model->width, model->vocab_size, .taps = {model->blocks - 1}, .tap_count = 1, .logit_scale = 1},
        {.family = target->family,
         .config = {model->architecture, 1, model->width, model->vocab_size,
                    .trained_context = model->trained_context}},
    };
    if (!target->has_mtp)
        return error_set(error, PL_ERR_INVALID,
                         "only those of Qwen3-Next and the Qwen3.5 family can be used, and this model is %s",
                         model->architecture);
    if (target->draft_blocks > 1)
        return error_set(error, PL_ERR_UNSUPPORTED, "a head of more than one layer is not supported");

    model_config *body = &out->body.config;
    const norm_settings norm = model->layers[0]->norm;
    const embedding_layer embedding = {.base.kind = &embedding_kind, .borrowed = true};
    const output_layer output = {.base = {.kind = &output_kind, .renames = renames}, .borrowed = true};
    TRY(add(body, &embedding.base, NO_BLOCK, norm, error));
    TRY(add(body, &(layer){.kind = &mtp_input_kind}, NO_BLOCK, norm, error));
    for (uint32_t i = 0; i < model->layer_count; i++)
        if (model->layers[i]->block == target->mtp_block) TRY(add(body, model->layers[i], 0, norm, error));
    return add(body, &output.base, NO_BLOCK, norm, error);
}
