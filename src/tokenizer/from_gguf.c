/* Loads a tokenizer from GGUF metadata. */
#include "base/file.h"
#include "base/mem.h"
#include "format/gguf.h"
#include "tokenizer/presets.h"
#include "tokenizer/tokenizer.h"
#include "tokenizer/turn_tokens.h"

/* The keys that make a tokenizer. An array is NULL, a string empty and an id TOKEN_NONE when it is absent. */
typedef struct {
    pl_string architecture, model, pre, description;
    const gguf_value *tokens, *kinds, *merges, *scores;
    int64_t bos, eos, unknown, eot, eom;
    bool add_bos, add_eos, add_space_prefix;
    bool says_add_bos, says_nfc, nfc;
} metadata;

static pl_status read_metadata(const gguf_file *gguf, metadata *m, pl_error *error) {
    *m = (metadata){.bos = TOKEN_NONE,
                    .eos = TOKEN_NONE,
                    .unknown = TOKEN_NONE,
                    .eot = TOKEN_NONE,
                    .eom = TOKEN_NONE,
                    .add_space_prefix = true};
    TRY(gguf_get_string(gguf, "tokenizer.ggml.model", &m->model, error));
    TRY(gguf_get_string(gguf, GGUF_DESCRIPTION_KEY, &m->description, error));
    if (text_is(m->model, "llama") && !m->description.length) { /* SentencePiece's own defaults */
        m->unknown = 0;
        m->bos = 1;
        m->eos = 2;
    }
    TRY(gguf_get_string(gguf, "tokenizer.ggml.pre", &m->pre, error));
    TRY(gguf_get_array(gguf, "tokenizer.ggml.tokens", GGUF_STRING, &m->tokens, error));
    TRY(gguf_get_array(gguf, "tokenizer.ggml.token_type", GGUF_I32, &m->kinds, error));
    TRY(gguf_get_array(gguf, "tokenizer.ggml.merges", GGUF_STRING, &m->merges, error));
    TRY(gguf_get_array(gguf, "tokenizer.ggml.scores", GGUF_F32, &m->scores, error));
    TRY(gguf_get_int(gguf, "tokenizer.ggml.bos_token_id", &m->bos, error));
    TRY(gguf_get_int(gguf, "tokenizer.ggml.eos_token_id", &m->eos, error));
    TRY(gguf_get_int(gguf, "tokenizer.ggml.eot_token_id", &m->eot, error));
    TRY(gguf_get_int(gguf, "tokenizer.ggml.eom_token_id", &m->eom, error));
    TRY(gguf_get_int(gguf, "tokenizer.ggml.unknown_token_id", &m->unknown, error));
    TRY(gguf_get_bool(gguf, "tokenizer.ggml.add_bos_token", &m->add_bos, error));
    TRY(gguf_get_bool(gguf, "tokenizer.ggml.add_eos_token", &m->add_eos, error));
    m->says_add_bos = gguf_find(gguf, "tokenizer.ggml.add_bos_token") != NULL;
    m->says_nfc = gguf_find(gguf, GGUF_NFC_KEY) != NULL;
    TRY(gguf_get_bool(gguf, GGUF_NFC_KEY, &m->nfc, error));
    TRY(gguf_get_string(gguf, "general.architecture", &m->architecture, error));
    /* Ollama's files do not say so. */
    if (text_starts_with(m->architecture, text_from("gemma"))) m->add_space_prefix = false;
    return gguf_get_bool(gguf, "tokenizer.ggml.add_space_prefix", &m->add_space_prefix, error);
}

