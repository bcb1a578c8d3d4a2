/* Reads a model's settings from config.json or from a GGUF file, so that a family states each setting once.
 *
 * That one statement also writes the setting when a folder is converted to GGUF, and marks it as understood: what a
 * family leaves unread is refused (unread_settings.h). After a failure every function does nothing and returns a
 * harmless value, so a family needs no checks of its own and reads as a list. */
#pragma once

#include "base/json.h"
#include "config/family.h"
#include "format/gguf.h"

enum {
    MAX_WIDTH = 1 << 20,
    MAX_HEADS = 1 << 12,
    MAX_EXPERTS = 1 << 10,
    MAX_VOCAB = 1 << 24,
    MAX_CONTEXT = 1 << 25,
};

struct config_reader {
    const json_t *json;    /* the text model's part of config.json, or NULL */
    const gguf_file *gguf; /* or NULL: exactly one of the two is set */

    /* May be NULL. With `json` it gets the settings as GGUF keys. With `gguf` it holds a copy of the file's keys, and
     * those that count the blocks of a draft head are amended unless it is kept. A family that sets amends_gguf may
     * change others. */
    gguf_writer *writer;
    bool keeps_head;              /* the file that is being written gets the model's own head, as one more block */
    uint32_t borrowed_vocab_size; /* of the target, when the file is only such a head; otherwise 0 */

    model_description *model;
    norm_settings norm;               /* for the layers that are added from now on */
    const char *epsilon_name;         /* the family's name in config.json for the norms' epsilon */
    const char *full_attention_alias; /* another name that layer_types may have for it, or NULL */
    buf understood;                   /* names, with a space after each */
    pl_status status;
    pl_error *error;
};

/* Makes a call that returns a pl_status, unless something has failed. */
#define CONFIG_TRY(r, call) ((r)->status = (r)->status == PL_OK ? (call) : (r)->status)

/* Fails with a message, which for a GGUF file starts with its path. */
void config_fail(config_reader *r, pl_status status, const char *format, ...) PRINTF_LIKE(3);

/* Marks settings as understood without reading them. `names` has a space between two. */
void config_accept(config_reader *r, const char *names);

/* ---- Single values ---- */

/* A setting's name in each format. Either may be NULL, and the setting is then absent from that format. */
typedef struct {
    const char *json;
    const char *gguf;  /* without the architecture's name before it */
    bool skips_blocks; /* GGUF may list it for each block, with 0 for those that have no use for it */
} setting;

#define SETTING(json_name, gguf_name) ((setting){.json = (json_name), .gguf = (gguf_name)})

bool config_has(config_reader *r, setting name);

/* A whole number from 1 to `max`, or `fallback` if it is absent. A result other than 0 is written to GGUF. */
uint32_t config_count(config_reader *r, setting name, uint32_t max, uint32_t fallback);

/* The same for a size that must be known, so the result is at least 1. `usual` is what transformers assumes when
 * config.json leaves it out, or 0 if it assumes nothing. A GGUF file must always state it. */
uint32_t config_size(config_reader *r, setting name, uint32_t max, uint32_t usual);

/* Unlike config_count, this takes a 0 in config.json for what it says. `usual` applies only there. */
uint32_t config_count_or_zero(config_reader *r, setting name, uint32_t max, uint32_t usual);

/* Each gives `fallback` if the setting is absent. They write nothing, since GGUF states few of these unless needed. */
float config_float(config_reader *r, setting name, float fallback);
float config_positive(config_reader *r, setting name, float fallback);
bool config_bool(config_reader *r, setting name, bool fallback);

/* Refuses a GGUF key unless it is absent or has the given value. */
void config_expect(config_reader *r, const char *gguf_name, double value);

/* ---- Values that differ from block to block ---- */

typedef struct {
    bool has[MAX_BLOCKS];
} block_set;

/* Every block but the last of each period. A period of 0 leaves none out. */
block_set blocks_but_every(uint32_t period);

/* The period for which blocks_but_every gives this set in the model, or 0 if there is none. */
uint32_t period_of_blocks(const config_reader *r, const block_set *blocks);

/* Reads a list with a number or a bool for each block into the set of those that are not 0. If there is no such list,
 * the result is false and *blocks stays as it is. */
bool config_blocks(config_reader *r, setting name, block_set *blocks);

/* The same for layer_types in config.json: the set is the blocks of type `other`, and the rest have full attention. */
void config_layer_types(config_reader *r, const char *other, block_set *blocks);

typedef struct {
    uint32_t of[MAX_BLOCKS];
} block_counts;

block_counts counts_for_every_block(uint32_t count);

/* Reads a size that GGUF gives either once or as a list by block. Each is from 1 to `max`. */
block_counts config_gguf_block_sizes(config_reader *r, const char *gguf_name, uint32_t max);

/* When a folder is being converted, writes one number if the blocks agree, and otherwise a list. */
void config_put_block_counts(config_reader *r, const char *gguf_name, const block_counts *counts);

/* Whether the block has this tensor in a GGUF file, which shows some settings in no other way. */
bool config_block_has_tensor(const config_reader *r, uint32_t block, const char *name);

/* ---- GGUF keys ---- */

typedef struct {
    char text[96];
} gguf_key;

/* The whole key, which is then marked as understood. */
gguf_key config_gguf_key(config_reader *r, const char *name);

/* These write a key when a folder is being converted, and otherwise do nothing. */
void config_put_count(config_reader *r, const char *gguf_name, uint32_t value);
void config_put_float(config_reader *r, const char *gguf_name, float value);
void config_put_bool(config_reader *r, const char *gguf_name, bool value);
void config_put_text(config_reader *r, const char *gguf_name, const char *value);
void config_put_array(config_reader *r, const char *gguf_name, gguf_type type, const void *values, size_t count);
