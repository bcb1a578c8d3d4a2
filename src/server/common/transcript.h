/* Builds the chat that the library takes, which is in OpenAI's form, from a dialect's own conversation. A failure is
 * recorded in the refusal. The functions add a reference to the nodes that they are given. A NULL node is allowed, and
 * means that reading it has already been refused. */
#pragma once

#include "server/common/query.h"

typedef struct {
    json_t *chat;
    refusal *refusal;
    unsigned warnings; /* for the query */
} transcript;

transcript transcript_start(refusal *r);

/* Sets a member of the chat. This one takes over `value`. */
void transcript_set(transcript *t, const char *key, json_t *value);

/* Adds to the last message if that has the role, and otherwise starts one. Instructions ("system" or "developer") are
 * one system message until someone else has spoken; later ones stay in their place, so that the prefix stays cached. */
void transcript_add_text(transcript *t, const char *role, json_t *text);

/* transcript_add_text leaves out Claude Code's billing header. This does so for messages that were set whole, where it
 * opens the first one. */
void transcript_drop_billing_header(transcript *t);

void transcript_add_reasoning(transcript *t, json_t *text);
void transcript_add_call(transcript *t, json_t *id, json_t *name, json_t *arguments);

/* Starts a tool's message, which transcript_add_text(t, "tool", ...) then fills. */
void transcript_add_result(transcript *t, json_t *id);

/* Marks the place of a picture in a tool's message. The library tells the model that one was left out. */
void transcript_add_picture(transcript *t);

/* Has the reply continue the last message, if that is the assistant's. */
void transcript_continue_reply(transcript *t);

/* The tool's `description` and `strict` are read from `tool`. `description` replaces its own, and may be NULL. */
void transcript_add_tool(transcript *t, const fields *tool, json_t *name, json_t *parameters, json_t *description);

/* Has the last tool refused if its schema cannot be enforced. */
void transcript_make_tool_strict(transcript *t);

/* Requires a call of the tool with that name. */
void transcript_choose_tool(transcript *t, json_t *name);

/* Says in the log, and in the reply's warning, that a tool was left out. */
void transcript_leave_out_tool(transcript *t, const service *s, const char *type);

/* Adds the template's variables and the reasoning settings that `f` holds, and makes the chat the query's only prompt.
 */
void transcript_finish(transcript *t, query *q, const fields *f, const service *s);
