/* Describes a multi-token prediction head, from the settings of the model that it belongs to. */
#pragma once

#include "format/gguf.h"
#include "models/head_config.h"

/* The description points into the target's, which must outlive it. */
pl_status mtp_describe(const model_description *target, head_description *out, pl_error *error);

/* The same for a head in a file of its own, which is refused if its settings are for another model. */
pl_status mtp_describe_gguf(const gguf_file *gguf, const model_description *target, head_description *out,
                            pl_error *error);
