/* A model is a list of layers, each of which reads the residual stream and adds to it. A transformer's block is usually
 * two of them, attention and an MLP. The embedding and the output head are layers too.
 *
 * Each kind of layer is one file of this folder, which holds all that the kind needs: its parameters, its tensors, the
 * state that it keeps for a sequence, and the operations that it gives the backend. Nothing lists the kinds: a family
 * (src/models) names the ones that it uses. */
#pragma once

#include "backend/state_pool.h"
#include "layers/tensor_spec.h"

typedef struct layer_kind layer_kind;
typedef struct model_config model_config;
typedef struct model_summary model_summary;
typedef struct layer_loader layer_loader;
typedef struct layer_pass layer_pass;

typedef struct {
    norm_kind kind;
    float epsilon;
    bias_rule bias;
    bool folder_omits_one; /* a Hugging Face folder holds each weight less 1 */
} norm_settings;

/* What surrounds a layer on its branch off the residual stream, besides the norm of its input. See branch.h. */
typedef struct {
    bool norms_output;              /* a second norm, of what the layer adds to the stream */
    uint32_t conv_taps, conv_group; /* DFlash2's convolutions of the input and the output; 0 without them */
    float output_epsilon;           /* of that second norm, if not 0 and so not the first one's */
    float output_gain;              /* multiplies what the layer adds to the stream, unless it is 0 */
    bool reads_streams;             /* it has no norm, and its branch starts and ends at several streams (streams.h) */
    bool reads_pair;                /* it has no norm, and its input is the pass's `pair`, which is twice as wide */
} branch_settings;

#define NO_BLOCK UINT32_MAX

/* The description of one layer. It is the first member of its kind's own struct, which has that layer's sizes. */
typedef struct {
    const layer_kind *kind;
    uint32_t block; /* the number under which files keep its tensors, or NO_BLOCK */
    norm_settings norm;
    branch_settings branch;
    const tensor_rename *renames; /* may be NULL */
} layer;

/* What a layer keeps for each sequence between passes. */
typedef struct {
    enum {
        KEEPS_NOTHING,
        KEEPS_PAGES,     /* something for every position */
        KEEPS_WINDOW,    /* the same, but only the last `window` positions are read again */
        KEEPS_RECURRENT, /* one state of a fixed size */
    } keeps;
    uint32_t window;
    state_pool_shape shape; /* without the numbers of layers and pages, which the runner adds */

    /* A layer that keeps nothing may read what an earlier layer of its kind keeps, if that has this shape and window.
     */
    bool borrows;
    uint32_t lender_block;
} layer_state;

/* A layer as a backend holds it. The description is a detached copy, since the model's config may be freed once it is
 * loaded. */
typedef struct {
    const layer *description;
    void *weights;            /* the kind's own struct, which its `load` filled */
    backend_state_pool *pool; /* holds its state, beside that of the other layers with the same shape */
    uint32_t index_in_pool;
    bool keeps_state; /* of its own, which later rows read */
} loaded_layer;

/* A function that a kind has no use for is NULL, except list_tensors and load. */
struct layer_kind {
    size_t description_size, weights_size;
    size_t rope_offset; /* of the description's pointer to a rope table, or 0 if it has none */

    /* Refuses sizes that the layer cannot run. */
    pl_status (*check)(const layer *self, const model_config *model, pl_error *error);

    /* Fills in the specs, which start zeroed, at indexes of the kind's own choosing. */
    void (*list_tensors)(const layer *self, const model_config *model, tensor_spec specs[LAYER_MAX_TENSORS]);

    layer_state (*state)(const layer *self, kv_type kv);
    void (*summarize)(const layer *self, model_summary *summary);

    /* Gives the tensors to the backend, and asks for working buffers. To learn whether a backend can run a model, the
     * runner also loads it without tensors and runs it without handles. So `load` must accept tensors that are NULL,
     * and the functions below must choose their operations by the description, never by whether a handle is NULL. */
    void (*load)(const layer *self, const layer_tensors *tensors, layer_loader *loader, void *weights);

    /* For keys in KV_K12V8: chooses what the backend's balance_keys takes. */
    pl_status (*balance_keys)(const layer *self, const layer_tensors *tensors, float *gains, pl_error *error);

    /* Submits the layer's operations for a pass. */
    void (*run)(const loaded_layer *self, layer_pass *pass);

    /* Takes the place of `run` when a draft head only stores state for its target's hidden states. */
    void (*take_context)(const loaded_layer *self, layer_pass *pass);

    /* For recurrent state: advances it over the first kept[i] of the tentative rows of each span i of the last pass. */
    void (*keep_rows)(const loaded_layer *self, layer_pass *pass, const uint32_t *kept);
};

/* The layer's tensors, under the names that its family gives them. */
void layer_list_tensors(const layer *self, const model_config *model, tensor_spec specs[LAYER_MAX_TENSORS]);

layer_state layer_state_of(const layer *self, kv_type kv);

/* A copy, for mem_free; NULL when out of memory. */
layer *layer_copy(const layer *self);

/* The same, with its own copy of any rope table in the same allocation, so that it can outlive the config. */
layer *layer_copy_detached(const layer *self);

/* Whether the layer remains when a model is cut down to its first `blocks` blocks. */
static inline bool layer_is_within(const layer *self, uint32_t blocks) {
    return self->block == NO_BLOCK || self->block < blocks;
}

/* The spec of a norm with the layer's settings. */
tensor_spec norm_spec(const layer *self, const char *role, const char *in_folder, uint32_t size);
