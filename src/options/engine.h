/* The options of an engine, as the table in engine.def describes them. */
#pragma once

#include "options/option.h"

/* The most tokens in a context or a pool. */
enum { ENGINE_MAX_TOKENS = 1 << 30 };

enum {
#define OPTION(name, ...) ENGINE_OPTION_##name,
#include "options/engine.def"
    ENGINE_OPTION_COUNT
};

extern const option_spec engine_option_table[ENGINE_OPTION_COUNT];

/* A row by its field's name, as in ENGINE_OPTION(threads). */
#define ENGINE_OPTION(name) (&engine_option_table[ENGINE_OPTION_##name])

/* A field of `options`, or the table's default if the field is 0 or NULL. The struct may be any that has the field. */
#define ENGINE_NUMBER(options, name) ((options)->name ? (options)->name : (uint32_t)ENGINE_OPTION(name)->fallback)
#define ENGINE_CHOICE(options, name) ((options)->name ? (options)->name : ENGINE_OPTION(name)->default_text)

/* Checks every number that is set against its range. */
pl_status engine_options_check_ranges(const pl_engine_options *options, pl_error *error);
