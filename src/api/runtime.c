/* The public functions of a runtime. */
#include "api/runtime.h"

#include "api/sized.h"
#include "base/mem.h"
#include "base/os_cores.h"

pl_status pl_runtime_create(const pl_runtime_options *options, pl_runtime **runtime, pl_error *error) {
    *runtime = NULL;
    pl_runtime_options known = PL_RUNTIME_OPTIONS_INIT;
    TRY(sized_read(options, &known, sizeof known, "PL_RUNTIME_OPTIONS_INIT", error));
    pl_runtime *made = mem_zalloc(1, sizeof *made);
    if (!made) return error_no_memory(error);
    made->info.size = sizeof made->info;
    placement where = os_choose_placement(NULL, known.threads);
    made->info.threads = known.threads ? known.threads : MIN(where.threads, POOL_MAX_THREADS);
    placement_describe(&where, made->placement);
    made->info.placement = *made->placement ? made->placement : NULL;
    atomic_init(&made->references, 1);
    pool_lock_init(&made->lock);
    pl_status status = pool_create(made->info.threads, &made->threads, error);
    if (status != PL_OK) {
        pl_runtime_release(made);
        return status;
    }
    pool_place(made->threads, &where);
    *runtime = made;
    return PL_OK;
}

pl_runtime *runtime_retain(pl_runtime *runtime) {
    atomic_fetch_add(&runtime->references, 1);
    return runtime;
}

void pl_runtime_release(pl_runtime *runtime) {
    if (!runtime || atomic_fetch_sub(&runtime->references, 1) > 1) return;
    pool_destroy(runtime->threads);
    pool_lock_destroy(&runtime->lock);
    mem_free(runtime);
}

const pl_runtime_info *pl_runtime_get_info(const pl_runtime *runtime) {
    return &runtime->info;
}
