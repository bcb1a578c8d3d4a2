/* An embedding and a hidden state side by side, which is what most draft heads start from. */
#pragma once

#include "layers/pass.h"

typedef enum { PAIR_EMBEDDING, PAIR_STATE } pair_side;

typedef struct {
    backend_buffer *normalised; /* [rows, width] */
    backend_buffer *both;       /* [rows, 2 * width] */
    uint32_t width;
} pair_buffers;

pair_buffers load_pair(layer_loader *loader, uint32_t width);

/* Each puts `in`, [rows, width], on one side. The second leaves its result in `normalised` too. */
void pair_put(const pair_buffers *pair, layer_pass *pass, pair_side side, const backend_buffer *in);
void pair_put_norm(const pair_buffers *pair, layer_pass *pass, pair_side side, const backend_buffer *in,
                   backend_norm norm);
