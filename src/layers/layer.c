#include "layers/layer.h"

#include <string.h>

#include "base/mem.h"
#include "layers/rope_table.h"

/* The first entry for the role from `rename` on, or NULL. */
static const tensor_rename *find_rename(const tensor_rename *rename, const char *role) {
    for (; role && rename && rename->role; rename++)
        if (strcmp(rename->role, role) == 0) return rename;
    return NULL;
}

static void apply_rename(const tensor_rename *rename, const char **in_gguf, const char **in_folder) {
    if (rename && rename->in_gguf) *in_gguf = rename->in_gguf;
    if (rename && rename->in_folder) *in_folder = rename->in_folder;
}

static void apply_renames(const tensor_rename *renames, tensor_spec *spec) {
    const tensor_rename *own = find_rename(renames, spec->role);
    tensor_names *pair = &spec->paired_names;
    apply_rename(own, &spec->names.in_gguf, &spec->names.in_folder);
    if (own) apply_rename(find_rename(own + 1, spec->role), &spec->other_gguf_name, &spec->other_folder_name);
    apply_rename(find_rename(renames, pair->in_gguf), &pair->in_gguf, &pair->in_folder);
}

void layer_list_tensors(const layer *self, const model_config *model, tensor_spec specs[LAYER_MAX_TENSORS]) {
    for (size_t i = 0; i < LAYER_MAX_TENSORS; i++) specs[i] = (tensor_spec){0};
    self->kind->list_tensors(self, model, specs);
    for (size_t i = 0; i < LAYER_MAX_TENSORS; i++) apply_renames(self->renames, &specs[i]);
}

layer_state layer_state_of(const layer *self, kv_type kv) {
    return self->kind->state ? self->kind->state(self, kv) : (layer_state){.keeps = KEEPS_NOTHING};
}

layer *layer_copy(const layer *self) {
    layer *copy = mem_alloc(1, self->kind->description_size);
    return copy ? memcpy(copy, self, self->kind->description_size) : NULL;
}

static const rope_table **rope_field(layer *self) {
    return (const rope_table **)((char *)self + self->kind->rope_offset);
}

layer *layer_copy_detached(const layer *self) {
    if (!self->kind->rope_offset) return layer_copy(self);
    size_t size = self->kind->description_size;
    layer *copy = mem_alloc(1, size + sizeof(rope_table));
    if (!copy) return NULL;
    const rope_table **rope = rope_field(memcpy(copy, self, size));
    if (*rope) *rope = memcpy((char *)copy + size, *rope, sizeof **rope);
    return copy;
}

tensor_spec norm_spec(const layer *self, const char *role, const char *in_folder, uint32_t size) {
    tensor_spec spec = vector_spec(role, in_folder, size);
    spec.use = TENSOR_NORM;
    spec.bias = self->norm.bias;
    spec.folder_values = self->norm.folder_omits_one ? VALUES_PLUS_ONE : VALUES_AS_STORED;
    return spec;
}
