/* A short comparison of a device with the CPU, so that a bad driver, card or build is refused rather than served. */
#pragma once

#include "base/pool.h"
#include "kernels/kernels.h"
#include "runner/model.h"

/* Borrowed. */
typedef struct {
    runner *model; /* from model_create with the next three, on a backend that picks; its page 0 is overwritten */
    const model_config *config;
    const layer_tensors *tensors;
    kv_type kv;
    const kernels *table;
    pool *threads;
    uint32_t context; /* as in the model's model_options */
} device_check;

/* Runs a prompt and a decode row through the model's first layer or two and its head, on the device and with f32
 * weights on the CPU. PL_ERR_UNSUPPORTED if the logits are too far apart, or the device's picks are not the sampler's.
 */
pl_status device_check_run(const device_check *check, pl_error *error);
