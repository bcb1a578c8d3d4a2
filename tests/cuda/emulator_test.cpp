/* The stand-in computes what a GPU would, and catches the mistakes that it is there to catch. */
#include <algorithm>

#include "backend/cuda/kernels/device.cuh"
#include "launch.h"

extern "C" {
#include "support/test.h"
}

enum { THREADS = 64, BLOCKS = 16, WORDS = THREADS * BLOCKS, SHARED_BYTES = 1024 };

struct kernel_args {
    uint32_t *words; /* on the device; word i starts as i */
    bool is_careless;
};

const size_t emulator::argument_bytes = sizeof(kernel_args);

void emulator::call_kernel(const void *kernel, const void *args) {
    ((void (*)(kernel_args))kernel)(*(const kernel_args *)args);
}

static uint32_t results[WORDS];

static cudaError_t run(void (*kernel)(kernel_args), bool is_careless, int times = 1) {
    cudaStream_t stream;
    kernel_args args = {nullptr, is_careless};
    void *pointers[] = {&args};
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    cudaMalloc((void **)&args.words, sizeof results);
    for (uint32_t i = 0; i < WORDS; i++) results[i] = i;
    cudaMemcpyAsync(args.words, results, sizeof results, cudaMemcpyHostToDevice, stream);
    cudaLaunchAttribute overlap = {cudaLaunchAttributeProgrammaticStreamSerialization, {1}};
    cudaLaunchConfig_t config = {{BLOCKS, 1, 1}, {THREADS, 1, 1}, SHARED_BYTES, stream, &overlap, 1};
    while (times--) cudaLaunchKernelExC(&config, (const void *)kernel, pointers);
    cudaMemcpyAsync(results, args.words, sizeof results, cudaMemcpyDeviceToHost, stream);
    cudaFree(args.words);
    cudaStreamDestroy(stream);
    return cudaGetLastError();
}

template <typename F> static bool results_are(F wanted) {
    for (uint32_t i = 0; i < WORDS; i++)
        if (results[i] != wanted(i)) return false;
    return true;
}

/* The careful form of the kernel is right, and the careless one wrong. */
template <typename F> static void check_shows(void (*kernel)(kernel_args), F wanted, int times = 1) {
    assert_int_equal(run(kernel, false, times), cudaSuccess);
    assert_true(results_are(wanted));
    assert_int_equal(run(kernel, true, times), cudaSuccess);
    assert_false(results_are(wanted));
}

static void check_refuses(void (*kernel)(kernel_args)) {
    assert_int_equal(run(kernel, true), cudaErrorLaunchFailure);
    assert_int_equal(run(kernel, false), cudaSuccess);
}

DEVICE uint32_t &own_word(kernel_args args) {
    return args.words[blockIdx.x * THREADS + threadIdx.x];
}

static void missing_barriers_show(void **) {
    check_shows(
        [](kernel_args args) {
            uint32_t *shared = (uint32_t *)shared_memory();
            await_earlier_kernels();
            shared[threadIdx.x] = own_word(args);
            args.is_careless ? __syncwarp() : __syncthreads();
            own_word(args) = from_lane_xor(shared[threadIdx.x ^ 32], 5);
        },
        [](uint32_t i) { return i ^ 37; });
}

static void reading_before_earlier_kernels_end_shows(void **) {
    check_shows(
        [](kernel_args args) {
            if (!args.is_careless) await_earlier_kernels();
            uint32_t word = own_word(args);
            await_earlier_kernels();
            own_word(args) = word + 1;
        },
        [](uint32_t i) { return i + 3; }, 3);
}

static void reading_before_a_copy_lands_shows(void **) {
    check_shows(
        [](kernel_args args) {
            uint32_t *shared = (uint32_t *)shared_memory(), word = 0;
            copy_signal *signal = (copy_signal *)(shared + THREADS);
            await_earlier_kernels();
            if (threadIdx.x == 0) signal_init(signal);
            for (uint32_t turn = 0; turn < 3; turn++) {
                __syncthreads();
                if (threadIdx.x < 32) copy_start(shared, args.words + blockIdx.x * THREADS, THREADS * 4, signal);
                if (!args.is_careless) copy_await(signal, turn);
                word += shared[threadIdx.x ^ 1];
                copy_await(signal, turn);
            }
            own_word(args) = word;
        },
        [](uint32_t i) { return 3 * (i ^ 1); });
}

static void broken_rules_fail_the_launch(void **) {
    check_refuses([](kernel_args args) {
        if (!args.is_careless || threadIdx.x != 40) await_earlier_kernels();
    });
    check_refuses([](kernel_args args) {
        await_earlier_kernels();
        if (!args.is_careless || threadIdx.x < 32) __syncthreads();
    });
    check_refuses([](kernel_args args) {
        await_earlier_kernels();
        if (args.is_careless && threadIdx.x % 2) lanes_where(true);
        if (!args.is_careless || threadIdx.x % 2 == 0) lanes_where(false);
    });
    check_refuses([](kernel_args args) {
        await_earlier_kernels();
        prefetch(args.words + 4 * args.is_careless, sizeof results);
    });
}

static void products_follow_the_ptx_layout(void **) {
    static constexpr auto a = [](int row, int k) { return (float)((row * 7 + k * 3) % 11); };
    static constexpr auto b = [](int k, int column) { return (float)((k * 5 + column) % 13); };
    auto kernel = [](kernel_args args) {
        int g = threadIdx.x % 32 / 4, k = threadIdx.x % 4 * 2;
        auto of_a = [](int row, int at) { return halves_of(a(row, at), a(row, at + 1)); };
        auto of_b = [](int at, int column) { return halves_of(b(at, column), b(at + 1, column)); };
        float sums[4] = {1, 1, 1, 1};
        await_earlier_kernels();
        multiply_add(sums, of_a(g, k), of_a(g + 8, k), of_a(g, k + 8), of_a(g + 8, k + 8), of_b(k, g), of_b(k + 8, g));
        own_word(args) = (uint32_t)sums[blockIdx.x % 4];
    };
    assert_int_equal(run(kernel, false), cudaSuccess);
    assert_true(results_are([](uint32_t i) {
        uint32_t which = i / THREADS % 4, sum = 1;
        for (int k = 0; k < 16; k++) sum += a(i % 32 / 4 + which / 2 * 8, k) * b(k, i % 4 * 2 + which % 2);
        return sum;
    }));
}

static void halves_round_once(void **) {
    auto twice = [](float value) { return halves_of(value, value); };
    /* 3 x 683 is a tie between 2048 and 2050, which the least half must break. */
    assert_int_equal(halves_mul(twice(3), twice(683)), twice(2048));
    assert_int_equal(halves_fma(twice(3), twice(683), halves_of(0x1p-24f, -0x1p-24f)), halves_of(2050, 2048));
    assert_int_equal(halves_add(twice(2050), twice(1)), twice(2052));
}

int main() {
    const CMUnitTest tests[] = {
        cmocka_unit_test(missing_barriers_show),
        cmocka_unit_test(reading_before_earlier_kernels_end_shows),
        cmocka_unit_test(reading_before_a_copy_lands_shows),
        cmocka_unit_test(broken_rules_fail_the_launch),
        cmocka_unit_test(products_follow_the_ptx_layout),
        cmocka_unit_test(halves_round_once),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
