/* The kinds of trained draft head, and how a file shows which it holds. docs/heads.md describes them. */
#pragma once

#include "base/json.h"
#include "format/gguf.h"

typedef enum { HEAD_DFLASH, HEAD_DSPARK, HEAD_MTP, HEAD_EAGLE3, HEAD_ASSISTANT, NOT_A_HEAD } head_kind;

/* A model that has its own head beside its other weights is NOT_A_HEAD. */
head_kind head_kind_of_json(const json_t *config);
head_kind head_kind_of_gguf(const gguf_file *gguf);

const char *head_name(head_kind kind);  /* in statistics, such as "mtp" */
const char *head_title(head_kind kind); /* in messages, such as "MTP head" */

/* Whether one pass guesses a whole block of tokens. The other heads take a step for each token. */
static inline bool head_drafts_blocks(head_kind kind) {
    return kind == HEAD_DFLASH || kind == HEAD_DSPARK;
}
