/* The options with which a hub client (hub.h) is created. */
#pragma once

#include "base/error.h"

typedef struct hub hub;

/* What a model is wanted for, which decides what is refused before any weights are downloaded. */
typedef enum {
    HUB_FOR_RUNNING,   /* it must be a model that Paceline can run */
    HUB_FOR_HEADERS,   /* the same, and no weights are downloaded at all */
    HUB_FOR_KEEPING,   /* such a model, or a draft head */
    HUB_FOR_DRAFTING,  /* the same, and a repository that has only heads' GGUF files will do */
    HUB_FOR_HEAD,      /* a draft head, which has no tokenizer */
    HUB_FOR_TOKENIZER, /* any architecture will do */
} hub_purpose;

static inline bool hub_takes_head(hub_purpose purpose) {
    return purpose == HUB_FOR_KEEPING || purpose == HUB_FOR_DRAFTING || purpose == HUB_FOR_HEAD;
}

/* What is not given here comes from the environment: HF_HOME, HF_TOKEN and the rest (docs/commands.md). */
typedef struct {
    const char *token;
    bool offline;
    hub_purpose purpose;
    notice_sink notices;
    void (*on_progress)(void *user, const char *file, uint64_t done, uint64_t total); /* may be NULL */
    void *user;
} hub_options;
