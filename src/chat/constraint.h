/* Builds the grammar of a chat's reply from its tools, its tool choice, its schema and its state of reasoning. */
#pragma once

#include "chat/shape.h"
#include "grammar/grammar.h"

/* What the content must be. At most one is set; errors call them "json_schema", "grammar" and "regex". */
typedef struct {
    const json_t *schema;
    pl_string gbnf, regex;
} content_rule;

/* `reasoning_budget` is in tokens, or PL_NO_LIMIT. Give `*out` to grammar_release. It is NULL if the reply is
 * unconstrained. */
pl_status chat_constraint_compile(const reply_shape *shape, const content_rule *content, uint32_t reasoning_budget,
                                  grammar_vocab *vocab, grammar **out, pl_error *error);
