/* Finds the CUDA module: beside the program or library that holds this code, or where `cmake --install` puts it. */
#include "backend/cuda_loader.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "backend/cuda/module.h"
#include "base/mem.h"
#include "base/os.h"

static const char *const places[] = {".", "paceline", PACELINE_MODULES_FROM_BIN};

static bool find_own_folder(char folder[PATH_MAX]) {
    char *slash = os_library_path(folder) ? strrchr(folder, '/') : NULL;
    if (slash) *slash = '\0';
    return slash;
}

/* The module is never unloaded, because the CUDA runtime in it has handlers that run at exit. */
static void *load_module(void) {
    char folder[PATH_MAX], path[2 * PATH_MAX];
    for (size_t i = 0, count = find_own_folder(folder) ? COUNT_OF(places) : 0; i < count; i++) {
        snprintf(path, sizeof path, "%s/%s/%s", folder, places[i], CUDA_MODULE_FILE);
        if (access(path, F_OK) == 0) return dlopen(path, RTLD_NOW);
    }
    return dlopen(CUDA_MODULE_FILE, RTLD_NOW);
}

pl_status cuda_backend_open(pool *threads, backend **out, pl_error *error) {
    void *handle = load_module();
    const cuda_module *module = handle ? dlsym(handle, CUDA_MODULE_SYMBOL) : NULL, wanted = {CUDA_MODULE_STAMP, NULL};
    if (!module)
        return error_set(error, PL_ERR_UNSUPPORTED,
                         "cannot load the CUDA module, which is built when nvcc is found: %s", dlerror());
    if (strcmp(module->version, wanted.version) != 0 || module->seam_bytes != wanted.seam_bytes)
        return error_set(error, PL_ERR_UNSUPPORTED, "%s is from another build of Paceline (%s, and this is %s)",
                         CUDA_MODULE_FILE, module->version, wanted.version);
    return module->create(threads, out, error);
}
