/* GGUF names a pipeline (tokenizer.ggml.pre) where tokenizer.json describes one. This is the table between them. */
#pragma once

#include "tokenizer/internal.h"

/* The key under which `convert` keeps tokenizer.description, for what a name cannot say. */
#define GGUF_DESCRIPTION_KEY "paceline.tokenizer.json"

#define GGUF_NFC_KEY "tokenizer.ggml.normalizer.nfc"

/* Gives `t` the byte-level pipeline of that name. `nfc` is NULL unless the file says whether to normalize to NFC.
 * `*add_bos` is what to assume where the file does not say. */
pl_status preset_apply(tokenizer *t, pl_string name, const bool *nfc, bool *add_bos, pl_error *error);

/* Gives `t` SentencePiece's pipeline. */
pl_status preset_apply_sentencepiece(tokenizer *t, bool add_space_prefix, pl_error *error);

/* The name whose pipeline splits text as a byte-level `t` does; *name is NULL if there is none. */
pl_status preset_name_of(const tokenizer *t, const char **name, pl_error *error);
