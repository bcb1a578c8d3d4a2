/* The private structure of a tokenizer. Text goes through its stages in this order: raw added tokens, the normalizer,
 * normalized added tokens, the splitter, BPE. */
#pragma once

#include "base/json.h"
#include "tokenizer/added.h"
#include "tokenizer/normalizer.h"
#include "tokenizer/splitter.h"
#include "tokenizer/vocab.h"

struct tokenizer {
    vocab vocab;
    float *scores; /* SentencePiece's GGUF has no merges: the pair that joins to the best score goes first */
    added_set raw_added, normalized_added;
    normalizer normalizer;
    splitter splitter;

    bool byte_level;    /* words start as bytes; otherwise as characters */
    bool byte_fallback; /* a character that is no token becomes <0xXX> tokens */
    bool ignore_merges; /* a word that is a token is taken whole */
    bool fuse_unknown;  /* unknown characters in a row give one token */
    bool strips_prefix; /* decoding drops a text's first space */
    pl_token unknown, bos, eos;
    pl_token opening, closing; /* what PL_TOKENIZE_ADD_SPECIAL adds */
    bool has_template;         /* the post-processor chose those two */

    pl_token byte_tokens[256];
    bool has_every_byte;
    bool breaks_before_space[256]; /* no token has SPACE_MARK after this byte, so no merge crosses there */

    char *description; /* tokenizer.json without vocab and merges; NULL if the source did not have one */
};

/* To load a tokenizer: create it, add the tokens, read the pipeline, add the merges, set the ends, and finish. */
pl_status tokenizer_create(tokenizer **out, pl_error *error);

/* Reads a tokenizer.json's normalizer, pre_tokenizer, decoder, added_tokens, post_processor and model options. */
pl_status tokenizer_read_pipeline(tokenizer *t, const json_t *root, pl_error *error);

/* Refuses any model but plain BPE. */
pl_status tokenizer_check_model(const json_t *root, pl_error *error);

/* Says that the `what` called `value` is not supported. */
void tokenizer_write_refusal(const char *what, pl_string value, pl_error *error);

static inline pl_status tokenizer_refuse(const char *what, pl_string value, pl_error *error) {
    tokenizer_write_refusal(what, value, error);
    return PL_ERR_UNSUPPORTED;
}

/* `add_bos` and `add_eos` count only where the post-processor has no template. */
void tokenizer_set_ends(tokenizer *t, pl_token bos, pl_token eos, bool add_bos, bool add_eos);

pl_status tokenizer_finish(tokenizer *t, pl_error *error);

/* A lower bound of the tokens in a text, found without splitting or merging. Stops once it is above `limit`. */
pl_status tokenizer_count_at_least(const tokenizer *t, pl_string text, size_t limit, size_t *count, pl_error *error);
