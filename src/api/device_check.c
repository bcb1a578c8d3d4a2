/* Runs the first layers of a model on a device and on the CPU, and compares the logits and the sampled token. */
#include "api/device_check.h"

#include <math.h>

#include "backend/cpu/cpu.h"
#include "base/mem.h"
#include "sample/sampler.h"

/* The prompt is longer than a device's decode kernels take, and with the decode row it fits one page. */
enum { PROMPT_ROWS = 20, VOCAB_SLICE = 1024, MOST_LAYERS = 16 };

/* A second block is compared only where that is cheap. */
static const uint64_t SMALL_BLOCK_WEIGHTS = 16 << 20;

/* Of a row of logits: the length of the difference over that of the CPU's. */
static const double TOLERANCE = 2e-2;

/* ---- The CPU's model ---- */

/* With f32 weights the CPU keeps its activations in floats too, so the error measured is the device's own. */
typedef struct {
    model_config config; /* borrows the whole model's layers */
    layer *layers[MOST_LAYERS];
    layer_tensors tensors[MOST_LAYERS];
    weight_tensor widened[MOST_LAYERS][LAYER_MAX_TENSORS];
} cropped_model;

static pl_status read_widened(const weight_tensor *self, uint32_t first, uint32_t count, void *out, pl_error *error) {
    const weight_tensor *stored = self->context;
    void *blocks = mem_alloc(count, quant_row_bytes(stored->traits, stored->cols));
    pl_status status = blocks ? stored->read(stored, first, count, blocks, error) : error_no_memory(error);
    if (status == PL_OK) stored->traits->decode(blocks, out, (size_t)count * stored->cols);
    mem_free(blocks);
    return status;
}

static uint64_t weights_in_first_block(const model_config *config, const layer_tensors *tensors) {
    uint64_t count = 0;
    for (uint32_t i = 0; i < config->layer_count; i++)
        for (const weight_pair *at = tensors[i].at; at < tensors[i].at + LAYER_MAX_TENSORS; at++)
            if (config->layers[i]->block == 0 && at->weight) count += (uint64_t)at->weight->rows * at->weight->cols;
    return count;
}

static void add_widened(cropped_model *m, layer *description, const layer_tensors *tensors) {
    uint32_t index = m->config.layer_count++;
    tensor_spec specs[LAYER_MAX_TENSORS];
    layer_list_tensors(description, &m->config, specs);
    m->layers[index] = description;
    m->tensors[index] = *tensors;
    for (size_t i = 0; i < LAYER_MAX_TENSORS; i++) {
        const weight_tensor *stored = tensors->at[i].weight;
        if (!stored || !specs[i].inputs) continue;
        uint32_t rows = specs[i].use == TENSOR_POSITIONS ? MIN(stored->rows, PAGE_TOKENS) : specs[i].outputs;
        m->widened[index][i] =
            (weight_tensor){quant_traits_of(QUANT_F32), rows, stored->cols, read_widened, .context = stored};
        m->tensors[index].at[i].weight = &m->widened[index][i];
    }
}

static void crop(const model_config *whole, const layer_tensors *tensors, cropped_model *m) {
    m->config = *whole;
    m->config.blocks = MIN(whole->blocks, weights_in_first_block(whole, tensors) <= SMALL_BLOCK_WEIGHTS ? 2 : 1);
    m->config.vocab_size = MIN(whole->vocab_size, VOCAB_SLICE);
    m->config.layers = m->layers;
    m->config.layer_count = 0;
    for (uint32_t i = 0; i < whole->layer_count && m->config.layer_count < MOST_LAYERS; i++)
        if (layer_is_within(whole->layers[i], m->config.blocks)) add_widened(m, whole->layers[i], &tensors[i]);
}

/* ---- Comparing ---- */

typedef struct {
    runner *device, *cpu;
    sampler *sampler;
    pl_token tokens[PROMPT_ROWS + 1];
} comparison;

