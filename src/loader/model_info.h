/* What a model's files say about its use, apart from its layers: its name, templates, end tokens and sampling. */
#pragma once

#include "paceline/paceline.h"
#include "quant/quant.h"

enum { SOURCE_MAX_END_TOKENS = 32 };

typedef struct {
    uint64_t tensors, parameters, bytes;
} type_usage;

typedef struct {
    char *path;                 /* NULL without a LoRA adapter */
    uint32_t matrices, rank;    /* how many it changes, and the highest rank among them */
    uint64_t parameters, bytes; /* the bytes are those held apart from the model's tensors, and count in weight_bytes */
} lora_summary;

typedef struct {
    char *name;
    char *chat_template;           /* NULL when the model only continues text */
    char *tool_chat_template;      /* NULL unless the model has a separate template for requests with tools */
    pl_token bos_token, eos_token; /* what a template means by them; -1 when there is none */
    pl_token end_tokens[SOURCE_MAX_END_TOKENS]; /* each of them ends a reply */
    uint32_t end_token_count;
    uint32_t named_end_token_count; /* the first ones; the rest are known by their spelling, and are not written */
    pl_token *suppressed_tokens;    /* no reply may have them */
    size_t suppressed_count, suppressed_capacity;
    /* What the model suggests: PL_MODEL_DEFAULT where it does not say, and temperature 0 if it asks for greedy. */
    pl_request_options sampling;
    uint64_t parameters, weight_bytes; /* as held; a tied head counts once */
    const char *weight_type;           /* the type that holds most of the parameters */
    type_usage types[QUANT_TYPE_END];
    lora_summary lora;
} model_info;
