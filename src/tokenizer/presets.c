#include "tokenizer/presets.h"

#include "base/json_node.h"
#include "base/mem.h"
#include "tokenizer/sample_splits.h"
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
#define O200K_OF(upper, lower, slash)                                                                                  \
    LEAD upper "*" lower "+" CONTRACTIONS "?|" LEAD upper "+" lower "*" CONTRACTIONS                                   \
               "?|\\p{N}{1,3}| ?[^\\s\\p{L}\\p{N}]+[\\r\\n" slash "]*|" SPACES
#define O200K O200K_OF(UPPER, LOWER, "/")
#define KIMI "[\\p{Han}]+|" O200K_OF(PATTERN_UPPER_BUT_HAN, PATTERN_LOWER_BUT_HAN, "")

#define DEEPSEEK3_WORDS                                                                                                \
    "[!-/:-@\\[-`{-~][A-Za-z]+|[^\\r\\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\\r\\n]*|" SPACES
#define DEEPSEEK3_CJK "[\\x{4E00}-\\x{9FA5}\\x{3040}-\\x{30FF}]+"
#define DEEPSEEK_CJK "[\\x{800}-\\x{9FA5}\\x{AC00}-\\x{D7FF}]+"
#define DEEPSEEK_MARKS "\\s?[!-/:-~\\x{FF01}-\\x{FF0F}\\x{FF1A}-\\x{FF5E}\\x{2018}-\\x{201F}\\x{3000}-\\x{3002}]+"
/* DeepSeek LLM lists most of the letters that have a case, but not all, so no Unicode property can stand in. */
#define DEEPSEEK_LETTERS                                                                                               \
    "A-Za-z\\x{B5}\\x{C0}-\\x{D6}\\x{D8}-\\x{F6}\\x{F8}-\\x{1BA}\\x{1BC}-\\x{1BF}\\x{1C4}-\\x{293}"                    \
    "\\x{295}-\\x{2AF}\\x{370}-\\x{373}\\x{376}\\x{377}\\x{37B}-\\x{37D}\\x{37F}\\x{386}\\x{388}-\\x{38A}\\x{38C}"     \
    "\\x{38E}-\\x{3A1}\\x{3A3}-\\x{3F5}\\x{3F7}-\\x{481}\\x{48A}-\\x{52F}\\x{531}-\\x{556}\\x{10A0}-\\x{10C5}"         \
    "\\x{13A0}-\\x{13F5}\\x{13F8}-\\x{13FD}\\x{1C90}-\\x{1CBA}\\x{1CBD}-\\x{1CBF}\\x{1D00}-\\x{1D2B}"                  \
    "\\x{1D6B}-\\x{1D77}\\x{1D79}-\\x{1D9A}\\x{1E00}-\\x{1F15}\\x{1F18}-\\x{1F1D}\\x{1F20}-\\x{1F45}"                  \
    "\\x{1F48}-\\x{1F4D}\\x{1F50}-\\x{1F57}\\x{1F59}\\x{1F5B}\\x{1F5D}\\x{1F5F}-\\x{1F7D}\\x{1F80}-\\x{1FB4}"          \
    "\\x{1FB6}-\\x{1FBC}\\x{1FBE}\\x{1FC2}-\\x{1FC4}\\x{1FC6}-\\x{1FCC}\\x{1FD0}-\\x{1FD3}\\x{1FD6}-\\x{1FDB}"         \
    "\\x{1FE0}-\\x{1FEC}\\x{1FF2}-\\x{1FF4}\\x{1FF6}-\\x{1FFC}\\x{2102}\\x{2107}\\x{210A}-\\x{2113}\\x{2115}"          \
    "\\x{2119}-\\x{211D}\\x{2124}\\x{2126}\\x{2128}\\x{212A}-\\x{212D}\\x{212F}-\\x{2134}\\x{2139}"                    \
    "\\x{213C}-\\x{213F}\\x{2145}-\\x{2149}\\x{214E}\\x{2183}\\x{2184}\\x{2C00}-\\x{2C7B}\\x{2C7E}-\\x{2CE4}"          \
    "\\x{2CEB}-\\x{2CEE}\\x{2CF2}\\x{2CF3}\\x{A640}-\\x{A66D}\\x{A680}-\\x{A69B}\\x{A722}-\\x{A76F}"                   \
    "\\x{A771}-\\x{A787}\\x{A78B}-\\x{A78E}\\x{AB70}-\\x{ABBF}\\x{FB00}-\\x{FB06}\\x{FB13}-\\x{FB17}"                  \
    "\\x{FF21}-\\x{FF3A}\\x{FF41}-\\x{FF5A}\\x{10400}-\\x{1044F}\\x{104B0}-\\x{104D3}\\x{104D8}-\\x{104FB}"            \
    "\\x{10C80}-\\x{10CB2}\\x{10CC0}-\\x{10CF2}\\x{118A0}-\\x{118DF}\\x{1E900}-\\x{1E943}"

typedef struct {
    const char *names[6];  /* the first is the one that is written */
    const char *splits[6]; /* patterns, each of which cuts the pieces that the one before it gives */
    bool first_joins_next; /* a match of the first pattern starts a piece, and is not a piece by itself */
    bool nfc, ignore_merges, add_bos;
} preset;

