/* The forward pass, written once for every family, draft head and backend. Private to src/runner. */
#pragma once

#include "layers/pass.h"
#include "runner/transformer.h"

layer_pass forward_begin(const transformer *m, const batch *rows, pl_error *error);

/* Submits the operations of every layer, and does not wait. Returns the clock when the embeddings were looked up. */
int64_t forward_submit(const transformer *m, layer_pass *pass);

/* The same for a pass in which a draft head only stores state for its context. */
void forward_submit_context(const transformer *m, layer_pass *pass);

/* Waits for the pass, and fetches what its batch asks for. */
pl_status forward_finish(const transformer *m, layer_pass *pass, batch_result *result);

/* Advances recurrent state over the tentative rows that were kept: see runner.keep_rows. */
void forward_keep_rows(const transformer *m, layer_pass *pass, const uint32_t *kept);

/* Fetches rows of a buffer, after a wait. */
pl_status forward_read_rows(const transformer *m, backend_buffer *buffer, uint32_t first, uint32_t count, float **rows,
                            size_t *stride, pl_error *error);
