/* Compiles a model's chat template, and the separate one that some models have for chats with tools. */
#include "api/templates.h"

#include "base/mem.h"
#include "base/text.h"
#include "options/engine.h"

static pl_status compile(chat_template_options how, const char *source, const pl_model_options *options,
                         template_slot *slot, pl_error *error) {
    how.source = text_from(source);
    pl_status status = chat_template_create(&how, &slot->compiled, &slot->problem);
    if (status == PL_ERR_MEMORY) return error_no_memory(error);
    if (status == PL_OK) return PL_OK;
    error_prefix(&slot->problem, "chats cannot be served without another chat template");
    notice_send(&(notice_sink){options->on_notice, options->user}, "%s", slot->problem.message);
    return PL_OK;
}

static pl_string token_text(const model_source *model, pl_token token) {
    return token == TOKEN_NONE ? (pl_string){0} : tokenizer_token_bytes(source_tokenizer(model), token);
}

pl_status templates_load(const model_source *model, const pl_model_options *options, model_templates *out,
                         pl_error *error) {
    const model_info *info = source_info(model);
    chat_template_options how = {
        .bos = token_text(model, info->bos_token),
        .eos = token_text(model, info->eos_token),
        .model_parameters = info->parameters,
        .limits = {.steps = options->max_template_steps,
                   .depth = ENGINE_NUMBER(options, max_template_depth),
                   .output_bytes = ENGINE_NUMBER(options, max_template_bytes)},
    };
    if (options->tool_format) TRY(format_find(options->tool_format, &how.format, error));
    const char *source = options->chat_template ? options->chat_template : info->chat_template;
    if (!source) {
        error_write(&out->chat.problem, PL_ERR_UNSUPPORTED,
                    "this model has no chat template and only continues text: send it text, or give it a template");
        return PL_OK;
    }
    out->source = mem_strdup(source);
    if (!out->source) return error_no_memory(error);
    TRY(compile(how, source, options, &out->chat, error));
    if (options->chat_template || !info->tool_chat_template) return PL_OK;
    TRY(compile(how, info->tool_chat_template, options, &out->tool_chat, error));
    out->has_tool_chat = !out->tool_chat.compiled || chat_template_is_for_tools(out->tool_chat.compiled);
    return PL_OK;
}

void templates_free(model_templates *templates) {
    chat_template_destroy(templates->chat.compiled);
    chat_template_destroy(templates->tool_chat.compiled);
    mem_free(templates->source);
}

const template_slot *templates_choose(const model_templates *templates, bool has_tools) {
    return has_tools && templates->has_tool_chat ? &templates->tool_chat : &templates->chat;
}

const char *templates_tool_format(const model_templates *templates) {
    const chat_template *template = templates_choose(templates, true)->compiled;
    return template ? chat_template_format(template)->name : NULL;
}