/* Each row is what the family's tokenizer.json says, where llama.cpp only comes close to that. */
static const preset presets[] = {
    {{"gpt-2", "phi-2", "granite-docling"}, .splits = {GPT2_PATTERN}},
    {{"mpt", "olmo"}, {GPT2_PATTERN}, .nfc = true},
    {{"smollm", "starcoder", "refact"}, .splits = {"\\p{N}", GPT2_PATTERN}},
    {{"command-r"}, {"\\p{N}", GPT2_PATTERN}, .nfc = true},
    {{"falcon"}, .splits = {"[\\p{P}$+<=>^~|`]+", GPT2_PATTERN, "[0-9][0-9][0-9]"}},
    {{"llama-bpe", "llama3", "llama-v3", "falcon3", "lfm2"}, {LLAMA3}, .ignore_merges = true, .add_bos = true},
    {{"glm4", "glm5"}, {LLAMA3}, .ignore_merges = true},
    {{"smaug-bpe", "dbrx", "chatglm-bpe"}, .splits = {LLAMA3}},
    {{"qwen2", "deepseek-r1-qwen"}, {QWEN2}, .nfc = true},
    {{"qwen35"}, {QWEN35}, .nfc = true},
    {{"tekken", "pixtral"}, {TEKKEN}, .ignore_merges = true, .add_bos = true},
    {{"gpt-4o", "llama4"}, {O200K}, .ignore_merges = true},
    {{"kimi-k2"}, {KIMI}, .ignore_merges = true},
    {{"laguna"}, {"(?:\\r?\\n)+(?!\\r?\\n)", QWEN2}, .first_joins_next = true},
    {{"deepseek-v3"}, .splits = {"\\p{N}{1,3}", DEEPSEEK3_CJK, DEEPSEEK3_WORDS}},
    {{"deepseek-coder"}, .splits = {"[\\r\\n]", "\\s?\\p{L}+", "\\s?\\p{P}+", DEEPSEEK_CJK, "\\p{N}"}},
    {{"deepseek-llm"},
     .splits = {"[\\r\\n]", "\\s?[" DEEPSEEK_LETTERS "]+", DEEPSEEK_MARKS, "\\s+$", DEEPSEEK_CJK, "\\p{N}"}},
};

/* Takes over `root`, a description as tokenizer.json would give it. NULL means that memory ran out. */
static pl_status read_description(tokenizer *t, json_t *root, pl_error *error) {
    pl_status status = root ? tokenizer_read_pipeline(t, root, error) : error_no_memory(error);
    json_decref(root);
    return status;
}

static pl_status apply(tokenizer *t, const preset *p, pl_error *error) {
    json_t *steps = json_array();
    for (size_t i = 0; i < COUNT_OF(p->splits) && p->splits[i]; i++) {
        const char *behavior = i == 0 && p->first_joins_next ? "MergedWithNext" : "Isolated";
        steps = node_append(
            steps, json_pack("{ss ss s{ss}}", "type", "Split", "behavior", behavior, "pattern", "Regex", p->splits[i]));
    }
    steps =
        node_append(steps, json_pack("{ss sb sb}", "type", "ByteLevel", "add_prefix_space", false, "use_regex", false));
    json_t *root = NODE_OBJECT({"model", json_pack("{sb}", "ignore_merges", p->ignore_merges)},
                               {"normalizer", p->nfc ? json_pack("{ss}", "type", "NFC") : json_null()},
                               {"pre_tokenizer", json_pack("{ss so}", "type", "Sequence", "pretokenizers", steps)});
    return read_description(t, root, error);
}

pl_status preset_apply(tokenizer *t, pl_string name, const bool *nfc, bool *add_bos, pl_error *error) {
    for (const preset *p = presets; p < presets + COUNT_OF(presets); p++) {
        for (size_t i = 0; i < COUNT_OF(p->names) && p->names[i]; i++) {
            if (!text_is(name, p->names[i])) continue;
            *add_bos = p->add_bos;
            preset chosen = *p;
            if (nfc) chosen.nfc = *nfc;
            return apply(t, &chosen, error);
        }
    }
    if (!name.length || text_is(name, "default"))
        return error_set(
            error, PL_ERR_UNSUPPORTED,
            "tokenizer.ggml.pre is %s, so the file does not say how to split text; convert the model again",
            name.length ? "\"default\"" : "missing");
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

static pl_status splits_like(const preset *p, const splitter *wanted, bool *alike, pl_error *error) {
    tokenizer *candidate;
    TRY(tokenizer_create(&candidate, error));
    pl_status status = apply(candidate, p, error);
    if (status == PL_OK) status = sample_splits_agree(wanted, &candidate->splitter, alike, error);
    tokenizer_destroy(candidate);
    return status;
}

pl_status preset_name_of(const tokenizer *t, const char **name, pl_error *error) {
    const preset *best = NULL;
    for (const preset *p = presets; p < presets + COUNT_OF(presets); p++) {
        bool is_closer = !best || (p->ignore_merges == t->ignore_merges && best->ignore_merges != t->ignore_merges);
        bool alike = false;
        if (is_closer) TRY(splits_like(p, &t->splitter, &alike, error));
        if (alike) best = p;
    }
    *name = best ? best->names[0] : NULL;
    return PL_OK;
}
