/* The flags that name a model and set up an engine. model_resolve.h and model_open.h act on them. */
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
    const char *cache_type;         /* what -ctk or -ctv said */
    const char *draft_name;         /* -md as typed */

    /* Where default_drafter.h looks. recipe_flags_apply sets them. */
    bool takes_published_head;
    const char *recipe_drafter;
} model_flags;

/* What engine.draft_depth holds for --draft-depth 0, since a 0 in that field means auto. */
#define NO_DRAFTS UINT32_MAX

/* Whether a draft model or a head is named, whether one would be used, and both. */
bool model_flags_name_drafter(const model_flags *flags);
bool model_flags_allow_drafter(const model_flags *flags);
bool model_flags_use_draft_model(const model_flags *flags);

/* -m and the hub's flags. */
flag_group model_flag_group(model_flags *flags);

/* Threads, context, weight and KV types and the like, with those of llama-server's flags that do not apply. */
flag_group engine_flag_group(model_flags *flags);

/* The limits on a chat template, which only a server needs. It has no title, so it continues the group before it. */
flag_group engine_limit_flag_group(model_flags *flags);

/* Identifies what an engine flag decides. Two flags may decide the same thing, as a template's text and its file do. */
size_t engine_flag_setting(const flag *f);
