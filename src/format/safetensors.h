/* Reads the safetensors files of a Hugging Face folder. */
#pragma once

#include "format/stored_tensor.h"

/* Fills an empty table from model.safetensors, or from the shards that model.safetensors.index.json lists. Free the
 * table after a failure too. */
pl_status safetensors_open(const char *folder, tensor_table *table, pl_error *error);

/* The same for one file of any name. */
pl_status safetensors_open_file(const char *path, tensor_table *table, pl_error *error);
