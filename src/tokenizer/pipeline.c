/* Builds the stages from their description in tokenizer.json. What is not understood is refused by name. */
#include "base/mem.h"
#include "base/text.h"
#include "tokenizer/internal.h"

typedef pl_status stage_reader(tokenizer *t, const json_t *stage, pl_error *error);

static pl_string string_in(const json_t *object, const char *key) {
    return json_read_string(json_object_get(object, key));
}

static bool flag_in(const json_t *object, const char *key, bool absent) {
    const json_t *value = json_read_member(object, key);
    return value ? json_is_true(value) : absent;
}

static bool has_type(const json_t *stage, const char *type) {
    return text_is(string_in(stage, "type"), type);
}

void tokenizer_write_refusal(const char *what, pl_string value, pl_error *error) {
    buf name = {0};
    json_write_string(&name, value.data, MIN(value.length, 80));
    error_write(error, PL_ERR_UNSUPPORTED, "the %s %s is not supported", what, buf_text(&name));
    buf_free(&name);
}

static pl_status refuse(const char *what, const json_t *stage, const char *key, pl_error *error) {
    return tokenizer_refuse(what, string_in(stage, key), error);
}

/* The position of the value of `key` in `names`, or -1. */
static int choice_in(const json_t *stage, const char *key, const char *const *names, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (text_is(string_in(stage, key), names[i])) return (int)i;
    return -1;
}

/* Reads a stage, or each member of a Sequence. The JSON reader has bounded the depth. */
static pl_status read_stages(tokenizer *t, const json_t *stage, const char *members, stage_reader *read,
                             pl_error *error) {
    if (!stage) return PL_OK;
    if (!has_type(stage, "Sequence")) return read(t, stage, error);
    const json_t *list = json_object_get(stage, members);
    if (!json_is_array(list)) return error_set(error, PL_ERR_FORMAT, "a Sequence has no \"%s\"", members);
    for (size_t i = 0; i < json_array_size(list); i++)
        TRY(read_stages(t, json_array_get(list, i), members, read, error));
    return PL_OK;
}

static pl_status read_pattern(const json_t *stage, pattern *out, pl_error *error) {
    const json_t *choice = json_object_get(stage, "pattern");
    bool is_regex = json_object_get(choice, "Regex") != NULL;
    return pattern_compile(string_in(choice, is_regex ? "Regex" : "String"), is_regex, out, error);
}

static pl_status read_normalizer(tokenizer *t, const json_t *stage, pl_error *error) {
    static const char *const forms[] = {"NFD", "NFC", "NFKD", "NFKC"};
    if (t->normalizer.count == NORMALIZER_MAX_STEPS)
        return error_set(error, PL_ERR_UNSUPPORTED, "the normalizer has more than %d steps", NORMALIZER_MAX_STEPS);
    normalize_step *step = &t->normalizer.steps[t->normalizer.count++];
    int form = choice_in(stage, "type", forms, COUNT_OF(forms));
    if (form >= 0) {
        *step = (normalize_step){.kind = NORMALIZE_UNICODE, .compose = form % 2, .compatibility = form >= 2};
        return PL_OK;
    }
    bool prepends = has_type(stage, "Prepend");
    if (!prepends && !has_type(stage, "Replace")) return refuse("normalizer", stage, "type", error);
    step->kind = prepends ? NORMALIZE_PREPEND : NORMALIZE_REPLACE;
    pl_string content = string_in(stage, prepends ? "prepend" : "content");
    buf_append(&step->content, content.data, content.length);
    if (step->content.failed) return error_no_memory(error);
    return prepends ? PL_OK : read_pattern(stage, &step->pattern, error);
}

static pl_status add_step(tokenizer *t, split_step step, pl_error *error) {
    if (t->splitter.count == SPLITTER_MAX_STEPS)
        return error_set(error, PL_ERR_UNSUPPORTED, "the pre-tokenizer has more than %d steps", SPLITTER_MAX_STEPS);
    t->splitter.steps[t->splitter.count++] = step;
    return PL_OK;
}

static pattern *last_pattern(tokenizer *t) {
    return &t->splitter.steps[t->splitter.count - 1].pattern;
}

static pl_status add_split(tokenizer *t, const char *regex, split_behavior behavior, pl_error *error) {
    TRY(add_step(t, (split_step){.kind = STEP_SPLIT, .behavior = behavior}, error));
    return pattern_compile(text_from(regex), true, last_pattern(t), error);
}

