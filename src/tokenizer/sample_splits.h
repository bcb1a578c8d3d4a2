/* Tells whether two pre-tokenizers are the same by running both on sample text. Their patterns cannot be compared as
 * text, because published files spell one pattern in many ways. */
#pragma once

#include "tokenizer/splitter.h"

pl_status sample_splits_agree(const splitter *a, const splitter *b, bool *agree, pl_error *error);
