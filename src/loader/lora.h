/* Fits a LoRA adapter to a model's tensors. Private to src/loader.
 *
 * The adapter is usually kept apart, for the backend to apply as two small products, since a quantized matrix that it
 * is merged into would round most of it away. */
#pragma once

#include "loader/binding.h"
#include "loader/lora_file.h"
#include "loader/model_info.h"

typedef struct lora_target lora_target;

typedef struct {
    lora_file file;
    model_binding changes; /* where the file's changes fall among the model's tensors */
    lora_target *targets;  /* one for each view of `changes` */
} lora_adapter;

typedef struct {
    const char *path;
    const notice_sink *notices;
    bool merges;      /* every tensor is merged, as for writing the model to a file */
    bool keeps_types; /* those then keep the type that they were to have; otherwise quantized ones become f16 */
} lora_request;

/* Gives each tensor that the adapter changes its weight_adapter, or makes it read as merged. Reads only headers. `out`
 * starts zeroed, must not move, and must outlive the binding's use. Close it after a failure too. */
pl_status lora_attach(const lora_request *request, const model_description *model, model_binding *binding,
                      lora_adapter *out, lora_summary *summary, pl_error *error);
void lora_close(lora_adapter *lora);
