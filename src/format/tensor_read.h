/* Reads a stored tensor as the type that its traits name, whatever its encoding in the file. */
#pragma once

#include "format/stored_tensor.h"

/* `offset` and `bytes` count the bytes of that type, and are whole blocks of it. */
pl_status stored_tensor_read(const stored_tensor *tensor, uint64_t offset, void *out, size_t bytes, pl_error *error);

/* As file_advise, for the bytes that such a read would need. The tensor is not in FP8. */
void stored_tensor_advise(const stored_tensor *tensor, uint64_t offset, uint64_t bytes, file_advice advice);
