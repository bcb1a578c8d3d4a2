/* The layers through which MTP and DFlash heads take in their context: the hidden states of their target. */
#pragma once

#include "layers/layer.h"

/* MTP: x = fc(norm(x) beside norm(context)), where x holds the embedding of the token that follows the context's. Its
 * description is a plain `layer`. */
extern const layer_kind mtp_input_kind;

/* The same for each of several residual streams, from that stream of the context. Its description is a streams_layer.
 */
extern const layer_kind mtp_streams_input_kind;

/* DFlash: x = fc(context), from which every attention layer then takes keys and values. It does nothing while the head
 * drafts. */
typedef struct {
    layer base;
    uint32_t taps; /* how many hidden states lie side by side in a row of the context */
} dflash_input_layer;

extern const layer_kind dflash_input_kind;

/* Their tensors. Only MTP has the last. */
enum { HEAD_INPUT_FC, HEAD_INPUT_HIDDEN_NORM, HEAD_INPUT_EMBEDDING_NORM };
