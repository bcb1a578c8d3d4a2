#include "cli/model_flags.h"

#include <string.h>

#include "base/file.h"
#include "base/mem.h"

static char *last_part(const char *path) {
    size_t end = strlen(path), start;
    while (end > 1 && path[end - 1] == '/') end--;
    for (start = end; start && path[start - 1] != '/';) start--;
    return mem_strndup(path + start, end - start);
}

pl_status model_resolve(const model_flags *flags, local_model *out, pl_error *error) {
    *out = (local_model){0};
    if (!flags->name) return error_set(error, PL_ERR_INVALID, "name a model with -m");
    if (!file_exists(flags->name)) return error_set(error, PL_ERR_IO, "there is no file or folder %s", flags->name);
    *out = (local_model){.path = mem_strdup(flags->name), .name = last_part(flags->name)};
    if (out->path && out->name) return PL_OK;
    local_model_free(out);
    return error_no_memory(error);
}

void local_model_free(local_model *model) {
    mem_free(model->path);
    mem_free(model->name);
    *model = (local_model){0};
}
