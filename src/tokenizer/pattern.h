/* What normalizers and pre-tokenizers search for: a plain string, or a regular expression in the dialect of
 * tokenizer.json (Oniguruma's), run by PCRE2. Threads share a pattern; each has its own pattern_scratch. */
#pragma once

#include "tokenizer/text.h"
#include "tokenizer/types.h"

#define GPT2_PATTERN "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"

/* Kimi's two classes of letters. They are the only intersections of classes that a pattern may have. */
#define PATTERN_UPPER_BUT_HAN "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}&&[^\\p{Han}]]"
#define PATTERN_LOWER_BUT_HAN "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}&&[^\\p{Han}]]"

typedef struct {
    buf source;
    void *regex; /* NULL for a plain string */
} pattern;

/* `out` starts zeroed, and is for pattern_free even after a failure. */
pl_status pattern_compile(pl_string source, bool is_regex, pattern *out, pl_error *error);
void pattern_free(pattern *p);

/* Start from {0}. */
typedef struct {
    void *match, *limits;
} pattern_scratch;

void pattern_scratch_free(pattern_scratch *scratch);

/* A walk over the matches in a text. Set the first three fields. */
typedef struct {
    const pattern *pattern;
    segment text;
    pattern_scratch *scratch;
    bool found;
    text_range match;
} pattern_search;

/* Moves `match` to the next one, or clears `found`. */
pl_status pattern_next(pattern_search *search, pl_error *error);
