/* The options of a request, as the table in request.def describes them, and the rule for a model's own defaults. */
#pragma once

#include "options/option.h"

/* Limits of the table that also size arrays. */
enum { REQUEST_MAX_STOPS = 256, DRY_MAX_BREAKERS = 64, DRY_MAX_BREAKER_BYTES = 64 };

enum {
#define OPTION(name, ...) REQUEST_OPTION_##name,
#include "options/request.def"
    REQUEST_OPTION_COUNT
};

extern const option_spec request_option_table[REQUEST_OPTION_COUNT];

/* A row by its field's name, as in REQUEST_OPTION(top_p). */
#define REQUEST_OPTION(name) (&request_option_table[REQUEST_OPTION_##name])

#define FOR_EACH_REQUEST_OPTION(option)                                                                                \
    for (const option_spec *(option) = request_option_table; (option) < request_option_table + REQUEST_OPTION_COUNT;   \
         (option)++)

/* Whether every route takes a field of this name, and whether a key of generation_config.json or GGUF is read. The
 * lists of settings that are refused ask these first, so an option that joins the table leaves those lists. */
bool request_options_have_field(const char *name);
bool request_options_have_model_key(const char *key);

/* Sets what PL_MODEL_DEFAULT stands for in `info`. `suggested` has PL_MODEL_DEFAULT where the model says nothing. */
void request_defaults_choose(const pl_request_options *suggested, pl_engine_info *info);

/* Replaces each PL_MODEL_DEFAULT with the value in `info`. */
void request_defaults_apply(pl_request_options *options, const pl_engine_info *info);

/* Sets the temperature to 0, and turns off any filter that is set and would then pass over the likeliest token. */
void request_options_make_greedy(pl_request_options *options);

/* Checks every number against its range. Apply the defaults first. */
pl_status request_options_check_ranges(const pl_request_options *options, pl_error *error);
