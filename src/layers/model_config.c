#include "layers/model_config.h"

#include "base/mem.h"

layer *model_config_add(model_config *config, const layer *description) {
    if (!mem_reserve(&config->layers, &config->layer_capacity, config->layer_count + 1, sizeof(layer *))) return NULL;
    layer *copy = layer_copy(description);
    if (copy) config->layers[config->layer_count++] = copy;
    return copy;
}

void model_config_free(model_config *config) {
    while (config->layer_count) mem_free(config->layers[--config->layer_count]);
    mem_free(config->layers);
    config->layers = NULL;
    config->layer_capacity = 0;
}

model_summary model_config_summary(const model_config *config) {
    model_summary summary = {0};
    for (uint32_t i = 0; i < config->layer_count; i++)
        if (config->layers[i]->kind->summarize) config->layers[i]->kind->summarize(config->layers[i], &summary);
    return summary;
}

bool model_config_learns_positions(const model_config *config) {
    tensor_spec specs[LAYER_MAX_TENSORS];
    layer_list_tensors(config->layers[0], config, specs);
    for (size_t i = 0; i < LAYER_MAX_TENSORS; i++)
        if (specs[i].role && specs[i].use == TENSOR_POSITIONS) return true;
    return false;
}

bool model_config_uses_short_rope(const model_config *config, uint32_t context) {
    for (uint32_t i = 0; i < config->rope_count; i++)
        if ((context ? context : config->trained_context) <= config->ropes[i].short_context) return true;
    return false;
}
