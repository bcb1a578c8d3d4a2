/* The tools that a chat offers, and the ways in which a call is written (docs/tools.md). */
#pragma once

#include "base/json.h"

#define CALL_OPEN "<tool_call>"
#define CALL_CLOSE "</tool_call>"

/* In the XML form: PARAMETER_OPEN name PARAMETER_NAMED value PARAMETER_CLOSE, and a newline. */
#define PARAMETER_OPEN "<parameter="
#define PARAMETER_NAMED ">\n"
#define PARAMETER_CLOSE "\n</parameter>"

typedef enum { CALL_FORM_GENERIC, CALL_FORM_JSON, CALL_FORM_XML, CALL_FORM_LLAMA } call_form;

enum { MAX_OPENINGS = 4 };

/* A call is one of the openings, the tool's name, after_name, the arguments and the closing. */
typedef struct {
    const char *name;
    const char *openings[MAX_OPENINGS + 1]; /* NULL ends them; templates write the first */
    const char *after_name, *closing;
    bool tagged; /* it begins with CALL_OPEN; otherwise a call is the whole reply */
} call_spelling;

const call_spelling *call_spelling_of(call_form form);

/* How one template writes calls. */
typedef struct {
    call_form form;
    bool python_words;         /* in the XML form: True, False and None */
    char between[4], after[4]; /* the whitespace between two calls, and after the last */
} call_style;

typedef enum { TOOLS_ABSENT, TOOLS_BANNED, TOOLS_OPTIONAL, TOOLS_REQUIRED } tool_use;

typedef struct {
    tool_use use;
    bool parallel;
    json_t *callable; /* each name's "function" object; NULL when no call may come */
} tool_offer;

/* Checks "tools", "tool_choice" and "parallel_tool_calls". Errors name the field. json_decref `callable` either way. */
pl_status tool_offer_read(const json_t *chat, tool_offer *out, pl_error *error);

/* Checks what a tool and a call of one have in common. An error is the rest of a path, and the fault. */
pl_status tool_check_function(const json_t *holder, pl_error *error);

/* Puts "array[index]" before such an error. */
pl_status chat_error_within(pl_status status, pl_error *error, const char *array, size_t index);
