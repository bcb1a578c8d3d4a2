/* What a file of src/models provides, and what comes of reading a model's settings with it. */
#pragma once

#include "base/json.h"
#include "format/join_scales.h"
#include "layers/model_config.h"

typedef struct config_reader config_reader;

/* Where a Hugging Face folder keeps a family's tensors. Each list ends with NULL. */
typedef struct {
    const char *bodies[6];    /* what may start a tensor's name, the usual one first */
    const char *block_prefix; /* comes before a block's number */
    const char *derived[3];   /* endings of tensors that hold nothing learned, and are passed over */
    bool transposed;          /* a block's matrices are stored as inputs by outputs */
} folder_layout;

typedef struct {
    const char *model_type;      /* in config.json */
    const char *multimodal_type; /* of a config.json that has this family's as its text_config; may be NULL */
    const char *gguf_name;       /* general.architecture, which also starts the name of each key */

    /* Where GGUF has several names for one model_type, each is a family, and the first that fits a config.json reads
     * it. The last of them has NULL here, which fits any. */
    bool (*fits)(const json_t *config);

    /* Reads the settings, from either file format, and adds the layers in the order in which they run. */
    void (*describe)(config_reader *r);

    const folder_layout *folder;  /* NULL for Llama's */
    const tensor_rename *renames; /* the tensors that do not have their usual names; may be NULL */
    bool gguf_interleaves;        /* GGUF puts each row of Q and K beside the one that it rotates with */
    bool gguf_has_divisors;       /* llama.cpp reads rope_freqs.weight for this family */
    bool gguf_has_encoders;       /* a GGUF file may hold image and audio encoders, even without a multimodal_type */
    bool head_has_outliers;       /* a few inputs of the output head dwarf the rest, which 8-bit blocks would lose */
} model_family;

/* GGUF stores some kinds of rope scaling as tensors, which hold a divisor for each frequency. LongRoPE has two. */
typedef enum { DIVISORS_USUAL, DIVISORS_LONG, DIVISORS_SHORT, DIVISOR_KINDS } divisor_kind;

static inline const char *divisors_name(divisor_kind kind) {
    static const char *const names[] = {"rope_freqs.weight", "rope_factors_long.weight", "rope_factors_short.weight"};
    return names[kind];
}

/* A temperature of 0 means that there is no suggestion. */
typedef struct {
    float temperature, top_p;
    int32_t top_k;
} suggested_sampling;

/* Where a family's files keep a multi-token prediction head. In GGUF it is always one more block. */
typedef struct {
    const char *folder_start;            /* starts its tensors' names; NULL if it is one more block in a folder too */
    const tensor_rename *renames;        /* for its layers outside the blocks */
    const tensor_rename *second_renames; /* for its second block, if it has one, which GGUF joins to the first */
} mtp_layout;

enum { MTP_MAX_BLOCKS = 2 };

/* All that a model's settings say about its computation and its files. It must not move, since layers point into it. */
typedef struct {
    const model_family *family;
    model_config config;
    folder_quantization quantization;
    bool file_is_not_interleaved; /* its writer departs from the family's gguf_interleaves */
    bool folder_interleaves;      /* its folder orders the rows of Q and K as gguf_interleaves says */
    bool tied;                    /* the output head may be the token embedding */

    struct {
        uint32_t count; /* 0 if the model does not have this tensor */
        float values[OP_MAX_HEAD_DIM / 2];
    } rope_divisors[DIVISOR_KINDS];

    const mtp_layout *mtp; /* NULL unless the family's files may hold a multi-token prediction head */
    /* Each block of that head is built like the model's layers from this index to the end of their block. 0 is none. */
    uint32_t mtp_layers[MTP_MAX_BLOCKS];
    uint32_t draft_blocks; /* how many blocks of that head follow the model's own in its files */

    const char *fallback_template;        /* the chat template, if the files have none; may be NULL */
    suggested_sampling fallback_sampling; /* for a GGUF file that has neither a template nor a temperature */
    const char *gguf_lacks;               /* names a setting that a GGUF file cannot hold, or is NULL */
    const char *llama_cpp_ignores;        /* names one that it holds but that llama.cpp would not apply, or is NULL */
    bool has_newly_read_setting;          /* see source_has_newly_read_setting */
    bool amends_gguf;                     /* the family changes some keys of a GGUF file that is being converted */
} model_description;

/* Whether the model's own GGUF file, or the one that it is written to, interleaves the rows of Q and K. */
static inline bool model_file_interleaves(const model_description *model) {
    return model->family->gguf_interleaves && !model->file_is_not_interleaved;
}
