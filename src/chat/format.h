/* Reply formats: how a family of models writes reasoning and tool calls (docs/tools.md). Each is one descriptor in
 * chat/formats, which drives its detection, its grammar, the reader of its replies and the writer of past calls. The
 * strings are markers (markup/marker.h), and NULL stands for none. */
#pragma once

#include "markup/reasoning.h"

/* Calls are written as: open lead NAME named ARGUMENTS tail, then any number of: next NAME named ARGUMENTS tail, and
 * then: close. */
typedef struct {
    const char *open; /* once the model has written it, a call must follow */
    const char *lead, *named, *tail;
    const char *next; /* without it, a reply holds one call */
    const char *close;

    /* This takes the place of `open` and `lead`. Ordinary text may contain it too, so it starts a call only if the name
     * of an offered tool and `named` follow it. Unless `bare_anywhere` is set, it must also be at the start of the
     * answer. */
    const char *bare;
    bool bare_anywhere;
    bool bare_is_usual; /* the template itself writes it */

    bool are_messages; /* each call is a message of its own, addressed to its tool */

    bool text_follows; /* the model may go on in words after its calls */
} call_markers;

/* Arguments that are written one by one, each as: open KEY named VALUE close after, with `between` between two. */
typedef struct {
    const char *open, *named;
    const char *named_text; /* stands in place of `named` where the value is a string */
    const char *close;      /* plain text. With it a string is written raw; without it every value is a literal */
    const char *after, *between;
} parameter_markers;

/* Literals are JSON, with these additions. See grammar_schema. */
typedef struct {
    bool python;
    const char *raw_quote;
} literal_syntax;

/* What the template needs the ids of past calls to be. */
typedef enum { IDS_AS_GIVEN, IDS_NINE_CHARACTERS, IDS_NAME_AND_NUMBER } id_style;

typedef struct {
    const char *name;
    reasoning_markers reasoning; /* without its own, <think> tags count if the template mentions them */
    call_markers calls;
    parameter_markers parameters; /* without `named`, the arguments are one object */
    literal_syntax literals;
    id_style ids;

    /* Plain text whose presence in a template's source reveals the format, for a template that cannot write calls
     * itself. */
    const char *clue;

    /* The levels of reasoning effort that the model knows, where its template takes any word. */
    const char *efforts[4];

    /* For a template that can end the model's turn without starting the next. If a prompt ends with `turn_end`,
     * `turn_start` is added to it. Both are plain text. */
    const char *turn_end, *turn_start;
} reply_format;

#define THINK_OPEN "<think>"
#define THINK_CLOSE "</think>"

/* For a template that knows no tools. */
extern const reply_format format_generic;

/* The formats in the order in which detection tries them. NULL past the last. */
const reply_format *format_at(size_t index);

/* The error lists the names. */
pl_status format_find(const char *name, const reply_format **out, pl_error *error);
