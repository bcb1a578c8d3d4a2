#include "layers/pair.h"

pair_buffers load_pair(layer_loader *loader, uint32_t width) {
    pair_buffers pair = {.normalised = load_buffer(loader, "branch", width), .width = width};
    pair.both = load_buffer(loader, "embedding and context", 2 * width);
    return pair;
}

void pair_put(const pair_buffers *pair, layer_pass *pass, pair_side side, const backend_buffer *in) {
    PASS_SUBMIT(pass, STAGE_EMBED, OP_COPY_COLUMNS, .copy_columns = {in, pair->both, side * pair->width});
}

void pair_put_norm(const pair_buffers *pair, layer_pass *pass, pair_side side, const backend_buffer *in,
                   backend_norm norm) {
    PASS_SUBMIT(pass, STAGE_EMBED, OP_NORM, .norm = {in, norm, .out = pair->normalised});
    pair_put(pair, pass, side, pair->normalised);
}
