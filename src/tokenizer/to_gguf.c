/* Writes a tokenizer as GGUF metadata: the standard keys for any reader, and the exact pipeline for this one. */
#include "base/mem.h"
#include "format/gguf.h"
#include "tokenizer/presets.h"
#include "tokenizer/tokenizer.h"
#include "tokenizer/turn_tokens.h"

/* Other readers refuse this name, which is better than splitting the text another way. */
#define UNNAMED_PRE "paceline"
#define LOWEST_SCORE (-1e9f)

typedef void string_maker(const vocab *v, size_t index, buf *out);

static void spell_token(const vocab *v, size_t id, buf *out) {
    pl_string spelling = id < v->size ? vocab_spelling(v, (pl_token)id) : (pl_string){0};
    if (spelling.length)
        buf_append(out, spelling.data, spelling.length);
    else
        buf_printf(out, "[PAD%zu]", id);
}

static void spell_merge(const vocab *v, size_t rank, buf *out) {
    spell_token(v, (size_t)v->merges[rank].left, out);
    buf_putc(out, ' ');
    spell_token(v, (size_t)v->merges[rank].right, out);
}

static pl_status put_strings(const vocab *v, size_t count, string_maker *make, const char *key, gguf_writer *writer,
                             pl_error *error) {
    pl_string *strings = mem_alloc(count + 1, sizeof *strings);
    if (!strings) return error_no_memory(error);
    buf text = {0};
    for (size_t i = 0; i < count; i++) {
        size_t start = text.length;
        make(v, i, &text);
        strings[i].length = text.length - start;
    }
    for (size_t i = 0, at = 0; i < count; at += strings[i++].length) strings[i].data = buf_text(&text) + at;
    bool failed = text.failed;
    if (!failed) gguf_put_strings(writer, key, strings, count);
    buf_free(&text);
    mem_free(strings);
    return failed ? error_no_memory(error) : PL_OK;
}

static pl_status put_merges(const vocab *v, gguf_writer *writer, pl_error *error) {
    for (size_t rank = 0; rank < v->merge_count; rank++) {
        pl_string left = vocab_spelling(v, v->merges[rank].left);
        if (memchr(left.data + 1, ' ', left.length - 1))
            return error_set(error, PL_ERR_UNSUPPORTED, "GGUF cannot hold merge %zu, whose token has a space", rank);
    }
    return put_strings(v, v->merge_count, spell_merge, "tokenizer.ggml.merges", writer, error);
}

static token_kind kind_to_write(const tokenizer *t, size_t id) {
    if (id >= t->vocab.size) return KIND_UNUSED;
    token_kind kind = t->vocab.entries[id].kind;
    if (kind == KIND_CONTROL && turn_tokens_is_reply_marker(vocab_spelling(&t->vocab, (pl_token)id))) return KIND_ADDED;
    /* Other readers print an added token as it is spelled, so one with marks for spaces goes as an ordinary token. */
    bool has_marks = !text_equals(vocab_spelling(&t->vocab, (pl_token)id), tokenizer_token_bytes(t, (pl_token)id));
    return kind == KIND_ADDED && has_marks && t->description ? KIND_NORMAL : kind;
}

static pl_status put_kinds(const tokenizer *t, size_t count, gguf_writer *writer, pl_error *error) {
    int32_t *kinds = mem_alloc(count, sizeof *kinds);
    if (!kinds) return error_no_memory(error);
    for (size_t id = 0; id < count; id++) kinds[id] = (int32_t)kind_to_write(t, id);
    gguf_put_array(writer, "tokenizer.ggml.token_type", GGUF_I32, kinds, count);
    mem_free(kinds);
    return PL_OK;
}