static pl_status check_metadata(const metadata *m, pl_error *error) {
    if (!m->model.length) return error_set(error, PL_ERR_FORMAT, "there is no tokenizer.ggml.model");
    if (!text_is(m->model, "llama") && !text_is(m->model, "gpt2") && !text_is(m->model, "gemma4"))
        return tokenizer_refuse("tokenizer.ggml.model", m->model, error);
    if (!m->tokens) return error_set(error, PL_ERR_FORMAT, "there is no tokenizer.ggml.tokens");
    size_t count = m->tokens->count;
    if ((m->kinds && m->kinds->count != count) || (m->scores && m->scores->count != count))
        return error_set(error, PL_ERR_FORMAT, "the tokenizer's types or scores do not match its %zu tokens", count);
    const int64_t ids[] = {m->bos, m->eos, m->unknown};
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        if (ids[i] < TOKEN_NONE || ids[i] >= (int64_t)count)
            return error_set(error, PL_ERR_FORMAT, "special token %lld is outside the vocabulary of %zu",
                             (long long)ids[i], count);
    return PL_OK;
}

static pl_status add_tokens(tokenizer *t, const metadata *m, pl_error *error) {
    TRY(vocab_reserve(&t->vocab, m->tokens->count, error));
    for (size_t id = 0; id < m->tokens->count; id++) {
        int64_t kind = m->kinds ? gguf_int_at(m->kinds, id) : KIND_NORMAL;
        if (kind < KIND_NORMAL || kind > KIND_BYTE)
            return error_set(error, PL_ERR_FORMAT, "token %zu has the unknown type %lld", id, (long long)kind);
        TRY(vocab_add(&t->vocab, (int64_t)id, m->tokens->strings[id], (token_kind)kind, error));
    }
    return PL_OK;
}

static pl_status add_merges(tokenizer *t, const gguf_value *merges, pl_error *error) {
    if (!merges) return error_set(error, PL_ERR_FORMAT, "there is no tokenizer.ggml.merges");
    for (size_t i = 0; i < merges->count; i++) TRY(vocab_add_merge_line(&t->vocab, merges->strings[i], error));
    return PL_OK;
}

static pl_status add_scores(tokenizer *t, const gguf_value *scores, pl_error *error) {
    t->scores = mem_zalloc(t->vocab.size + 1, sizeof *t->scores);
    if (!t->scores) return error_no_memory(error);
    for (size_t id = 0; scores && id < scores->count; id++) t->scores[id] = (float)gguf_float_at(scores, id);
    return PL_OK;
}

/* A file that `convert` wrote carries its original pipeline. */
static pl_status use_description(tokenizer *t, const metadata *m, pl_error *error) {
    t->description = mem_strndup(m->description.data, m->description.length);
    if (!t->description) return error_no_memory(error);
    json_t *root;
    if (json_read_text(m->description.data, m->description.length, JSON_DEFAULT_MAX_DEPTH, &root, NULL) != PL_OK)
        return error_set(error, PL_ERR_FORMAT, GGUF_DESCRIPTION_KEY " is not JSON");
    pl_status status = tokenizer_check_model(root, error);
    if (status == PL_OK) status = tokenizer_read_pipeline(t, root, error);
    json_decref(root);
    return status == PL_OK ? add_merges(t, m->merges, error) : status;
}

/* Ollama writes "default" for a pre-tokenizer that its converter does not know, and then goes by the architecture. */
static pl_string choose_pre(const tokenizer *t, const metadata *m) {
    static const struct {
        const char *architecture_start, *telling_token, *pre;
    } implied[] = {
        {"gptoss", NULL, "gpt-4o"},
        {"gpt-oss", NULL, "gpt-4o"},
        {"lfm2", NULL, "lfm2"},
        {"mistral3", NULL, "tekken"},
        {"nemotron_h", NULL, "tekken"},
        {"glm4moelite", NULL, "glm4"},
        {"laguna", NULL, "laguna"},
        {"phi3", "<|tool_call|>", "gpt-4o"},
        {"llama", "<|start_header_id|>", "llama-bpe"},
    };
    if (m->pre.length && !text_is(m->pre, "default")) return m->pre;
    for (size_t i = 0; i < COUNT_OF(implied); i++) {
        const char *token = implied[i].telling_token;
        if (text_starts_with(m->architecture, text_from(implied[i].architecture_start)) &&
            (!token || vocab_find(&t->vocab, token, strlen(token)) != TOKEN_NONE))
            return text_from(implied[i].pre);
    }
    return m->pre;
}

