#include "tokenizer/turn_tokens.h"

#include "base/mem.h"
#include "tokenizer/internal.h"

/* No text is written like these, so they are markers whatever type they have. */
// clang-format off
static const char *const end_markers[] = {
    "<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|eot|>", "<|end|>", "<end_of_turn>", "<end_of_utterance>",
    "<｜end▁of▁sentence｜>",        /* DeepSeek */
    "<|return|>", "<|call|>",       /* Harmony */
    "<|flush|>", "<|calls|>",       /* Solar's variant of it */
    "<turn|>", "<|tool_response>",  /* Gemma 4 */
    "<|observation|>",              /* GLM */
    "[e~[",                         /* MiniMax */
    /* After filling in the middle, a model pads, or goes on to another file or repository. */
    "<|fim_pad|>", "<fim-pad>", "<fim_pad>", "<|fim_repo|>", "<|repo_name|>", "<fim-repo>", "<reponame>",
    "<|file_sep|>", "<file_sep>", "<|file_separator|>",
};
// clang-format on

static const char *const document_ends[] = {"<|endoftext|>", "<|end_of_text|>"};

/* These could be ordinary text, so they end a reply only where they are not typed as that. */
static const char *const end_words[] = {"<eos>", "<EOT>", "[EOT]", "[EOS]", "<PAD>", "[PAD]", "<REPO>"};

/* These are control tokens in Gemma 4's tokenizer.json. llama.cpp needs them typed as added ones, to read them in a
 * reply. */
static const char *const reply_markers[] = {
    "<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>", "<|tool_response>", "<tool_response|>", "<|\"|>",
};

static const char *const other_markers[] = {
    "<|im_start|>", "<start_of_turn>", "<|turn>", "<|start_header_id|>", "<|end_header_id|>",
};

_Static_assert(COUNT_OF(end_markers) + COUNT_OF(end_words) < MAX_KNOWN_END_TOKENS, "one more is GLM's <|user|>");

static pl_token find(const tokenizer *t, const char *spelling) {
    return vocab_find(&t->vocab, spelling, strlen(spelling));
}

static bool has(const tokenizer *t, const char *spelling) {
    return find(t, spelling) != TOKEN_NONE;
}

pl_token turn_tokens_message_end(const tokenizer *t) {
    bool is_harmony = (has(t, "<|return|>") && has(t, "<|call|>")) || (has(t, "<|flush|>") && has(t, "<|calls|>"));
    return is_harmony ? find(t, "<|end|>") : TOKEN_NONE;
}

size_t turn_tokens_list_ends(const tokenizer *t, pl_token ends[MAX_KNOWN_END_TOKENS]) {
    size_t count = 0;
    pl_token message_end = turn_tokens_message_end(t);
    for (size_t i = 0; i < COUNT_OF(end_markers); i++) {
        pl_token id = find(t, end_markers[i]);
        if (id != TOKEN_NONE && id != message_end) ends[count++] = id;
    }
    for (size_t i = 0; i < COUNT_OF(end_words); i++) {
        pl_token id = find(t, end_words[i]);
        if (id != TOKEN_NONE && t->vocab.entries[id].kind != KIND_NORMAL) ends[count++] = id;
    }
    /* GLM has no token that ends a turn: it opens the next one. Phi and others have <|user|> too, but not for that. */
    if (has(t, "<|observation|>") && has(t, "<|user|>")) ends[count++] = find(t, "<|user|>");
    return count;
}

size_t turn_tokens_list_document_ends(const tokenizer *t, pl_token ends[MAX_KNOWN_END_TOKENS]) {
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(document_ends); i++)
        if (has(t, document_ends[i])) ends[count++] = find(t, document_ends[i]);
    return count;
}

static void make_control(tokenizer *t, pl_token id) {
    if (id != TOKEN_NONE && !vocab_is_control(&t->vocab, id)) t->vocab.entries[id].kind = KIND_CONTROL;
}

void turn_tokens_retype(tokenizer *t) {
    pl_token ends[MAX_KNOWN_END_TOKENS];
    for (size_t count = turn_tokens_list_ends(t, ends); count--;) make_control(t, ends[count]);
    for (size_t i = 0; i < COUNT_OF(other_markers); i++) make_control(t, find(t, other_markers[i]));
    for (size_t i = 0; i < COUNT_OF(reply_markers); i++) make_control(t, find(t, reply_markers[i]));
    make_control(t, turn_tokens_message_end(t));
}

bool turn_tokens_is_reply_marker(pl_string spelling) {
    for (size_t i = 0; i < COUNT_OF(reply_markers); i++)
        if (text_is(spelling, reply_markers[i])) return true;
    return false;
}

void turn_tokens_retype_named(tokenizer *t, int64_t id) {
    if (id < 0 || (uint64_t)id >= t->vocab.size || t->vocab.entries[id].kind == KIND_BYTE) return;
    pl_string spelling = vocab_spelling(&t->vocab, (pl_token)id);
    if (spelling.length < 3) return;
    char first = spelling.data[0], last = spelling.data[spelling.length - 1];
    if ((first == '<' && last == '>') || (first == '[' && last == ']')) make_control(t, (pl_token)id);
}
