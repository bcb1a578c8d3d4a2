#include "engine/background_load.h"

#include "base/clock.h"
#include "base/mem.h"

/* Reading inside a pass is wasted, since the next pass reads the same again. Loading for three times as long bounds
 * the waste to a third of the loading, and the pause in a stream to three such readings. A step that read little, as
 * when the unloaded weights are experts that nobody chose, still gives up a share of its time, so loading always ends.
 */
enum { LOADING_PER_READING = 3, STEP_SHARE = 16 };

static void read_progress(background_load *l) {
    l->bytes_left = l->model->progress ? l->model->progress(l->model).bytes_left : 0;
    if (!l->bytes_left && l->on_loaded) l->on_loaded(l->user);
}

void background_load_start(background_load *l) {
    read_progress(l);
}

void background_load_note_pass(background_load *l) {
    if (!l->bytes_left) return;
    int64_t lost_us = l->model->progress(l->model).reading_us - l->reading_us;
    l->reading_us += lost_us;
    l->spent_us += lost_us;
    l->owed_us += LOADING_PER_READING * lost_us;
}

void background_load_note_step(background_load *l, int64_t elapsed_us) {
    if (!l->bytes_left) return;
    background_load_note_pass(l);
    l->owed_us += elapsed_us / STEP_SHARE + 1;
}

bool background_load_is_due(const background_load *l, bool is_idle) {
    return l->bytes_left && (l->owed_us > 0 || (is_idle && !l->has_failed));
}

void background_load_advance(background_load *l) {
    int64_t began_us = clock_now_us();
    pl_error error;
    bool failed = l->model->load_more(l->model, &error) != PL_OK;
    int64_t elapsed_us = clock_now_us() - began_us;
    l->spent_us += elapsed_us;
    l->owed_us = failed ? 0 : MAX(l->owed_us - elapsed_us, 0);
    if (failed && !l->has_failed)
        notice_send(&l->notices, "loading the weights has stopped, and requests will fail: %s", error.message);
    l->has_failed = failed;
    read_progress(l);
}
