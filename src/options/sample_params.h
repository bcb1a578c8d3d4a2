/* The options of a request that decide which token is chosen, in the form that the sampler and a device take them. */
#pragma once

#include "paceline/paceline.h"

typedef struct dry_penalty dry_penalty; /* sample/dry.h */

typedef struct {
/* A field for each sampler option in the table: seed, temperature, top_k and so on. None holds PL_MODEL_DEFAULT. */
#define SAMPLER_OPTION(type, name, ...) type name;
#include "options/request.def"

    const pl_logit_bias *bias; /* entries for one token add up */
    size_t bias_count;
    dry_penalty *dry; /* made by the engine while dry_multiplier is on, and otherwise NULL */
} sample_params;

/* The model's defaults must have been applied to the options. The result borrows their logit_bias. */
sample_params sample_params_of(const pl_request_options *options);

/* Every sampler off, which draws from the model's own distribution. Start from this: zero is not off for all fields. */
sample_params sample_params_off(void);

/* Whether a device that picks tokens applies every option that is on. If not, the host must choose. */
bool sample_params_suit_device(const sample_params *params);
