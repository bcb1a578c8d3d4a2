/* How a layer asks for a tensor: its names, its shape, and how a file may have laid it out differently. The loader
 * finds and converts tensors from these alone, so it knows nothing about kinds of layer. */
#pragma once

#include "format/weight_adapter.h"

/* What a tensor is for, which decides the type that it is held in. */
typedef enum {
    TENSOR_MATRIX,    /* quantized as the user asks */
    TENSOR_EMBEDDING, /* a matrix with a row for each token, which is looked up */
    TENSOR_OUTPUT,    /* the output head, which may be the same tensor as the embedding */
    TENSOR_POSITIONS, /* a matrix with a row for each position; Paceline never quantizes it */
    TENSOR_ROUTER,    /* a matrix that chooses experts, which Paceline never quantizes either */
    TENSOR_FILTERS,   /* a small matrix that is always held as floats */
    TENSOR_NORM,      /* a norm's weights, a vector of floats */
    TENSOR_VECTOR,    /* any other vector of floats */
} tensor_use;

typedef enum { BIAS_NONE, BIAS_REQUIRED, BIAS_OPTIONAL } bias_rule;

/* What must be done to each stored value to get the one that the layer uses. */
typedef enum { VALUES_AS_STORED, VALUES_PLUS_ONE, VALUES_MINUS_EXP } value_change;

/* Heads that are stored group after group, where the layer takes one head from each group in turn. */
typedef struct {
    uint32_t first, size; /* where the heads start, and the size of one; a size of 0 means that nothing moves */
    uint32_t groups, per_group;
} head_grouping;

typedef struct {
    const char *in_gguf, *in_folder;
} tensor_names;

typedef struct {
    uint32_t sizes[3]; /* the outermost first, ending at the first 0 */
} tensor_shape;

/* A larger matrix in which some files keep a tensor among others. */
typedef struct {
    tensor_names names;      /* NULL for a format that never does */
    uint32_t outputs, first; /* its own outputs, and where the tensor's start among them */

    /* If not 0, its outputs form this many equal groups, and `first` counts within each. The tensor consists of up to
     * three sections, and every group holds the next shares[i] outputs of section i. */
    uint32_t groups, shares[3];
    bool transposed; /* for a stack with a matrix for each group: that group's share is the matrix's transpose */
} tensor_host;

typedef struct {
    /* The usual name in GGUF, without the block's prefix. NULL if the layer does not have this tensor. */
    const char *role;
    /* A bias has the same names with .bias in place of .weight, or else with _bias added. Where several tensors of a
     * layer have one name, the file holds them as one, with the outputs of each after those of the one before. */
    tensor_names names;
    tensor_use use;
    uint32_t outputs, inputs; /* a vector has no inputs */
    bias_rule bias;
    bool is_leftover;               /* the layer has no use for the tensor, but files may hold it */
    const uint64_t *known_integers; /* if not NULL, such a tensor must hold these, which follow from the settings */
    bool is_looked_up;              /* a TENSOR_MATRIX of which a token reads a few rows, and multiplies by none */
    bool merges_lora;               /* the layer cannot apply a LoRA adapter to it, so that is merged in */

    const char *other_gguf_name, *other_folder_name; /* may be NULL */
    tensor_shape other_shape;  /* if not all 0, another shape in which the same values may be stored */
    bool gguf_has_other_shape; /* llama.cpp wants this vector in that shape, so GGUF is written with it */
    tensor_host host;          /* where to look if the file has no tensor of its name */
    uint32_t rotary_head_dim;  /* if not 0, the outputs are heads of this size that rotate, and GGUF may interleave */

    /* With experts, the outputs are those of each expert in turn. A file may also stack two such tensors, expert by
     * expert, under `paired_names`. `paired_half` is then this one's place, 0 or 1. */
    uint32_t experts;
    tensor_names paired_names;
    uint32_t paired_half;
    bool pair_interleaves;  /* the two take turns line by line */
    bool folder_transposes; /* a folder's stack of floats is [experts, inputs, outputs], unless its shape denies that */

    /* How a Hugging Face folder differs from GGUF, whose layout is the one that the layer uses. */
    value_change folder_values;
    float folder_constant;          /* if not 0, a folder does not hold this vector, and each of its values is this */
    uint32_t folder_shards;         /* if not 0, it may be cut into this many runs of rows, as name.shard_N.weight */
    const char *folder_second_half; /* if not NULL, the matrix for the second half of the inputs is apart, so named */
    head_grouping folder_outputs, folder_inputs;
} tensor_spec;

static inline tensor_spec matrix_spec(const char *role, const char *in_folder, uint32_t outputs, uint32_t inputs,
                                      bias_rule bias) {
    return (tensor_spec){role, {role, in_folder}, TENSOR_MATRIX, outputs, inputs, .bias = bias};
}

static inline tensor_spec vector_spec(const char *role, const char *in_folder, uint32_t size) {
    return (tensor_spec){role, {role, in_folder}, TENSOR_VECTOR, .outputs = size};
}

/* A convolution's filters. PyTorch stores them with a dimension of 1 in the middle. */
static inline tensor_spec filters_spec(const char *role, const char *in_folder, uint32_t channels, uint32_t taps,
                                       bias_rule bias) {
    return (tensor_spec){
        role, {role, in_folder}, TENSOR_FILTERS, channels, taps, bias, .other_shape = {{channels, 1, taps}}};
}

/* A family's own name for a tensor. A name that is NULL stays the usual one. A list ends with a NULL role.
 * The role of a pair of stacks is the usual GGUF name in its `paired_names`. A second entry for a role gives names that
 * some files have in their place. */
typedef struct {
    const char *role, *in_gguf, *in_folder;
} tensor_rename;

enum { LAYER_MAX_TENSORS = 32 };

typedef struct {
    const weight_tensor *weight, *bias;
    const weight_adapter *adapter; /* a LoRA adapter's change to the weight, or NULL */
} weight_pair;

/* What the loader found for a layer's specs, at the same indexes and with the shapes checked. The rest is NULL. */
typedef struct {
    weight_pair at[LAYER_MAX_TENSORS];
} layer_tensors;