/* A token scores by the first merge that makes it. */
static pl_status put_scores(const tokenizer *t, size_t count, gguf_writer *writer, pl_error *error) {
    float *scores = mem_alloc(count, sizeof *scores);
    if (!scores) return error_no_memory(error);
    for (size_t id = 0; id < count; id++) scores[id] = t->scores && id < t->vocab.size ? t->scores[id] : LOWEST_SCORE;
    for (size_t rank = t->vocab.merge_count; rank-- > 0;) scores[t->vocab.merges[rank].result] = -(float)rank;
    gguf_put_array(writer, "tokenizer.ggml.scores", GGUF_F32, scores, count);
    mem_free(scores);
    return PL_OK;
}

static bool adds_space_prefix(const tokenizer *t) {
    for (size_t i = 0; i < t->normalizer.count; i++)
        if (t->normalizer.steps[i].kind == NORMALIZE_PREPEND) return true;
    for (size_t i = 0; i < t->splitter.count; i++)
        if (t->splitter.steps[i].prefix != PREFIX_NEVER) return true;
    return false;
}

static bool normalizes_to_nfc(const tokenizer *t) {
    const normalize_step *step = t->normalizer.steps;
    return t->normalizer.count == 1 && step->kind == NORMALIZE_UNICODE && step->compose && !step->compatibility;
}

/* Gemma 4's pipeline is Gemma 3's, so only its vocabulary tells it apart. */
static const char *model_name(const tokenizer *t) {
    if (t->byte_level) return "gpt2";
    bool has_turn = vocab_find(&t->vocab, "<|turn>", strlen("<|turn>")) != TOKEN_NONE;
    return has_turn && !t->scores && !adds_space_prefix(t) ? "gemma4" : "llama";
}

static void put_id(gguf_writer *writer, const char *key, pl_token id) {
    if (id != TOKEN_NONE) gguf_put_u32(writer, key, (uint32_t)id);
}

/* The description restores added tokens that the list leaves out, such as Gemma's for images. */
static bool may_be_left_out(const tokenizer *t, size_t id) {
    token_kind kind = t->vocab.entries[id].kind;
    return t->description && (kind == KIND_ADDED || kind == KIND_CONTROL) && (pl_token)id != t->bos &&
           (pl_token)id != t->eos && (pl_token)id != t->unknown;
}

pl_status tokenizer_write_gguf(const tokenizer *t, uint32_t vocab_size, gguf_writer *writer, pl_error *error) {
    size_t count = vocab_size ? vocab_size : t->vocab.size;
    for (size_t id = count; id < t->vocab.size; id++)
        if (!may_be_left_out(t, id))
            return error_set(error, PL_ERR_UNSUPPORTED,
                             "a GGUF cannot hold more tokens than the model has; run the folder");
    const char *pre = "default";
    if (t->byte_level) TRY(preset_name_of(t, &pre, error));
    gguf_put_text(writer, "tokenizer.ggml.model", model_name(t));
    gguf_put_text(writer, "tokenizer.ggml.pre", pre ? pre : UNNAMED_PRE);
    TRY(put_strings(&t->vocab, count, spell_token, "tokenizer.ggml.tokens", writer, error));
    TRY(put_kinds(t, count, writer, error));
    if (!t->scores) TRY(put_merges(&t->vocab, writer, error));
    if (!t->byte_level) {
        TRY(put_scores(t, count, writer, error));
        gguf_put_bool(writer, "tokenizer.ggml.add_space_prefix", adds_space_prefix(t));
    }
    if (t->byte_level) gguf_put_bool(writer, GGUF_NFC_KEY, normalizes_to_nfc(t));
    put_id(writer, "tokenizer.ggml.bos_token_id", t->bos);
    put_id(writer, "tokenizer.ggml.eos_token_id", t->eos);
    put_id(writer, "tokenizer.ggml.unknown_token_id", t->unknown);
    gguf_put_bool(writer, "tokenizer.ggml.add_bos_token", t->opening != TOKEN_NONE);
    gguf_put_bool(writer, "tokenizer.ggml.add_eos_token", t->closing != TOKEN_NONE && t->closing == t->eos);
    gguf_put_text(writer, GGUF_DESCRIPTION_KEY, t->description);
    return PL_OK;
}