static pl_status compare_logits(const float *got, const float *wanted, uint32_t count, pl_error *error) {
    double difference = 0, length = 0;
    for (uint32_t i = 0; i < count; i++) {
        difference += ((double)got[i] - wanted[i]) * ((double)got[i] - wanted[i]);
        length += (double)wanted[i] * wanted[i];
    }
    if (!isfinite(length))
        return error_set(error, PL_ERR_FORMAT, "the CPU's logits are NaN or infinite: the model's weights are damaged");
    if (difference <= TOLERANCE * TOLERANCE * length) return PL_OK;
    return error_set(error, PL_ERR_UNSUPPORTED,
                     "its logits differ from the CPU's by a relative error of %.3g, and the limit is %g",
                     sqrt(difference / length), TOLERANCE);
}

static pl_status compare_pick(sampler *s, float *logits, const pick *asked, const pick_result *got, pl_error *error) {
    pl_token wanted;
    TRY(sampler_choose(s, logits, asked->params, &asked->history, &wanted, error));
    if (got->token == wanted) return PL_OK;
    return error_set(error, PL_ERR_UNSUPPORTED, "it picked token %d where the CPU picks %d from the same logits",
                     got->token, wanted);
}

/* Every row is compared, and the last is picked from as well. */
static pl_status compare_pass(const comparison *c, uint32_t position, uint32_t rows, pl_error *error) {
    sample_params params = sample_params_off();
    params.temperature = 1.5f;
    params.top_k = 40;
    params.top_p = 0.95f;
    params.repeat_penalty = 1.1f;
    uint32_t rising[PROMPT_ROWS];
    pick picks[PROMPT_ROWS];
    for (uint32_t i = 0; i < rows; i++) {
        rising[i] = i;
        picks[i] = (pick){i + 1 == rows ? &params : NULL, {c->tokens, 1, position + rows}, .slot = PICK_NO_SLOT};
    }
    batch_span span = {0, rows, position, .pages = &(uint32_t){0}, .window_pages = &(uint32_t){0}};
    batch b = {c->tokens + position, rows, &span, 1, rising, .logit_row_count = rows};
    batch_result wanted, got;
    TRY(c->cpu->forward(c->cpu, &b, &wanted, error));
    b.picks = picks;
    TRY(c->device->forward(c->device, &b, &got, error));
    for (uint32_t i = 0; i < rows; i++) {
        float *logits;
        TRY(c->device->read_logits(c->device, i, &logits, error));
        TRY(compare_logits(logits, wanted.logits + i * wanted.logit_stride, c->cpu->vocab_size, error));
        if (picks[i].params) TRY(compare_pick(c->sampler, logits, &picks[i], &got.picks[i], error));
    }
    return PL_OK;
}

static pl_status compare(const device_check *check, backend *cpu, comparison *c, pl_error *error) {
    cropped_model small;
    crop(check->config, check->tensors, &small);
    model_options how = {check->kv, .page_count = 1, .max_rows = PROMPT_ROWS, .max_logit_rows = PROMPT_ROWS};
    how.context = check->context;
    TRY(model_create(cpu, &small.config, small.tensors, &how, &c->cpu, error));
    TRY(model_view_first_blocks(check->model, small.config.blocks, &c->device, error));
    TRY(sampler_create(&check->table->vocab, check->threads, check->model->vocab_size, &c->sampler, error));
    for (uint32_t i = 0; i < COUNT_OF(c->tokens); i++)
        c->tokens[i] = (pl_token)((300 + 37 * i) % small.config.vocab_size);
    uint32_t prompt_rows = MIN(MIN(PROMPT_ROWS, check->model->max_logit_rows), small.config.trained_context - 1);
    if (prompt_rows) TRY(compare_pass(c, 0, prompt_rows, error));
    return compare_pass(c, prompt_rows, 1, error);
}

pl_status device_check_run(const device_check *check, pl_error *error) {
    backend *cpu;
    TRY(cpu_backend_create(check->table, check->threads, &cpu, error));
    comparison c = {0};
    pl_status status = compare(check, cpu, &c, error);
    sampler_destroy(c.sampler);
    if (c.device) c.device->destroy(c.device);
    if (c.cpu) c.cpu->destroy(c.cpu);
    cpu->destroy(cpu);
    return status;
}
