/* From a chat's tools, tool choice, schema and reasoning state to the grammar of its reply. */
#pragma once

#include "chat/shape.h"
#include "grammar/grammar.h"

/* What the content must be. At most one is set; errors call them "json_schema", "grammar" and "regex". */
typedef struct {
    const json_t *schema;
    pl_string gbnf, regex;
} content_rule;

/* `reasoning_budget` is in tokens, or PL_NO_LIMIT. `*out` is for grammar_release, and NULL when the reply is free. */
pl_status chat_constraint_compile(const reply_shape *shape, const content_rule *content, uint32_t reasoning_budget,
                                  grammar_vocab *vocab, grammar **out, pl_error *error);
