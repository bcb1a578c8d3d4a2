#include "config/describe.h"

#include "base/mem.h"
#include "base/os.h"
#include "config/members.h"
#include "config/quantization.h"
#include "config/unread_settings.h"

static config_reader begin(const model_family *family, gguf_writer *writer, model_description *out, pl_error *error) {
    *out = (model_description){.family = family, .config.architecture = family->gguf_name};
    return (config_reader){.writer = writer, .model = out, .error = error};
}

/* Drafters and classifiers keep the model_type of the model that they were made from. */
static void refuse_other_tasks(config_reader *r, const json_t *config) {
    static const char *const tasks[] = {"Eagle3",      "CausalLMEagle", "Classification", "QuestionAnswering",
                                        "RewardModel", "Bidirectional"};
    const char *name = json_string_value(json_array_get(json_object_get(config, "architectures"), 0));
    for (size_t i = 0; name && i < COUNT_OF(tasks); i++)
        if (os_strcasestr(name, tasks[i]))
            config_fail(r, PL_ERR_UNSUPPORTED,
                        "architectures: %.96s is not supported, since it does not generate text by itself", name);
}

config_reader describe_begin_json(const model_family *family, const json_t *config, gguf_writer *writer,
                                  model_description *out, pl_error *error) {
    config_reader r = begin(family, writer, out, error);
    r.json = config;
    if (family->multimodal_type && json_read_equals(json_object_get(config, "model_type"), family->multimodal_type)) {
        const json_t *text = json_object_get(config, "text_config");
        if (json_is_object(text))
            r.json = text;
        else
            config_fail(&r, PL_ERR_FORMAT, "text_config is missing");
    }
    const json_t *const levels[] = {config, r.json};
    for (size_t i = 0; i < COUNT_OF(levels); i++) {
        refuse_other_tasks(&r, levels[i]);
        read_quantization(&r, levels[i]);
    }
    if (writer) gguf_put_text(writer, "general.architecture", family->gguf_name);
    return r;
}

config_reader describe_begin_gguf(const model_family *family, const gguf_file *gguf, gguf_writer *writer,
                                  model_description *out, pl_error *error) {
    config_reader r = begin(family, writer, out, error);
    r.gguf = gguf;
    return r;
}

/* Dual chunk attention is plain attention within one chunk and the original context, so the context ends there. */
static pl_status read_dual_chunks(const json_t *json, model_config *config, pl_error *error) {
    const json_t *chunks = json_read_member(json, "dual_chunk_attention_config");
    if (!chunks || (json_is_object(chunks) && !json_object_size(chunks))) return PL_OK;
    uint32_t size = 0, original = INT32_MAX;
    pl_status status = member_count(chunks, "chunk_size", INT32_MAX, &size, error);
    if (status == PL_OK && !size) status = error_set(error, PL_ERR_FORMAT, "chunk_size is missing");
    if (status == PL_OK) status = member_count(chunks, "original_max_position_embeddings", INT32_MAX, &original, error);
    if (status != PL_OK) error_prefix(error, "dual_chunk_attention_config");
    TRY(status);
    size = MIN(size, original);
    config->trained_context = MIN(config->trained_context, size);
    return PL_OK;
}

static void end_json(config_reader *r, const json_t *config) {
    model_description *model = r->model;
    refuse_unread_members(r, r->json);
    if (config != r->json) {
        refuse_unread_members(r, config);
        CONFIG_TRY(r, member_bool(config, "tie_word_embeddings", &model->tied, r->error));
    }
    CONFIG_TRY(r, read_dual_chunks(r->json, &model->config, r->error));
    config_put_count(r, "context_length", model->config.trained_context);
}

pl_status describe_end(config_reader *r, const json_t *config) {
    if (r->understood.failed) CONFIG_TRY(r, error_no_memory(r->error));
    if (r->status == PL_OK && r->json) end_json(r, config);
    if (r->status == PL_OK && r->gguf) refuse_unread_gguf_keys(r);
    buf_free(&r->understood);
    return r->status;
}