static pl_status read_split(tokenizer *t, const json_t *stage, pl_error *error) {
    static const char *const behaviors[] = {"Isolated", "Removed", "MergedWithPrevious", "MergedWithNext",
                                            "Contiguous"};
    int behavior = choice_in(stage, "behavior", behaviors, COUNT_OF(behaviors));
    if (behavior < 0) return refuse("Split behavior", stage, "behavior", error);
    split_step step = {.kind = STEP_SPLIT, .behavior = behavior, .invert = flag_in(stage, "invert", false)};
    TRY(add_step(t, step, error));
    return read_pattern(stage, last_pattern(t), error);
}

static pl_status read_metaspace_prefix(const json_t *stage, prefix_scheme *out, pl_error *error) {
    static const char *const schemes[] = {"never", "first", "always"};
    if (!text_is(string_in(stage, "replacement"), SPACE_MARK))
        return refuse("Metaspace replacement", stage, "replacement", error);
    int scheme = flag_in(stage, "add_prefix_space", true) ? PREFIX_ALWAYS : PREFIX_NEVER;
    if (json_read_member(stage, "prepend_scheme"))
        scheme = choice_in(stage, "prepend_scheme", schemes, COUNT_OF(schemes));
    if (scheme < 0) return refuse("Metaspace prepend_scheme", stage, "prepend_scheme", error);
    *out = scheme;
    return PL_OK;
}

static pl_status read_metaspace(tokenizer *t, const json_t *stage, pl_error *error) {
    split_step step = {.kind = STEP_MARK_SPACES};
    TRY(read_metaspace_prefix(stage, &step.prefix, error));
    TRY(add_step(t, step, error));
    return flag_in(stage, "split", true) ? add_split(t, SPACE_MARK, SPLIT_WITH_NEXT, error) : PL_OK;
}

static pl_status read_byte_level(tokenizer *t, const json_t *stage, pl_error *error) {
    t->byte_level = true;
    if (flag_in(stage, "add_prefix_space", true))
        TRY(add_step(t, (split_step){.kind = STEP_PREFIX_SPACE, .prefix = PREFIX_ALWAYS}, error));
    return flag_in(stage, "use_regex", true) ? add_split(t, GPT2_PATTERN, SPLIT_ISOLATED, error) : PL_OK;
}

static pl_status read_pre_tokenizer(tokenizer *t, const json_t *stage, pl_error *error) {
    if (t->byte_level) return refuse("pre-tokenizer ByteLevel followed by", stage, "type", error);
    if (has_type(stage, "ByteLevel")) return read_byte_level(t, stage, error);
    if (has_type(stage, "Split")) return read_split(t, stage, error);
    if (has_type(stage, "Metaspace")) return read_metaspace(t, stage, error);
    if (!has_type(stage, "Digits")) return refuse("pre-tokenizer", stage, "type", error);
    return add_split(t, "\\p{N}", flag_in(stage, "individual_digits", false) ? SPLIT_ISOLATED : SPLIT_CONTIGUOUS,
                     error);
}

/* Decoding undoes the vocabulary's spelling. All that a decoder may choose is whether the first space goes. */
static pl_status read_decoder(tokenizer *t, const json_t *stage, pl_error *error) {
    if (has_type(stage, "ByteLevel") || has_type(stage, "ByteFallback") || has_type(stage, "Fuse")) return PL_OK;
    if (has_type(stage, "Replace") && text_is(string_in(json_object_get(stage, "pattern"), "String"), SPACE_MARK) &&
        text_is(string_in(stage, "content"), " "))
        return PL_OK;
    if (has_type(stage, "Metaspace")) {
        prefix_scheme prefix;
        TRY(read_metaspace_prefix(stage, &prefix, error));
        t->strips_prefix = prefix != PREFIX_NEVER;
        return PL_OK;
    }
    t->strips_prefix = has_type(stage, "Strip") && text_is(string_in(stage, "content"), " ") &&
                       json_integer_value(json_object_get(stage, "start")) == 1 &&
                       json_integer_value(json_object_get(stage, "stop")) == 0;
    return t->strips_prefix ? PL_OK : refuse("decoder", stage, "type", error);
}

