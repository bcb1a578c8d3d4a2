/* Reads a stored tensor as the type that its traits name, whatever its encoding in the file. */
#pragma once

#include "format/stored_tensor.h"

/* `offset` and `bytes` count the bytes of that type, and are whole blocks of it. */
pl_status stored_tensor_read(const stored_tensor *tensor, uint64_t offset, void *out, size_t bytes, pl_error *error);
