#include "models/families.h"

#include "base/mem.h"
#include "base/text.h"
#include "config/describe.h"
#include "config/members.h"

#define FAMILY(name) extern const model_family name##_family;
#include "models/families.def"
#undef FAMILY

static const model_family *const families[] = {
#define FAMILY(name) &name##_family,
#include "models/families.def"
#undef FAMILY
};

#define IS_A_HEAD "this is a DFlash head, not a model; give it with --dflash, beside the model it was made for"

/* `config` is NULL for a GGUF file. */
static pl_status find_family(pl_string wanted, const json_t *config, const model_family **out, pl_error *error) {
    bool in_gguf = !config;
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        const model_family *family = *out = families[i];
        const char *outer = in_gguf ? NULL : family->multimodal_type;
        if (config && family->fits && !family->fits(config)) continue;
        if (text_is(wanted, in_gguf ? family->gguf_name : family->model_type) || (outer && text_is(wanted, outer)))
            return PL_OK;
    }
    return error_set(error, PL_ERR_UNSUPPORTED,
                     "the architecture %.*s is not supported; models.md in the manual lists those that are",
                     (int)MIN(wanted.length, 64), wanted.data);
}

pl_status describe_from_json(const json_t *config, gguf_writer *writer, model_description *out, pl_error *error) {
    const char *model_type = NULL;
    const model_family *family;
    *out = (model_description){0};
    if (json_object_get(config, "dflash_config")) return error_set(error, PL_ERR_INVALID, IS_A_HEAD);
    TRY(member_text(config, "model_type", &model_type, error));
    if (!model_type) return error_set(error, PL_ERR_FORMAT, "model_type is missing");
    TRY(find_family(text_from(model_type), config, &family, error));
    config_reader r = describe_begin_json(family, config, writer, out, error);
    family->describe(&r);
    return describe_end(&r, config);
}

static pl_status find_gguf_family(const gguf_file *gguf, const model_family **out, pl_error *error) {
    pl_string name = {0};
    TRY(gguf_get_string(gguf, "general.architecture", &name, error));
    pl_status status = !name.data                ? error_set(error, PL_ERR_FORMAT, "general.architecture is missing")
                       : text_is(name, "dflash") ? error_set(error, PL_ERR_INVALID, IS_A_HEAD)
                                                 : find_family(name, NULL, out, error);
    if (status != PL_OK) error_prefix(error, "%s", gguf_path(gguf));
    return status;
}

pl_status describe_from_gguf(const gguf_file *gguf, gguf_writer *writer, model_description *out, pl_error *error) {
    const model_family *family;
    *out = (model_description){0};
    if (!gguf_tensors(gguf)->count)
        return error_set(error, PL_ERR_FORMAT, "%s has no weights; a vocabulary alone can only tokenize",
                         gguf_path(gguf));
    if (gguf_find(gguf, "adapter.type"))
        return error_set(error, PL_ERR_UNSUPPORTED, "%s is an adapter; merge it into its model first", gguf_path(gguf));
    TRY(find_gguf_family(gguf, &family, error));
    config_reader r = describe_begin_gguf(family, gguf, writer, out, error);
    family->describe(&r);
    return describe_end(&r, NULL);
}
