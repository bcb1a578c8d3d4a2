#include "models/families.h"

#include "base/mem.h"
#include "base/text.h"
#include "config/describe.h"
#include "config/members.h"
#include "models/head_kind.h"

#define FAMILY(name) extern const model_family name##_family;
#include "models/families.def"
#undef FAMILY

static const model_family *const families[] = {
#define FAMILY(name) &name##_family,
#include "models/families.def"
#undef FAMILY
};

static pl_status refuse_head(head_kind kind, pl_error *error) {
    return error_set(error, PL_ERR_INVALID,
                     "this is a model's %s, not a model; give it with -md, beside the model it was made for",
                     head_title(kind));
}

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

pl_status describe_from_json(const json_t *config, const conversion *to, model_description *out, pl_error *error) {
    const char *model_type = NULL;
    const model_family *family;
    *out = (model_description){0};
    if (head_kind_of_json(config) != NOT_A_HEAD) return refuse_head(head_kind_of_json(config), error);
    TRY(member_text(config, "model_type", &model_type, error));
    if (!model_type) return error_set(error, PL_ERR_FORMAT, "model_type is missing");
    TRY(find_family(text_from(model_type), config, &family, error));
    config_reader r = describe_begin_json(family, config, to ? to->writer : NULL, out, error);
    r.keeps_head = to && to->keeps_head;
    family->describe(&r);
    return describe_end(&r, config);
}

static pl_status find_gguf_family(const gguf_file *gguf, head_kind wanted, const model_family **out, pl_error *error) {
    pl_string name = {0};
    TRY(gguf_get_string(gguf, "general.architecture", &name, error));
    head_kind kind = head_kind_of_gguf(gguf);
    pl_status status = !name.data       ? error_set(error, PL_ERR_FORMAT, "general.architecture is missing")
                       : kind != wanted ? refuse_head(kind, error)
                                        : find_family(name, NULL, out, error);
    if (status != PL_OK) error_prefix(error, "%s", gguf_path(gguf));
    return status;
}

pl_status describe_from_gguf(const gguf_file *gguf, const conversion *to, model_description *out, pl_error *error) {
    const model_family *family;
    *out = (model_description){0};
    if (!gguf_tensors(gguf)->count)
        return error_set(error, PL_ERR_FORMAT, "%s has no weights; a vocabulary alone can only tokenize",
                         gguf_path(gguf));
    if (gguf_find(gguf, "adapter.type"))
        return error_set(error, PL_ERR_UNSUPPORTED, "%s is an adapter; merge it into its model first", gguf_path(gguf));
    TRY(find_gguf_family(gguf, NOT_A_HEAD, &family, error));
    config_reader r = describe_begin_gguf(family, gguf, to ? to->writer : NULL, out, error);
    r.keeps_head = to && to->keeps_head;
    family->describe(&r);
    return describe_end(&r, NULL);
}

pl_status describe_from_mtp_file(const gguf_file *gguf, uint32_t vocab_size, model_description *out, pl_error *error) {
    const model_family *family;
    *out = (model_description){0};
    TRY(find_gguf_family(gguf, HEAD_MTP, &family, error));
    config_reader r = describe_begin_gguf(family, gguf, NULL, out, error);
    r.borrowed_vocab_size = vocab_size;
    family->describe(&r);
    return describe_end(&r, NULL);
}
