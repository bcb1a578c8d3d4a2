/* Sample conversations, which survey.c renders to learn how a template behaves. A template's refusal of a sample is a
 * result like any other. The only failure is running out of memory. */
#pragma once

#include "chat/outline.h"

/* What the samples say. The user's first words, a tool's description, and a result: */
#define SAMPLE_QUESTION "ASKED"
#define SAMPLE_DESCRIPTION "DESCRIBED"
#define SAMPLE_RESULT "RETURNED"

/* Each call is of this tool, with these arguments. */
#define SAMPLE_TOOL "probe"
#define SAMPLE_ARGUMENTS "{\"flag\": true, \"word\": \"WRITTEN\"}"

typedef struct {
    chat_dialect *dialect;
    pl_string source;
    json_t *kwargs; /* for the next samples; may be NULL */
    bool failed;
} survey;

/* A sample is a string with a letter for each message, after a '+' if it offers the tool:
 *   S system    U user    A assistant    C a call               P two calls
 *   D developer T result  E empty reply  W words and then a call */

/* The prompt, for mem_free, or NULL if the template refuses the sample. */
char *sample_render(survey *s, const char *sample, mend_set mends);

outline_result sample_outline(survey *s, const char *sample, mend_set mends);

/* The tool as an offer of one. The result is the caller's. */
json_t *sample_callable(survey *s);

bool template_mentions(const survey *s, const char *text);

/* Whether it has the word as a string of its own, in either kind of quotes. */
bool template_quotes(const survey *s, const char *word);
