/* Recognises by their spelling the tokens that open and end a model's turn in a chat. Most files name one end token and
 * expect the reader to know the others, and some GGUF files do not even mark them as control tokens. */
#pragma once

#include "tokenizer/tokenizer.h"

enum { MAX_KNOWN_END_TOKENS = 40 };

/* Lists the vocabulary's tokens that end a reply whether or not its file says so, and returns their number. */
size_t turn_tokens_list_ends(const tokenizer *t, pl_token ends[MAX_KNOWN_END_TOKENS]);

/* Does the same for the tokens that separate documents in training, such as <|endoftext|>. */
size_t turn_tokens_list_document_ends(const tokenizer *t, pl_token ends[MAX_KNOWN_END_TOKENS]);

/* Harmony's <|end|> closes one message of a reply, which goes on with another. TOKEN_NONE in other vocabularies. */
pl_token turn_tokens_message_end(const tokenizer *t);

/* For loading a GGUF file, before its added tokens are indexed: makes control tokens of the known ones. */
void turn_tokens_retype(tokenizer *t);

/* The same for a token that the file names as an end token, if it is spelled as a marker. Any id is allowed. */
void turn_tokens_retype_named(tokenizer *t, int64_t id);

/* Whether this is a control token that a GGUF file types as an added one, for llama.cpp's sake. */
bool turn_tokens_is_reply_marker(pl_string spelling);
