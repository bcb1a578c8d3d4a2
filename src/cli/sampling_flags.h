/* The flags that shape a reply, under llama.cpp's names. */
#pragma once

#include "base/json.h"
#include "cli/flags.h"
#include "options/request.h"

typedef struct {
    pl_request_options request; /* all but the prompt; its lists point into the fields below */
    bool fixed_seed;
    json_t *template_kwargs; /* an object, or NULL */
    pl_string *stops;
    pl_logit_bias *biases;
    pl_string breakers[DRY_MAX_BREAKERS];
    char breaker_bytes[DRY_MAX_BREAKERS][DRY_MAX_BREAKER_BYTES];
    buf grammar; /* the text of --grammar-file */
    size_t stop_capacity, bias_capacity;
} sampling_flags;

#define SAMPLING_FLAGS_INIT                                                                                            \
    { .request = PL_REQUEST_OPTIONS_INIT }

flag_group sampling_flag_group(sampling_flags *flags);

/* Options for one request, with a fresh seed unless one was given. */
pl_request_options sampling_request(const sampling_flags *flags);

void sampling_flags_free(sampling_flags *flags);
