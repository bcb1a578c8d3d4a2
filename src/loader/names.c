#include "loader/names.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

tensor_name tensor_name_of(name_scheme scheme, uint32_t block, const char *name, bool is_bias) {
    char prefix[TENSOR_NAME_SIZE / 2] = "";
    if (block != NO_BLOCK) snprintf(prefix, sizeof prefix, "%s%" PRIu32 ".", scheme.block_prefix, block);
    const char *ending = is_bias ? strstr(name, ".weight") : NULL;
    int stem = (int)(ending ? (size_t)(ending - name) : strlen(name));
    const char *bias = !is_bias ? "" : ending ? ".bias" : "_bias";
    tensor_name whole;
    snprintf(whole.text, sizeof whole.text, "%s%s%.*s%s", scheme.start, prefix, stem, name, bias);
    return whole;
}

tensor_name tensor_name_of_expert(const char *stacked, uint32_t expert) {
    const char *last = strrchr(stacked, '.');
    tensor_name name;
    snprintf(name.text, sizeof name.text, "%.*s.%" PRIu32 "%s.weight", (int)(last - stacked), stacked, expert, last);
    return name;
}

tensor_name tensor_name_of_shard(const char *whole, uint32_t shard) {
    const char *last = strrchr(whole, '.');
    tensor_name name;
    snprintf(name.text, sizeof name.text, "%.*s.shard_%" PRIu32 "%s", (int)(last - whole), whole, shard, last);
    return name;
}

const folder_layout *folder_layout_of(const model_family *family) {
    static const folder_layout llama = {
        .bodies = {"model.", "", "model.language_model.", "language_model.model.", "language_model."},
        .block_prefix = "layers.",
        .derived = {".rotary_emb.inv_freq"},
    };
    return family->folder ? family->folder : &llama;
}

static const char *name_in(const tensor_spec *spec, bool in_gguf) {
    return in_gguf ? spec->names.in_gguf : spec->names.in_folder;
}

fused_place fused_place_of(const tensor_spec specs[LAYER_MAX_TENSORS], size_t index, bool in_gguf) {
    fused_place place = {0};
    for (size_t i = 0; i < LAYER_MAX_TENSORS; i++) {
        if (i == index) place.first = place.total;
        if (specs[i].role && strcmp(name_in(&specs[i], in_gguf), name_in(&specs[index], in_gguf)) == 0)
            place.total += specs[i].outputs;
    }
    return place;
}

void declare_in_gguf(gguf_writer *writer, const tensor_spec *spec, uint32_t block, bool is_bias, fused_place place,
                     const quant_traits *traits) {
    if (place.first) return;
    const tensor_name name = tensor_name_of(GGUF_NAMES, block, spec->names.in_gguf, is_bias);
    if (spec->gguf_has_other_shape && !is_bias)
        gguf_writer_declare(writer, name.text, traits, spec->other_shape.sizes[0], spec->other_shape.sizes[1]);
    else if (is_bias && spec->experts)
        gguf_writer_declare(writer, name.text, traits, spec->experts, place.total / spec->experts);
    else if (is_bias || !spec->inputs)
        gguf_writer_declare(writer, name.text, traits, 0, place.total);
    else if (spec->experts)
        gguf_writer_declare_stack(writer, name.text, traits, spec->experts, place.total / spec->experts, spec->inputs);
    else
        gguf_writer_declare(writer, name.text, traits, place.total, spec->inputs);
}
