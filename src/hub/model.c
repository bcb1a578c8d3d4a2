#include "hub/model.h"

#include "base/mem.h"
#include "hub/preview.h"

void hub_model_free(hub_model *model) {
    if (model->preview) preview_remove(model->preview);
    mem_free(model->preview);
    mem_free(model->path);
    *model = (hub_model){0};
}
