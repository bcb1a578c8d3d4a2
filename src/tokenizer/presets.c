#include "tokenizer/presets.h"

#include "base/json_node.h"
#include "base/mem.h"
#include "tokenizer/tokenizer.h"

#define CONTRACTIONS "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
#define LEAD "[^\\r\\n\\p{L}\\p{N}]?"
#define UPPER "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]"
#define LOWER "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]"
#define SPACES "\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"

#define LLAMA3 CONTRACTIONS "|" LEAD "\\p{L}+|\\p{N}{1,3}| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|" SPACES
#define QWEN2 CONTRACTIONS "|" LEAD "\\p{L}+|\\p{N}| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|" SPACES
#define QWEN35 CONTRACTIONS "|" LEAD "[\\p{L}\\p{M}]+|\\p{N}| ?[^\\s\\p{L}\\p{M}\\p{N}]+[\\r\\n]*|" SPACES
#define TEKKEN LEAD UPPER "*" LOWER "+|" LEAD UPPER "+" LOWER "*|\\p{N}| ?[^\\s\\p{L}\\p{N}]+[\\r\\n/]*|" SPACES

typedef struct {
    const char *names[3]; /* the first is the one that is written */
    const char *split;    /* a pattern to split on first, or NULL */
    bool gpt2_split, nfc, ignore_merges, add_bos;
} preset;

static const preset presets[] = {
    {{"gpt-2"}, .gpt2_split = true},
    {{"smollm"}, "\\p{N}", .gpt2_split = true},
    {{"llama-bpe", "llama3", "llama-v3"}, LLAMA3, .ignore_merges = true, .add_bos = true},
    {{"smaug-bpe", "dbrx"}, LLAMA3, .ignore_merges = false},
    {{"qwen2", "deepseek-r1-qwen"}, QWEN2, .nfc = true},
    {{"qwen35"}, QWEN35, .nfc = true},
    {{"tekken"}, TEKKEN, .ignore_merges = true, .add_bos = true},
};

/* Takes over `root`, a description as tokenizer.json would give it. NULL means that memory ran out. */
static pl_status read_description(tokenizer *t, json_t *root, pl_error *error) {
    pl_status status = root ? tokenizer_read_pipeline(t, root, error) : error_no_memory(error);
    json_decref(root);
    return status;
}

static pl_status apply(tokenizer *t, const preset *p, pl_error *error) {
    json_t *steps = json_array();
    if (p->split)
        steps = node_append(
            steps, json_pack("{ss ss s{ss}}", "type", "Split", "behavior", "Isolated", "pattern", "Regex", p->split));
    steps = node_append(
        steps, json_pack("{ss sb sb}", "type", "ByteLevel", "add_prefix_space", false, "use_regex", p->gpt2_split));
    json_t *root = NODE_OBJECT({"model", json_pack("{sb}", "ignore_merges", p->ignore_merges)},
                               {"normalizer", p->nfc ? json_pack("{ss}", "type", "NFC") : json_null()},
                               {"pre_tokenizer", json_pack("{ss so}", "type", "Sequence", "pretokenizers", steps)});
    return read_description(t, root, error);
}

pl_status preset_apply(tokenizer *t, pl_string name, bool *add_bos, pl_error *error) {
    for (const preset *p = presets; p < presets + COUNT_OF(presets); p++) {
        for (size_t i = 0; i < COUNT_OF(p->names) && p->names[i]; i++) {
            if (!text_is(name, p->names[i])) continue;
            *add_bos = p->add_bos;
            return apply(t, p, error);
        }
    }
    if (!name.length)
        return error_set(error, PL_ERR_UNSUPPORTED, "tokenizer.ggml.pre is missing; convert the model again");
    return tokenizer_refuse("tokenizer.ggml.pre", name, error);
}

pl_status preset_apply_sentencepiece(tokenizer *t, bool add_space_prefix, pl_error *error) {
    json_t *steps = json_array();
    if (add_space_prefix) steps = node_append(steps, json_pack("{ss ss}", "type", "Prepend", "prepend", SPACE_MARK));
    steps = node_append(steps,
                        json_pack("{ss s{ss} ss}", "type", "Replace", "pattern", "String", " ", "content", SPACE_MARK));
    json_t *root = NODE_OBJECT({"model", json_pack("{sb}", "byte_fallback", true)},
                               {"normalizer", json_pack("{ss so}", "type", "Sequence", "normalizers", steps)});
    t->strips_prefix = add_space_prefix;
    return read_description(t, root, error);
}

static bool splits_alike(const splitter *a, const splitter *b) {
    if (a->count != b->count) return false;
    for (size_t i = 0; i < a->count; i++) {
        const split_step *x = &a->steps[i], *y = &b->steps[i];
        if (x->kind != y->kind || x->behavior != y->behavior || x->invert != y->invert ||
            !x->pattern.regex != !y->pattern.regex ||
            !text_equals(text_of(&x->pattern.source), text_of(&y->pattern.source)))
            return false;
    }
    return true;
}

pl_status preset_name_of(const tokenizer *t, const char **name, pl_error *error) {
    *name = NULL;
    for (const preset *p = presets; p < presets + COUNT_OF(presets); p++) {
        tokenizer *candidate;
        TRY(tokenizer_create(&candidate, error));
        pl_status status = apply(candidate, p, error);
        bool alike = status == PL_OK && splits_alike(&t->splitter, &candidate->splitter);
        if (alike && (!*name || p->ignore_merges == t->ignore_merges)) *name = p->names[0];
        tokenizer_destroy(candidate);
        TRY(status);
    }
    return PL_OK;
}
