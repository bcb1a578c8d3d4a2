/* A *dialect* is a compiled chat template, together with what was found out about it by rendering samples
 * (survey.h). */
#pragma once

#include "chat/format.h"
#include "jinja/jinja.h"

/* A *mend* is a change to a conversation that makes a template show all of it (docs/templates.md). Each changes only
 * the messages that it names. */
typedef enum {
    /* Tools, calls and results. */
    MEND_DESCRIBE_TOOLS = 1 << 0,    /* the tools are described in the system message */
    MEND_COMPLETE_TOOLS = 1 << 1,    /* a tool without a description or parameters gets empty ones */
    MEND_LINK_RESULTS = 1 << 2,      /* calls and results get the ids and names that they lack */
    MEND_ARGUMENTS_AS_TEXT = 1 << 3, /* arguments are JSON text, not an object */
    MEND_SPELL_CALLS = 1 << 4,       /* calls are written into their message's content */
    MEND_SPELL_CALLS_AFTER_TEXT = 1 << 5,
    MEND_TEXT_APART = 1 << 6,    /* the text before calls is a message of its own */
    MEND_ONE_CALL_EACH = 1 << 7, /* each call is a message of its own, followed by its result */
    MEND_RESULTS_AS_USER = 1 << 8,

    /* Instructions. */
    MEND_DEVELOPER_AS_SYSTEM = 1 << 9,
    MEND_LATE_DEVELOPER_AS_USER = 1 << 10,
    MEND_ONE_SYSTEM = 1 << 11, /* the system messages at the start are joined */
    MEND_LATE_SYSTEM_AS_USER = 1 << 12,
    MEND_SYSTEM_AS_USER = 1 << 13,

    /* Turns. */
    MEND_EMPTY_CONTENT = 1 << 14, /* a message without content gets an empty one */
    MEND_DROP_EMPTY = 1 << 15,    /* an assistant's message with no text and no calls is left out */
    MEND_JOIN_TURNS = 1 << 16,    /* neighbouring messages of the user, or of the assistant, are joined */
    MEND_USER_FIRST = 1 << 17,
    MEND_USER_BEFORE_CALLS = 1 << 18,       /* a short user message separates the assistant's text from its calls */
    MEND_ASSISTANT_AFTER_RESULTS = 1 << 19, /* a short assistant message separates a result from the user's next one */

    /* The types of the variables. */
    MEND_TOOLS_AS_LIST = 1 << 20,    /* no tools are an empty list, not None */
    MEND_EMPTY_REASONING = 1 << 21,  /* an assistant's message without reasoning gets an empty one */
    MEND_CONTENT_AS_PARTS = 1 << 22, /* content is a list of one text part */

    MEND_EXAMPLE_TURNS = 1 << 23,   /* example turns follow the description of the tools */
    MEND_TOOLS_IN_SYSTEM = 1 << 24, /* the tools are JSON text in the member `tools` of the system message */
} mend;

typedef unsigned mend_set;

/* These mends leave nothing but messages of the user and the assistant, in alternation. */
#define MENDS_TO_PLAIN_TURNS                                                                                           \
    (MEND_SPELL_CALLS | MEND_RESULTS_AS_USER | MEND_LATE_SYSTEM_AS_USER | MEND_ONE_SYSTEM | MEND_DROP_EMPTY |          \
     MEND_JOIN_TURNS | MEND_USER_FIRST)

typedef struct {
    const char *variable; /* in which the template takes the reasoning effort; NULL if it takes none */
    unsigned known;       /* a bit for each level of chat/effort.c; 0 passes every word on */
} effort_dialect;

typedef struct {
    jinja_template *compiled;
    jinja_limits limits;
    pl_string bos, eos; /* NULL data when there is none */

    const reply_format *format;
    reasoning_markers reasoning;
    mend_set always;
    mend_set if_needed; /* for a conversation that the template would refuse, or show only in part */
    effort_dialect effort;
    bool ignores_messages; /* it never reads a content, as when someone prints a variable with it */
} chat_dialect;