static pl_status read_post_processor(tokenizer *t, const json_t *stage, pl_error *error) {
    if (has_type(stage, "ByteLevel")) return PL_OK; /* it only moves offsets */
    if (!has_type(stage, "TemplateProcessing")) return refuse("post-processor", stage, "type", error);
    t->has_template = true;
    const json_t *pieces = json_object_get(stage, "single"), *tokens = json_object_get(stage, "special_tokens");
    pl_token *end = &t->opening;
    for (size_t i = 0; i < json_array_size(pieces); i++) {
        const json_t *special = json_object_get(json_array_get(pieces, i), "SpecialToken");
        if (!special) {
            end = &t->closing;
            continue;
        }
        const json_t *ids = json_object_get(json_object_get(tokens, string_in(special, "id").data), "ids");
        if (*end != TOKEN_NONE || json_array_size(ids) > 1)
            return error_set(error, PL_ERR_UNSUPPORTED, "a TemplateProcessing may add only one token at each end");
        const json_t *id = json_array_get(ids, 0);
        if (!json_is_integer(id) || (uint64_t)json_integer_value(id) >= t->vocab.size)
            return error_set(error, PL_ERR_FORMAT, "the post-processor adds a token that the vocabulary lacks");
        *end = (pl_token)json_integer_value(id);
    }
    return PL_OK;
}

static pl_status read_added_token(tokenizer *t, const json_t *item, normalizer_scratch *scratch, pl_error *error) {
    pl_string content = string_in(item, "content");
    const json_t *id = json_object_get(item, "id");
    if (!content.length || !json_is_integer(id))
        return error_set(error, PL_ERR_FORMAT, "an added token lacks its content or its id");
    added_token token = {.id = vocab_find(&t->vocab, content.data, content.length),
                         .control = flag_in(item, "special", false),
                         .lstrip = flag_in(item, "lstrip", false),
                         .rstrip = flag_in(item, "rstrip", false),
                         .single_word = flag_in(item, "single_word", false)};
    if (token.id == TOKEN_NONE) {
        TRY(vocab_add(&t->vocab, json_integer_value(id), content, KIND_ADDED, error));
        token.id = (pl_token)json_integer_value(id);
    }
    t->vocab.entries[token.id].kind = token.control ? KIND_CONTROL : KIND_ADDED;
    if (!flag_in(item, "normalized", !token.control)) return added_insert(&t->raw_added, content, token, error);
    segment normal = {.data = content.data, .length = content.length};
    TRY(normalizer_apply(&t->normalizer, scratch, &normal, error));
    return added_insert(&t->normalized_added, (pl_string){normal.data, normal.length}, token, error);
}

static pl_status read_added_tokens(tokenizer *t, const json_t *list, pl_error *error) {
    normalizer_scratch scratch = {0};
    pl_status status = PL_OK;
    for (size_t i = 0; i < json_array_size(list) && status == PL_OK; i++)
        status = read_added_token(t, json_array_get(list, i), &scratch, error);
    normalizer_scratch_free(&scratch);
    return status;
}

pl_status tokenizer_check_model(const json_t *root, pl_error *error) {
    static const char *const affixes[] = {"continuing_subword_prefix", "end_of_word_suffix"};
    const json_t *model = json_object_get(root, "model");
    if (json_read_member(model, "type") && !has_type(model, "BPE"))
        return refuse("tokenizer model", model, "type", error);
    for (size_t i = 0; i < COUNT_OF(affixes); i++)
        if (string_in(model, affixes[i]).length) return refuse(affixes[i], model, affixes[i], error);
    if (json_number_value(json_object_get(model, "dropout")) != 0)
        return error_set(error, PL_ERR_UNSUPPORTED, "BPE dropout is not supported");
    return PL_OK;
}

static void read_model_options(tokenizer *t, const json_t *model) {
    t->byte_fallback = flag_in(model, "byte_fallback", false);
    t->ignore_merges = flag_in(model, "ignore_merges", false);
    t->fuse_unknown = flag_in(model, "fuse_unk", false);
    pl_string unknown = string_in(model, "unk_token");
    t->unknown = vocab_find(&t->vocab, unknown.data, unknown.length);
}

pl_status tokenizer_read_pipeline(tokenizer *t, const json_t *root, pl_error *error) {
    TRY(read_stages(t, json_read_member(root, "normalizer"), "normalizers", read_normalizer, error));
    TRY(read_stages(t, json_read_member(root, "pre_tokenizer"), "pretokenizers", read_pre_tokenizer, error));
    TRY(read_stages(t, json_read_member(root, "decoder"), "decoders", read_decoder, error));
    TRY(read_added_tokens(t, json_object_get(root, "added_tokens"), error));
    TRY(read_stages(t, json_read_member(root, "post_processor"), "processors", read_post_processor, error));
    read_model_options(t, json_object_get(root, "model"));
    return PL_OK;
}
