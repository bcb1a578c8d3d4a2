/* Text to token ids and back: byte-level BPE and SentencePiece-style BPE. A tokenizer never changes once it is made,
 * so any number of threads may use it at once. */
#pragma once

#include "base/buf.h"
#include "tokenizer/types.h"

struct gguf_file;
struct gguf_writer;

/* ---- Making one ---- */

/* `path` is a GGUF file, of which only the metadata is read, or a Hugging Face folder. */
pl_status tokenizer_open(const char *path, tokenizer **out, pl_error *error);

/* Reads tokenizer.json, and tokenizer_config.json, special_tokens_map.json and config.json where they exist. */
pl_status tokenizer_from_folder(const char *folder, tokenizer **out, pl_error *error);

/* Keeps no pointer into `gguf`. */
pl_status tokenizer_from_gguf(const struct gguf_file *gguf, tokenizer **out, pl_error *error);

/* NULL is allowed. */
void tokenizer_destroy(tokenizer *t);

/* Adds the tokenizer.ggml.* keys (BOS and EOS, but no chat template), padded with unused tokens to the model's
 * `vocab_size`. */
pl_status tokenizer_write_gguf(const tokenizer *t, uint32_t vocab_size, struct gguf_writer *writer, pl_error *error);

/* ---- The vocabulary ---- */

/* A model's vocabulary may be padded past this. */
uint32_t tokenizer_size(const tokenizer *t);

/* TOKEN_NONE when there is none. */
pl_token tokenizer_bos(const tokenizer *t);
pl_token tokenizer_eos(const tokenizer *t);

/* Whether PL_TOKENIZE_ADD_SPECIAL puts BOS before a text. */
bool tokenizer_adds_bos(const tokenizer *t);

/* The bytes that a token stands for, which may be part of a character; for a control token, its spelling. The
 * tokenizer owns them, and a NUL follows them. Empty for an id outside the tokenizer. */
pl_string tokenizer_token_bytes(const tokenizer *t, pl_token token);

bool tokenizer_is_control(const tokenizer *t, pl_token token);

/* The token whose bytes are exactly `text`, such as "<|im_end|>" or "</think>", or TOKEN_NONE. */
pl_token tokenizer_find(const tokenizer *t, const char *text, size_t length);

/* ---- Encoding ---- */

typedef struct {
    unsigned flags; /* PL_TOKENIZE_* */
    /* Text that came from a user, in rising order and without overlaps. No control token matches where it would take
     * even one byte of it. */
    const text_range *user_ranges;
    size_t user_range_count;
    size_t max_tokens; /* 0 is no limit */
} encode_options;

/* `*tokens` is for mem_free. Text that is not UTF-8 is PL_ERR_INVALID. Text of more than max_tokens tokens is
 * PL_ERR_CONTEXT_LENGTH, at a cost that depends on max_tokens and hardly on the text; `*count` is then a lower bound
 * of its tokens, above max_tokens. */
pl_status tokenizer_encode(const tokenizer *t, const char *text, size_t length, const encode_options *options,
                           pl_token **tokens, size_t *count, pl_error *error);

/* ---- Decoding ---- */

enum {
    DECODE_SHOW_CONTROL = 1, /* spell control tokens out; otherwise they give no text */
    DECODE_TEXT_START = 2,   /* the tokens begin a text: drop the space that SentencePiece put before it */
};

/* Turns tokens into whole characters, one token at a time. It owns nothing and may be copied. */
typedef struct {
    const tokenizer *tokenizer;
    unsigned flags;
    char held[4]; /* the start of a character */
    uint8_t held_count;
} token_decoder;

token_decoder token_decoder_start(const tokenizer *t, unsigned flags);

/* Appends the characters that `token` completes. Bytes that can never be UTF-8 become U+FFFD at once. */
void token_decoder_push(token_decoder *d, pl_token token, buf *out);

/* Appends U+FFFD if the last character was left unfinished. */
void token_decoder_finish(token_decoder *d, buf *out);

/* Decodes a whole list of tokens at once. */
void tokenizer_decode(const tokenizer *t, const pl_token *tokens, size_t count, unsigned flags, buf *out);
