#include "layers/layer.h"

#include <string.h>

#include "base/mem.h"

static void apply_renames(const tensor_rename *renames, const char *role, tensor_names *names) {
    for (const tensor_rename *rename = renames; role && rename && rename->role; rename++) {
        if (strcmp(rename->role, role) != 0) continue;
        if (rename->in_gguf) names->in_gguf = rename->in_gguf;
        if (rename->in_folder) names->in_folder = rename->in_folder;
    }
}

void layer_list_tensors(const layer *self, const model_config *model, tensor_spec specs[LAYER_MAX_TENSORS]) {
    for (size_t i = 0; i < LAYER_MAX_TENSORS; i++) specs[i] = (tensor_spec){0};
    self->kind->list_tensors(self, model, specs);
    for (size_t i = 0; i < LAYER_MAX_TENSORS; i++) {
        apply_renames(self->renames, specs[i].role, &specs[i].names);
        apply_renames(self->renames, specs[i].paired_names.in_gguf, &specs[i].paired_names);
    }
}

layer_state layer_state_of(const layer *self, kv_type kv) {
    return self->kind->state ? self->kind->state(self, kv) : (layer_state){.keeps = KEEPS_NOTHING};
}

layer *layer_copy(const layer *self) {
    layer *copy = mem_alloc(1, self->kind->description_size);
    return copy ? memcpy(copy, self, self->kind->description_size) : NULL;
}

tensor_spec norm_spec(const layer *self, const char *role, const char *in_folder, uint32_t size) {
    tensor_spec spec = vector_spec(role, in_folder, size);
    spec.use = TENSOR_NORM;
    spec.bias = self->norm.bias;
    spec.folder_values = self->norm.folder_omits_one ? VALUES_PLUS_ONE : VALUES_AS_STORED;
    return spec;
}
