/* Finds which instruction sets this CPU has, and chooses a table of kernels. */
#include <pthread.h>
#include <string.h>

#include "base/mem.h"
#include "base/os.h"
#include "kernels/self_check.h"

#if defined(__x86_64__)
#include <cpuid.h>

extern const kernels kernels_avx2, kernels_avxvnni, kernels_avx512, kernels_amx;

static bool has_avx2(void) {
    unsigned a, b, c, d;
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __get_cpuid(1, &a, &b, &c, &d) &&
           (c & bit_F16C);
}

static bool has_avxvnni(void) {
    unsigned a, b, c, d;
    return has_avx2() && __get_cpuid_count(7, 1, &a, &b, &c, &d) && (a & 1u << 4);
}

static bool has_avx512(void) {
    return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni");
}

static const char *amx_obstacle; /* why a CPU that has AMX cannot use it */
static bool amx_works;

static void try_amx(void) {
    const unsigned tiles_of_bytes = 1u << 24 | 1u << 25;
    unsigned a, b, c, d;
    if (!has_avx512() || !__get_cpuid_count(7, 0, &a, &b, &c, &d) || (d & tiles_of_bytes) != tiles_of_bytes) return;
    if (!os_allow_amx())
        amx_obstacle = "the operating system does not allow this process to use AMX";
    else if (!kernels_pass_self_check(&kernels_amx))
        amx_obstacle = "the AMX kernels gave wrong results in their start-up check";
    else
        amx_works = true;
}

static bool has_amx(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, try_amx);
    return amx_works;
}
#elif defined(__aarch64__)
extern const kernels kernels_neon, kernels_i8mm;

static bool has_i8mm(void) {
    return os_has_arm_dot_product() && os_has_arm_matrix_product();
}
#endif

extern const kernels kernels_scalar;

static const struct {
    const kernels *table;
    bool (*usable)(void);
} built[] = {
    {&kernels_scalar, NULL},
#if defined(__x86_64__)
    {&kernels_avx2, has_avx2}, {&kernels_avxvnni, has_avxvnni}, {&kernels_avx512, has_avx512}, {&kernels_amx, has_amx},
#elif defined(__aarch64__)
    {&kernels_neon, os_has_arm_dot_product},
    {&kernels_i8mm, has_i8mm},
#endif
};

const kernels *kernels_available(size_t index) {
    for (size_t i = 0; i < COUNT_OF(built); i++)
        if ((!built[i].usable || built[i].usable()) && index-- == 0) return built[i].table;
    return NULL;
}

pl_status kernels_select(const char *name, const kernels **out, pl_error *error) {
    static const char *const known[] = {"scalar", "avx2", "avxvnni", "avx512", "amx", "neon", "i8mm"};
    const kernels *best = &kernels_scalar;
    for (size_t i = 0; (*out = kernels_available(i)); i++) {
        if (name && strcmp(name, (*out)->name) == 0) return PL_OK;
        best = *out;
    }
    *out = best;
    if (!name || strcmp(name, "auto") == 0) return PL_OK;
#if defined(__x86_64__)
    if (amx_obstacle && strcmp(name, "amx") == 0) return error_set(error, PL_ERR_UNSUPPORTED, "%s", amx_obstacle);
#endif
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (strcmp(name, known[i]) == 0)
            return error_set(error, PL_ERR_UNSUPPORTED, "this CPU cannot run %s; the best it has is %s", name,
                             best->name);
    return error_set(error, PL_ERR_INVALID,
                     "unknown instruction set '%s': use auto, scalar, avx2, avxvnni, avx512, amx, neon or i8mm", name);
}
