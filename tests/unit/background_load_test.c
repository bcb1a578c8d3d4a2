/* Serving while the weights load: when an engine loads, what it asks of the disk, and what a changed file does. */
#include <dirent.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "backend/cpu/cpu.h"
#include "base/mem.h"
#include "support/engine_rig.h"
#include "support/test.h"

static pl_error error;

/* ---- The engine's loop, over a runner that only counts ---- */

enum { SLICES = 20 };

static struct {
    uint64_t slices_left;
    bool waits_for_a_pass; /* until there has been one, slices load nothing */
    uint64_t rows_at_the_end;
    atomic_int times_loaded;
} script;

static pl_status load_slice(runner *self, pl_error *unused) {
    (void)unused;
    uint64_t rows = ((hash_model *)self)->rows_computed;
    if (rows || !script.waits_for_a_pass) script.slices_left--;
    script.rows_at_the_end = rows;
    return PL_OK;
}

static load_progress count_slices(const runner *self) {
    (void)self;
    return (load_progress){.bytes_left = script.slices_left};
}

static void on_loaded(void *user) {
    (void)user;
    script.times_loaded++;
}

static engine_rig *start_loading(bool waits_for_a_pass) {
    script.slices_left = SLICES;
    script.waits_for_a_pass = waits_for_a_pass;
    script.times_loaded = 0;
    engine_rig *rig = rig_create((rig_options){.without_thread = true});
    rig->model->base.load_more = load_slice;
    rig->model->base.progress = count_slices;
    rig->config.on_loaded = on_loaded;
    assert_ok(engine_create(&rig->config, &rig->engine, &error), &error);
    return rig;
}

static void an_idle_engine_loads_everything(void **state) {
    (void)state;
    engine_rig *rig = start_loading(false);
    while (engine_get_load(rig->engine).weight_bytes_left) usleep(1000);
    rig_destroy(rig);
    assert_int_equal(script.times_loaded, 1);
}

static void an_engine_that_is_never_idle_serves_first_and_still_finishes_loading(void **state) {
    (void)state;
    enum { PROMPT = 8 };
    static reply got;
    pl_token prompt[PROMPT];
    rig_prompt(prompt, PROMPT, PROMPT, 0);
    request_spec spec = rig_spec(prompt, PROMPT, 3 * SLICES);
    engine_rig *rig = start_loading(true);
    rig_run(rig, &spec, &got);
    rig_destroy(rig);
    assert_int_equal(got.output.count, 3 * SLICES);
    assert_int_equal(script.times_loaded, 1);
    assert_in_range(script.rows_at_the_end, PROMPT, PROMPT + SLICES - 1); /* a slice or more after each step */
}

/* ---- The backend, over tensors that note what they are told ---- */

enum { MATRICES = 4, ROWS = 5000, COLS = 2048 }; /* 39 MiB each, so the disk is to be nearly two matrices ahead */

typedef struct {
    uint32_t advised, dropped; /* rows */
} advice_notes;

static advice_notes noted[MATRICES];

static pl_status read_zeros(const weight_tensor *self, uint32_t first, uint32_t count, void *out, pl_error *unused) {
    (void)unused;
    assert_true(first + count <= ((const advice_notes *)self->context)->advised);
    memset(out, 0, count * sizeof(float[COLS]));
    return PL_OK;
}

static void note_advice(const weight_tensor *self, uint32_t first, uint32_t count, file_advice advice) {
    advice_notes *notes = (advice_notes *)self->context;
    uint32_t *rows = advice == FILE_NEEDED_SOON ? &notes->advised : &notes->dropped;
    assert_int_equal(first, *rows); /* in order, and each row once */
    *rows += count;
}

/* Loads the first of the matrices. With `room`, the process may at the start map only that many more bytes. */
static void load_first_matrix(uint64_t room) {
    pool *threads;
    backend *cpu;
    assert_ok(pool_create(1, &threads, &error), &error);
    assert_ok(cpu_backend_create(kernels_available(0), threads, &cpu, &error), &error);
    memset(noted, 0, sizeof noted);
    for (size_t i = 0; i < MATRICES; i++) {
        const weight_tensor tensor = {quant_traits_of(QUANT_F32), ROWS, COLS, read_zeros, &noted[i],
                                      .advise = note_advice};
        assert_ok(cpu->defer_matrix(cpu, &tensor, &(const backend_matrix *){NULL}, &error), &error);
    }
    struct rlimit before;
    assert_int_equal(getrlimit(RLIMIT_AS, &before), 0);
    if (room) {
        char pages[32] = "";
        FILE *status = fopen("/proc/self/statm", "r");
        assert_true(status && fgets(pages, sizeof pages, status) && fclose(status) == 0);
        uint64_t mapped = strtoull(pages, NULL, 10) * (uint64_t)sysconf(_SC_PAGESIZE);
        assert_int_equal(setrlimit(RLIMIT_AS, &(struct rlimit){mapped + room, before.rlim_max}), 0);
    }
    pl_status status = cpu->load_more(cpu, &error);
    assert_int_equal(setrlimit(RLIMIT_AS, &before), 0);
    assert_ok(status, &error);
    while (cpu->progress(cpu).bytes_left > (MATRICES - 1) * sizeof(float[ROWS][COLS]))
        assert_ok(cpu->load_more(cpu, &error), &error);
    cpu->destroy(cpu);
    pool_destroy(threads);
}

static void the_disk_is_kept_ahead_and_the_page_cache_is_dropped_only_for_lack_of_room(void **state) {
    (void)state;
    load_first_matrix(0);
    assert_int_equal(noted[1].advised, ROWS);
    assert_int_equal(noted[2].advised, (64 << 20) / sizeof(float[COLS]) - ROWS);
    assert_int_equal(noted[3].advised + noted[0].dropped, 0);

    load_first_matrix(MATRICES * sizeof(float[ROWS][COLS]) * 3 / 2);
    assert_int_equal(noted[0].dropped, ROWS);
    assert_int_equal(noted[1].dropped, 0);
}

