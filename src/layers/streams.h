/* Several residual streams in place of one (hyper-connections). They start as copies of the embedding. Before each
 * layer a mixer blends them into that layer's input, and decides what share of its output each stream takes:
 *
 *     normed = the streams, each normalised by itself
 *     input  = the mean over streams of normed * sigmoid(up(silu(down(normed) / count)))
 *     stream[s] += the layer(input) * 2 * sigmoid(inject(normed)[s] / count)
 *
 * The layer after a mixer has `branch.reads_streams`, and then no norm of its own. */
#pragma once

#include "layers/pass.h"

typedef enum { STREAMS_FOR_MIXER, STREAMS_FOR_FEED_FORWARD, STREAMS_FOR_OUTPUT } streams_reader;

typedef struct {
    layer base;
    uint32_t count;
    uint32_t rank;         /* of a mixer's gates: the outputs of `down` */
    streams_reader reader; /* the layer that follows a mixer, which decides the names of its tensors */
} streams_layer;

extern const layer_kind stream_start_kind, stream_mixer_kind;

/* Two working buffers of [rows, count * width], for the layers that work on all the streams. */
typedef struct {
    backend_buffer *normed, *gates;
} stream_scratch;

stream_scratch load_stream_scratch(layer_loader *loader, uint32_t count);

/* out = `in` with each stream's columns normalised by themselves. */
void normalise_streams(layer_pass *pass, pass_stage stage, const backend_buffer *in, backend_norm norm,
                       backend_buffer *out);