/* Ollama's files of Gemma 4 call the model "llama", though they too have merges. */
static bool is_gemma4(const metadata *m) {
    return text_is(m->model, "gemma4") || (text_is(m->pre, "gemma4") && m->merges);
}

static pl_status choose_pipeline(tokenizer *t, metadata *m, pl_error *error) {
    if (text_is(m->model, "gpt2") && !is_gemma4(m)) {
        bool add_bos;
        TRY(preset_apply(t, choose_pre(t, m), m->says_nfc ? &m->nfc : NULL, &add_bos, error));
        if (!m->says_add_bos) m->add_bos = add_bos;
        return add_merges(t, m->merges, error);
    }
    TRY(preset_apply_sentencepiece(t, m->add_space_prefix && !is_gemma4(m), error));
    t->unknown = (pl_token)m->unknown;
    /* Gemma 4 needs its BOS, and its first files say otherwise. llama.cpp and Ollama overrule them too. */
    if (!m->says_add_bos || is_gemma4(m)) m->add_bos = true;
    return is_gemma4(m) ? add_merges(t, m->merges, error) : add_scores(t, m->scores, error);
}

/* GGUF has no flags for added tokens. In Phi-3's tokenizer.json, all but these take the white space after them. */
static bool strips_space_after(const tokenizer *t, const metadata *m, pl_string spelling) {
    return text_is(m->architecture, "phi3") && !t->byte_level && !text_is(spelling, "<unk>") &&
           !text_is(spelling, "<s>") && !text_is(spelling, "<|endoftext|>");
}

static pl_status use_preset(tokenizer *t, metadata *m, pl_error *error) {
    const int64_t named_ends[] = {m->eos, m->eot, m->eom};
    for (size_t i = 0; i < COUNT_OF(named_ends); i++) turn_tokens_retype_named(t, named_ends[i]);
    turn_tokens_retype(t);
    TRY(choose_pipeline(t, m, error));
    for (pl_token id = 0; (size_t)id < t->vocab.size; id++) {
        added_token token = {.id = id, .control = vocab_is_control(&t->vocab, id)};
        if (!token.control && t->vocab.entries[id].kind != KIND_ADDED) continue;
        pl_string spelling = vocab_spelling(&t->vocab, id);
        token.rstrip = strips_space_after(t, m, spelling);
        TRY(added_insert(&t->raw_added, spelling, token, error));
    }
    return PL_OK;
}

static pl_status build(tokenizer *t, metadata *m, pl_error *error) {
    TRY(check_metadata(m, error));
    TRY(add_tokens(t, m, error));
    TRY(m->description.length ? use_description(t, m, error) : use_preset(t, m, error));
    tokenizer_set_ends(t, (pl_token)m->bos, (pl_token)m->eos, m->add_bos, m->add_eos);
    return tokenizer_finish(t, error);
}

pl_status tokenizer_from_gguf(const gguf_file *gguf, tokenizer **out, pl_error *error) {
    *out = NULL;
    metadata m;
    TRY(read_metadata(gguf, &m, error));
    TRY(tokenizer_create(out, error));
    pl_status status = build(*out, &m, error);
    if (status != PL_OK) {
        error_prefix(error, "%s", gguf_path(gguf));
        tokenizer_destroy(*out);
        *out = NULL;
    }
    return status;
}

pl_status tokenizer_open(const char *path, tokenizer **out, pl_error *error) {
    *out = NULL;
    if (file_is_folder(path)) return tokenizer_from_folder(path, out, error);
    gguf_file *gguf;
    TRY(gguf_open(path, &gguf, error));
    pl_status status = tokenizer_from_gguf(gguf, out, error);
    gguf_close(gguf);
    return status;
}
