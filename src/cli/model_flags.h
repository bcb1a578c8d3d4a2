/* The flags that name a model and set up an engine, and the way from them to a running engine. */
#pragma once

#include "cli/cli.h"
#include "hub/hub.h"

/* Start from {0}: zero and NULL mean the engine's defaults. */
typedef struct {
    const char *name;    /* -m as typed; NULL for the default list */
    const char *hf_file; /* a GGUF's name inside a hub repository */
    const char *hf_token;
    bool offline;
    hub_purpose purpose;
    bool refresh; /* ask the hub even for a cached model */

    pl_engine_options engine;       /* its size, models and callbacks are set by model_open_engine */
    const char *chat_template_file; /* wins over engine.chat_template */
    const char *half_of_kv;         /* what -ctk or -ctv said */
    const char *draft_name;         /* -md as typed */
} model_flags;

/* In engine.draft_depth, where 0 means auto: a depth of 0. */
#define NO_DRAFTS UINT32_MAX

/* Whether a draft model or a head is named and will be used. */
bool model_flags_use_draft_model(const model_flags *flags);

/* -m and the hub's flags. */
flag_group model_flag_group(model_flags *flags);

/* Threads, context, weight and KV types and the like, with those of llama-server's flags that do not apply. */
flag_group engine_flag_group(model_flags *flags);

/* The limits on a chat template, which only a server needs. It has no title, so it continues the group before it. */
flag_group engine_limit_flag_group(model_flags *flags);

/* Equal for those of its flags that decide the same thing, such as a template's text and its file. */
size_t engine_flag_setting(const flag *f);

/* A model on this machine. */
typedef struct {
    char *path;    /* a GGUF file or a folder */
    char *name;    /* to show: the hub name, or the last part of the path */
    char *preview; /* as in hub_model */
} local_model;

/* Finds the model, downloading it if need be, with progress and notices on stderr. */
pl_status model_resolve(const model_flags *flags, local_model *out, pl_error *error);

/* Also accepts a zeroed struct. */
void local_model_free(local_model *model);

/* Loads the model that model_resolve found at `path`, with progress and notices on stderr. If the caller has set
 * flags->engine.on_progress, that is called too and can cancel the load. */
pl_status model_open_engine(const model_flags *flags, const char *path, pl_engine **engine, pl_error *error);
