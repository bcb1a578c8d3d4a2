/* Says where on this machine a model from the hub can be opened. */
#pragma once

typedef struct {
    char *path;    /* a GGUF file or a folder */
    char *preview; /* NULL, or with HUB_FOR_HEADERS a temporary folder around `path`, where the weights are zeros */
} hub_model;

/* Also removes the preview folder. It accepts a zeroed struct. */
void hub_model_free(hub_model *model);
