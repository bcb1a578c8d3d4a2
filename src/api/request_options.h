/* Checks a request's options. It runs on the caller's thread. */
#pragma once

#include "engine/request_spec.h"

/* Validates the options, naming the field that is wrong, and fills all of `spec` that does not depend on the prompt.
 * The spec borrows from the options. */
pl_status request_options_resolve(const pl_request_options *options, const pl_engine_info *info, request_spec *spec,
                                  pl_error *error);
