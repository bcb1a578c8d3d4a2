#include "models/heads/describe.h"

#include "base/mem.h"
#include "config/describe.h"
#include "models/heads/parts.h"

static const head_family *begin(head_kind kind, const model_config *target, head_description *out) {
    *out = (head_description){.config = {kind, target->width, target->vocab_size, .logit_scale = 1}};
    return head_drafts_blocks(kind) ? &dflash_head : kind == HEAD_EAGLE3 ? &eagle3_head : &gemma4_assistant_head;
}

/* Each trainer nests a head's settings in its own way. A setting may stand at either level, and the inner one wins.
 * NULL when out of memory. */
static json_t *flatten(const json_t *config) {
    static const char *const inner[] = {"text_config", "transformer_layer_config", "eagle_config", "dspark_config",
                                        "dflash_config"};
    json_t *flat = json_deep_copy(config);
    for (size_t i = 0; flat && i < COUNT_OF(inner); i++) {
        json_t *members = json_object_get(config, inner[i]);
        if (!json_is_object(members) || json_object_update(flat, members) == 0) continue;
        json_decref(flat);
        return NULL;
    }
    json_object_del(flat, "architectures"); /* a model with a head's name there would be refused */
    return flat;
}

pl_status head_describe_json(const json_t *config, const tensor_table *tensors, const model_config *target,
                             head_description *out, pl_error *error) {
    const head_family *family = begin(head_kind_of_json(config), target, out);
    json_t *flat = flatten(config);
    if (!flat) return error_no_memory(error);
    config_reader r = describe_begin_json(&family->files, flat, NULL, &out->body, error);
    family->describe(&(head_reader){&r, target, tensors, &out->config});
    pl_status status = describe_end(&r, flat);
    json_decref(flat);
    return status;
}

pl_status head_describe_gguf(const gguf_file *gguf, const model_config *target, head_description *out,
                             pl_error *error) {
    const head_family *family = begin(head_kind_of_gguf(gguf), target, out);
    config_reader r = describe_begin_gguf(&family->files, gguf, NULL, &out->body, error);
    family->describe(&(head_reader){&r, target, gguf_tensors(gguf), &out->config});
    return describe_end(&r, NULL);
}