/* ---- A real engine, whose file is changed when it has read no matrix yet ---- */

typedef struct {
    tiny_folder folder;
    char path[PATH_MAX];
    void (*change)(const char *path);
    atomic_int notices;
} changing_model;

static bool change_at_the_end(void *user, double share_loaded) {
    changing_model *m = user;
    if (share_loaded == 1 && m->change) m->change(m->path);
    return true;
}

static void count_notice(void *user, const char *message) {
    ((changing_model *)user)->notices += strstr(message, "loading the weights has stopped") != NULL;
}

static pl_engine *create_engine(changing_model *m, const char *load) {
    m->folder = tiny_folder_create();
    assert_ok(file_join(m->folder.path, "model.safetensors", m->path, &error), &error);
    assert_int_equal(utimensat(AT_FDCWD, m->path, (struct timespec[]){{.tv_sec = 1}, {.tv_sec = 1}}, 0), 0);
    pl_engine_options options = {sizeof options,
                                 m->folder.path,
                                 .quant = "f32",
                                 .threads = 2,
                                 .kv_tokens = 1024,
                                 .on_notice = count_notice,
                                 .on_progress = change_at_the_end,
                                 .user = m,
                                 .load = load};
    pl_engine *engine;
    assert_ok(pl_engine_create(&options, &engine, &error), &error);
    return engine;
}

static void complete(pl_engine *engine, reply *out) {
    pl_request_options options = PL_REQUEST_OPTIONS_INIT;
    options.text = (pl_string){"Once upon a time", 16};
    options.max_tokens = 10;
    options.temperature = 0;
    options.ignore_eos = options.logprobs = true;
    pl_request *request;
    memset(out, 0, sizeof *out);
    assert_ok(pl_request_submit(engine, &options, &request, &error), &error);
    while (reply_add(out, pl_request_next(request, -1))) continue;
    pl_request_release(request);
}

static pl_engine_load await_loading(pl_engine *engine) {
    for (;; usleep(1000)) {
        pl_engine_load load = PL_ENGINE_LOAD_INIT;
        pl_engine_get_load(engine, &load);
        if (!load.weight_bytes_left || load.loading_failed) return load;
    }
}

static size_t count_open_files_in(const tiny_folder *folder) {
    size_t count = 0;
    DIR *listing = opendir("/proc/self/fd");
    assert_non_null(listing);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        char target[PATH_MAX] = "";
        count += readlinkat(dirfd(listing), entry->d_name, target, sizeof target - 1) > 0 &&
                 strstr(target, strrchr(folder->path, '/'));
    }
    if (listing) closedir(listing);
    return count;
}

static void cut(const char *path) {
    assert_int_equal(truncate(path, 2000), 0);
}

static void overwrite(const char *path) {
    static const float zeros[1000];
    int fd = open(path, O_WRONLY);
    assert_int_equal(pwrite(fd, zeros, sizeof zeros, lseek(fd, 0, SEEK_END) - (off_t)sizeof zeros), sizeof zeros);
    close(fd);
}

static void replace(const char *path) {
    char other[PATH_MAX + 8];
    snprintf(other, sizeof other, "%s.new", path);
    close(open(other, O_WRONLY | O_CREAT, 0600));
    assert_int_equal(rename(other, path), 0);
}

static void a_file_that_is_replaced_gives_the_old_answer_and_is_closed_once_loaded(void **state) {
    (void)state;
    static reply wanted, got;
    changing_model untouched = {0}, replaced = {.change = replace};
    pl_engine *first = create_engine(&untouched, NULL), *second = create_engine(&replaced, "background");
    complete(first, &wanted);
    complete(second, &got);
    assert_true(wanted.output.count == 10 && reply_parts_equal(&got.output, &wanted.output));
    assert_true(reply_phases_tile(&got) && wanted.stats.load_ms == 0);
    assert_false(await_loading(second).loading_failed);
    assert_int_equal(count_open_files_in(&untouched.folder) + count_open_files_in(&replaced.folder), 0);
    pl_engine_destroy(first);
    pl_engine_destroy(second);
    tiny_folder_remove(&untouched.folder);
    tiny_folder_remove(&replaced.folder);
}

static void a_file_that_is_cut_or_overwritten_fails_requests_and_caches_nothing(void **state) {
    (void)state;
    void (*const changes[])(const char *) = {cut, overwrite};
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        changing_model m = {.change = changes[i]};
        pl_engine *engine = create_engine(&m, "background");
        for (int request = 0; request < 2; request++) {
            static reply got;
            complete(engine, &got);
            assert_true(got.stats.finish == PL_FINISH_ERROR && got.output.count == 0);
            assert_non_null(strstr(got.error.message, m.path));
        }
        pl_engine_load load = await_loading(engine);
        assert_true(load.loading_failed && load.kv_tokens_cached == 0 && count_open_files_in(&m.folder) > 0);
        pl_engine_destroy(engine);
        assert_true(m.notices == 1 && count_open_files_in(&m.folder) == 0);
        tiny_folder_remove(&m.folder);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_idle_engine_loads_everything),
        cmocka_unit_test(an_engine_that_is_never_idle_serves_first_and_still_finishes_loading),
        cmocka_unit_test(the_disk_is_kept_ahead_and_the_page_cache_is_dropped_only_for_lack_of_room),
        cmocka_unit_test(a_file_that_is_replaced_gives_the_old_answer_and_is_closed_once_loaded),
        cmocka_unit_test(a_file_that_is_cut_or_overwritten_fails_requests_and_caches_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
