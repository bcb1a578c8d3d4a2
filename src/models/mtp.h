/* Describes the multi-token prediction head that some models have in their own files. */
#pragma once

#include "models/head_config.h"

/* The description points into the target's, which must outlive it. */
pl_status mtp_describe(const model_description *target, head_description *out, pl_error *error);
