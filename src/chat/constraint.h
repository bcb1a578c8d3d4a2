/* From a chat's tools, tool choice, schema and reasoning state to the grammar of its reply. */
#pragma once

#include "chat/prompt.h"
#include "grammar/grammar.h"

typedef struct {
    const chat_template *template;
    const json_t *chat;        /* as chat_prompt_render took it, with "tool_choice" and "parallel_tool_calls" */
    const json_t *schema;      /* of the content, or NULL; errors call it "json_schema" */
    bool in_reasoning;         /* the prompt's */
    uint32_t reasoning_budget; /* tokens, or PL_NO_LIMIT */
} chat_constraint;

/* `*out` is for grammar_release, and NULL when the reply is free. */
pl_status chat_constraint_compile(const chat_constraint *constraint, grammar_vocab *vocab, grammar **out,
                                  pl_error *error);
