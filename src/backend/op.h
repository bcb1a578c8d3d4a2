/* The operations that a forward pass asks a backend to run: a kind, and a struct of arguments for each kind.
 *
 * A row is one token of the pass. Shapes are written [rows, columns] for buffers and [outputs, inputs] for matrices.
 *
 * To add an operation, give it a struct, a kind, a name and a member of the union here. Then write it in a new file of
 * backend/cpu and list it in backend/cpu/ops.h. Other backends refuse a kind that they do not know. */
#pragma once

#include <math.h>

#include "backend/batch.h"

/* ---- Handles. Each backend defines them in its own way ---- */

typedef struct backend_matrix backend_matrix;         /* weights, [outputs, inputs] */
typedef struct backend_vector backend_vector;         /* weights, as floats */
typedef struct backend_buffer backend_buffer;         /* activations: a row of floats for each token */
typedef struct backend_state_pool backend_state_pool; /* what sequences keep between passes; see state_pool.h */

/* ---- Parameters that several operations share ---- */

enum {
    OP_MAX_LINEARS = 4,    /* in one OP_PROJECT */
    OP_MAX_HEAD_DIM = 512, /* of attention and of a delta net */
    OP_MAX_TAPS = 8,       /* of a convolution */
    OP_WIDTH_UNIT = 32,    /* divides a delta net's head size, and every width in an OP_EXPERTS */
    OP_NARROW_UNIT = 16,   /* divides a short convolution's channels, and Mamba-2's head size and state size */
};

typedef enum { NORM_RMS, NORM_LAYER } norm_kind;

/* norm(x) = normalised x * weight + bias. The bias may be NULL. Where a norm is optional, all zeros means none. */
typedef struct {
    const backend_vector *weight, *bias;
    norm_kind kind;
    float epsilon;
} backend_norm;

/* linear(x) = matrix x + bias. The bias may be NULL. */
typedef struct {
    const backend_matrix *matrix;
    const backend_vector *bias;
} backend_linear;

/* The activation of a feed-forward network. GELU is always the tanh approximation. */
typedef enum {
    FFN_SILU_GATED,     /* silu(gate) * up */
    FFN_GELU,           /* gelu(up) */
    FFN_GELU_GATED,     /* gelu(gate) * up */
    FFN_RELU_SQUARED,   /* max(up, 0) squared */
    FFN_SWIGLU_CLAMPED, /* g * sigmoid(alpha * g) * (u + 1), where g = min(gate, limit) and u is up within +-limit */
} ffn_kind;

static inline bool ffn_is_gated(ffn_kind kind) {
    return kind != FFN_GELU && kind != FFN_RELU_SQUARED;
}

/* The constants of FFN_SWIGLU_CLAMPED. */
typedef struct {
    float alpha, limit;
} swiglu_clamp;

typedef enum { SCORING_SOFTMAX, SCORING_SIGMOID } expert_scoring;

/* Each row goes through the `used` experts that score highest, and their scores weight their outputs. A score is the
 * softmax or the sigmoid of the router's logit. Every member after `width` may be left 0. */
typedef struct {
    uint32_t count, used;
    uint32_t width;  /* of one expert's hidden layer */
    bool normalises; /* the chosen experts' scores are divided by their sum */
    expert_scoring scoring;
    float weight_scale; /* multiplies the weights last of all */
    ffn_kind activation;
    swiglu_clamp clamp;

    /* With SCORING_SOFTMAX only. */
    float logit_scale; /* multiplies the logits */

    /* With SCORING_SIGMOID only. */
    float logit_cap;              /* a logit becomes cap * tanh(logit / cap) */
    float sum_epsilon;            /* is added to the sum that normalises */
    uint32_t groups, groups_used; /* only the groups whose two best scores have the highest sums are chosen from */
} expert_config;

/* The sizes of a gated delta net. Several value heads may share the query and key of one key head. */
typedef struct {
    uint32_t key_heads, value_heads, head_dim;
    uint32_t taps; /* of the causal convolution over queries, keys and values */
} delta_config;

/* The width of a delta net's queries, keys and values together. */
static inline uint32_t delta_channels(const delta_config *delta) {
    return (2 * delta->key_heads + delta->value_heads) * delta->head_dim;
}

/* The sizes of a causal convolution that filters each channel by itself. */
typedef struct {
    uint32_t channels, taps;
} conv_config;

/* The sizes of a Mamba-2 layer. Neighbouring heads form `groups` groups, and those of one group share B and C. */
typedef struct {
    uint32_t heads, head_dim, groups, state_size;
    uint32_t taps; /* of the causal convolution over x, B and C */
} mamba_config;

static inline uint32_t mamba_width(const mamba_config *mamba) {
    return mamba->heads * mamba->head_dim;
}

static inline conv_config mamba_conv(const mamba_config *mamba) {
    return (conv_config){mamba_width(mamba) + 2 * mamba->groups * mamba->state_size, mamba->taps};
}

enum { NGRAM_MAX_LENGTH = 8, NGRAM_MAX_HEADS = 64 };

/* How the n-grams that end at a token choose rows of a table. Each length from 2 to `length` has its own heads. A head
 * takes row offset + hash % size, where the hash is the exclusive or, for each i below the n-gram's length, of
 * multipliers[i] * the token i places back. An earlier end_token, and all before it or the start, count as end_token.
 */
typedef struct {
    uint32_t length, heads_per_length;
    uint32_t end_token;
    uint64_t multipliers[NGRAM_MAX_LENGTH];
    uint64_t sizes[NGRAM_MAX_HEADS], offsets[NGRAM_MAX_HEADS];
} ngram_hash;

static inline uint32_t ngram_heads(const ngram_hash *hash) {
    return (hash->length - 1) * hash->heads_per_length;
}

/* The sizes of sparse attention's indexer. A row chooses `chosen` groups of `group_size` neighbouring positions. */
typedef struct {
    uint32_t heads, head_dim; /* of its queries, which share one key */
    uint32_t group_size;      /* divides PAGE_TOKENS */
    uint32_t chosen;
} indexer_config;

/* The first position that has more finished groups than it may choose. Those before it see everything. */
static inline uint32_t first_sparse_position(uint32_t chosen, uint32_t group_size) {
    return (chosen + 1) * group_size - 1;
}

/* ---- The operations ---- */

/* out[row] = tokens[the row's token] * gain + positions[the row's position] */
typedef struct {
    const backend_matrix *tokens;    /* [vocabulary, width] */
    const backend_matrix *positions; /* [context, width], or NULL */
    float gain;                      /* 0 leaves the embedding unscaled */
    backend_buffer *out;             /* [rows, width] */
} embed_op;

/* Fills the rotary table (RoPE's cosines and sines) for the rows' positions. With angle = position * frequencies[i],
 * out[row][i] = gain * cos(angle) and out[row][pairs + i] = gain * sin(angle). */
typedef struct {
    const backend_vector *frequencies; /* [pairs] */
    float gain;
    backend_buffer *out; /* [rows, 2 * pairs] */
    uint32_t lead;       /* is added to each position */
} rotary_table_op;

/* outs[i] = linears[i](norm(in)), for each i below `count`. The input is normalised and quantized only once. */
typedef struct {
    const backend_buffer *in; /* [rows, inputs] */
    backend_norm norm;        /* optional */
    uint32_t count;           /* 1 to OP_MAX_LINEARS */
    backend_linear linears[OP_MAX_LINEARS];
    backend_buffer *outs[OP_MAX_LINEARS]; /* [rows, outputs of linears[i]] */
    bool adds;                            /* outs[i] += the product */
    const token_shortlist *shortlist;     /* as in a batch, for the outputs. A backend may ignore it */
} project_op;

/* The first half of a feed-forward network: out = activation(up(norm(in)), gate(norm(in))). */
typedef struct {
    const backend_buffer *in; /* [rows, width] */
    backend_norm norm;        /* optional */
    ffn_kind activation;
    backend_linear up, gate; /* [hidden, width]. Only a gated activation has a gate */
    backend_buffer *out;     /* [rows, hidden] */
    swiglu_clamp clamp;
} ffn_up_op;

/* out = norm(in) */
typedef struct {
    const backend_buffer *in; /* [rows, width] */
    backend_norm norm;
    backend_buffer *out; /* [rows, width], and not the same buffer as `in` */
    bool adds;           /* out += norm(in) */
    uint32_t groups;     /* unless it is 0, a row is this many equal parts, and each has an RMS norm of its own */
} norm_op;

typedef enum { GATING_SIGMOID, GATING_SOFTPLUS, GATING_GELU } gating_function;

/* out *= function(gate). If there are fewer gates than columns, each scales width / gates columns that lie together. */
typedef struct {
    const backend_buffer *gate; /* [rows, gates], where `gates` divides the width */
    backend_buffer *out;        /* [rows, width] */
    gating_function function;
} gate_op;

/* out = out * keep + in * take, where `in` is read from first_column on. */
typedef struct {
    const backend_buffer *in; /* [rows, at least first_column + width] */
    backend_buffer *out;      /* [rows, width] */
    float keep, take;
    uint32_t first_column;
} blend_op;

/* x *= gain, and then, unless the cap is 0, x = cap * tanh(x / cap). */
typedef struct {
    backend_buffer *x; /* [rows, width] */
    float gain, cap;
} scale_op;

/* Queries at a position are multiplied by 1 + strength * log(1 + floor(position / period)). */
typedef struct {
    float strength; /* 0 leaves them alone */
    uint32_t period;
} query_temperature;

/* Where OP_STORE_KV finds what it stores. */
typedef enum {
    STORES_K_AND_V,
    STORES_K_AS_V,  /* the values are k as it is before its norm and rotation, and v is not read */
    STORES_NOTHING, /* only q is worked on, for a layer that attends to another layer's cache */
} kv_source;

/* Normalises each head of q and k, rotates it, and writes k and v to the rows' positions in the KV cache. The heads'
 * sizes are the pool's, but with STORES_NOTHING q may have another number of them. Rotation pairs element i of a head
 * with element pairs + i, and leaves the rest of it alone.
 *
 * A backend may put off its work on q until OP_ATTEND. So afterwards q may only be given to OP_ATTEND, the rotary
 * table must not change before then, and the contents of k and v are undefined. */
typedef struct {
    backend_buffer *q;                  /* [rows, heads * head_dim] */
    backend_buffer *k, *v;              /* [rows, kv_heads * head_dim] */
    backend_norm q_norm, k_norm;        /* [head_dim], optional */
    const backend_buffer *rotary_table; /* [rows, 2 * pairs] from OP_ROTARY_TABLE, or NULL for no rotation */
    backend_state_pool *pool;           /* of STATE_KV */
    uint32_t layer;                     /* counting only the layers of that pool */
    backend_norm v_norm;                /* [head_dim], optional */
    query_temperature temperature;
    kv_source source;
} store_kv_op;

/* For each head, out = softmax(scale * q . keys) . values, over the cached positions of the row's sequence up to its
 * own. OP_STORE_KV has already stored the keys and values of this pass. */
typedef struct {
    const backend_buffer *q;  /* [rows, heads * head_dim] */
    backend_state_pool *pool; /* of STATE_KV */
    uint32_t layer;           /* counting only the layers of that pool */
    float scale;              /* above 0; usually attention_default_scale */
    uint32_t window;          /* a row looks back over this many positions, its own included; 0 is all */
    bool sees_ahead;          /* not causal: a row also sees the later rows of its span */
    backend_buffer *out;      /* [rows, heads * head_dim] */
    float cap;                /* unless it is 0, each scaled score becomes cap * tanh(score / cap) */
    bool has_sinks;
    const backend_vector *sinks; /* [heads]: one more score in each softmax, which has no value and is not scaled */
} attend_op;

static inline float attention_default_scale(uint32_t head_dim) {
    return 1 / sqrtf((float)head_dim);
}

/* Multiplies each head of `in` by a matrix of its own. A head's first `inputs` values are read, and any others are not.
 * OP_WIDTH_UNIT divides both `inputs` and `outputs`. */
typedef struct {
    const backend_buffer *in;       /* [rows, heads * (inputs or more)] */
    const backend_matrix *matrices; /* [heads * outputs, inputs] */
    uint32_t heads;
    backend_buffer *out; /* [rows, heads * outputs] */
} project_heads_op;

/* Where a layer of latent attention keeps its keys, and how the rotary part of a key or a query rotates. */
typedef struct {
    backend_state_pool *pool;           /* of STATE_LATENT, which has the sizes latent_dim and rope_dim */
    uint32_t layer;                     /* counting only the layers of that pool */
    const backend_buffer *rotary_table; /* [rows, rope_dim] from OP_ROTARY_TABLE */
    bool interleaved;                   /* element 2i rotates with 2i + 1, instead of i with rope_dim / 2 + i */
} latent_cache;

/* Normalises each row's latent, rotates the rest of its key, and writes both to the row's position in the cache. */
typedef struct {
    const backend_buffer *keys; /* [rows, latent_dim + rope_dim] */
    backend_norm norm;          /* [latent_dim] */
    latent_cache cache;
} store_latent_op;

/* For each head, the query is its absorbed part followed by its rotated part. The absorbed part is replaced with
 * softmax(scale * query . keys) . latents, over the cached positions of the row's sequence up to its own. */
typedef struct {
    const backend_buffer *q;  /* [rows, heads * (rope_dim or more)]: a head ends with the part that is to rotate */
    backend_buffer *absorbed; /* [rows, heads * latent_dim] */
    uint32_t heads;
    float scale; /* above 0 */
    latent_cache cache;
} attend_latent_op;

/* A network that computes down(activation(up(x), gate(x))). Only a gated activation has a gate. */
typedef struct {
    backend_linear up, gate, down;
} backend_ffn;

typedef struct {
    expert_config shape;
    /* The experts are stacked: up and gate are [count * hidden, width], and down is [count * width, hidden]. */
    backend_ffn routed;
    /* [count], or NULL. With SCORING_SIGMOID it is added to the scores that choose, but not to those that weight. */
    const backend_vector *selection_bias;
    const backend_vector *scales; /* [count], or NULL: multiplies each expert's weight */

    backend_ffn shared;                  /* one more expert that every row goes through; all NULL without one */
    const backend_vector *shared_router; /* [width], or NULL: its weight is sigmoid(shared_router . row) and not 1 */

    struct expert_stream *stream; /* NULL unless the routed matrices hold only some experts: see stream_experts */
} backend_experts;

/* A mixture of experts: out = the weighted sum of expert(norm(in)) over the experts that `logits` chooses for the row.
 */
typedef struct {
    const backend_buffer *in;     /* [rows, width] */
    const backend_buffer *logits; /* [rows, count], from the router */
    backend_norm norm;            /* optional */
    backend_experts weights;
    backend_buffer *out; /* [rows, width]; may be `in` */
    bool adds;           /* out += the sum */
} experts_op;

typedef struct {
    delta_config shape;          /* the same as its pool's */
    const backend_vector *taps;  /* [taps, channels]: the convolution's weights, the oldest position first */
    const backend_vector *rates; /* [value_heads]: at each row a head's state decays by exp(rate * softplus(step)) */
    backend_norm norm;           /* [head_dim], of each head's output */
    bool groups_heads;     /* value head h uses key head h / (value_heads / key_heads), and otherwise h % key_heads */
    bool gates_by_sigmoid; /* sigmoid(gate) takes the place of silu(gate) */
} backend_delta;

/* A gated delta net. It convolves qkv over positions, advances each span's recurrent state by the delta rule, and
 * replaces the gates with norm(query . state) * silu(gate). batch.h describes snapshots and tentative rows. */
typedef struct {
    const backend_buffer *qkv;       /* [rows, channels]: all the queries, then the keys, then the values */
    const backend_buffer *steps;     /* [rows, value_heads] */
    const backend_buffer *strengths; /* [rows, value_heads]: the delta rule's beta, before its sigmoid */
    backend_buffer *gates;           /* [rows, value_heads * head_dim]; holds the output afterwards */
    backend_delta weights;
    backend_state_pool *pool; /* of STATE_DELTA_NET */
    uint32_t layer;           /* counting only the layers of that pool */
} delta_net_op;

/* Once speculation has been verified, advances the state of each span i over the first kept[i] of the tentative rows
 * that it had in the layer's last OP_DELTA_NET. The batch is that operation's. */
typedef struct {
    const uint32_t *kept; /* [spans], valid as long as the batch */
    backend_delta weights;
    backend_state_pool *pool;
    uint32_t layer;
} delta_replay_op;

typedef struct {
    conv_config shape;
    const backend_vector *taps; /* [taps, channels], the oldest position first */
    const backend_vector *bias; /* [channels], or NULL */
    uint32_t gap;               /* how many positions lie between those of two taps: the dilation less 1 */
} backend_conv;

/* A gated short convolution over positions: output_gates *= conv(in * input_gates).
 *
 * With `kept` it has no buffers, and replays the tentative rows of the layer's last pass, as OP_DELTA_REPLAY does. */
typedef struct {
    backend_conv weights;
    backend_state_pool *pool; /* of STATE_SHORT_CONV */
    uint32_t layer;           /* counting only the layers of that pool */
    const uint32_t *kept;
    const backend_buffer *in, *input_gates; /* [rows, channels] */
    backend_buffer *output_gates;           /* [rows, channels]; holds the output afterwards */
    bool is_ungated;                        /* there are no gates, and in = silu(conv(in)) */
} short_conv_op;

typedef struct {
    mamba_config shape; /* the same as its pool's */
    backend_conv conv;
    const backend_vector *step_biases, *rates, *skips; /* [heads]; the last two are Mamba's A and D */
    const backend_vector *norm;                        /* [heads * head_dim]: an RMS norm of each group's output */
    float epsilon;
} backend_mamba;

/* Mamba-2. With (x, B, C) = silu(conv(inputs)) and dt = softplus(step + step_bias), each head's state becomes
 * state * exp(rate * dt) + outer(B, x * dt), and the gates are replaced with norm((C . state + skip * x) * silu(gate)).
 *
 * `kept` is as in short_conv_op. A pass can be replayed only once. */
typedef struct {
    backend_mamba weights;
    backend_state_pool *pool; /* of STATE_MAMBA */
    uint32_t layer;           /* counting only the layers of that pool */
    const uint32_t *kept;
    backend_buffer *inputs; /* [rows, channels]: every head's x, each group's B, then its C; undefined afterwards */
    const backend_buffer *steps; /* [rows, heads] */
    backend_buffer *gates;       /* [rows, heads * head_dim]; holds the output afterwards */
} mamba_op;

/* out = the mean over several residual streams of in * sigmoid(gates) */
typedef struct {
    backend_buffer *in;          /* [rows, streams * width]; undefined afterwards */
    const backend_buffer *gates; /* [rows, streams * width] */
    backend_buffer *out;         /* [rows, width] */
} mix_streams_op;

/* streams[s] += in * 2 * sigmoid(shares[s] / the number of streams) */
typedef struct {
    const backend_buffer *in;     /* [rows, width] */
    const backend_buffer *shares; /* [rows, streams] */
    backend_buffer *streams;      /* [rows, streams * width] */
    backend_buffer *mean;         /* [rows, width]: gets the mean of the streams */
} add_to_streams_op;

/* For each stream s, with m = queries[s] . keys[s] / sqrt(width):
 * out[s] = values * sigmoid(sign(m) * sqrt(max(|m|, 1e-6))). */
typedef struct {
    const backend_buffer *queries, *keys; /* [rows, streams * width] */
    const backend_buffer *values;         /* [rows, width] */
    backend_buffer *out;                  /* [rows, streams * width] */
} gate_by_match_op;

/* out = the rows of the table that the hash chooses, head after head. `kept` is as in short_conv_op. */
typedef struct {
    const ngram_hash *hash;   /* valid as long as the batch */
    backend_state_pool *pool; /* of STATE_SHORT_CONV, with one channel and a tap for each token of the longest n-gram */
    uint32_t layer;           /* counting only the layers of that pool */
    const uint32_t *kept;
    const backend_matrix *table;     /* [table rows, head_dim] */
    backend_buffer *tokens, *ngrams; /* [rows, 1] and [rows, length], as working space */
    backend_buffer *out;             /* [rows, heads * head_dim] */
} embed_ngrams_op;

/* The indexer of sparse attention, whose sizes are the pool's. It stores the rows' keys. The key of a finished group is
 * the mean of its positions' keys, normalised, and rotated as its first position is. A row scores each group that it
 * finishes or follows by the sum over heads of max(0, rotated norm(q) . key). Equal scores go to the earlier group. */
typedef struct {
    backend_buffer *q;       /* [rows, heads * head_dim]; undefined afterwards */
    const backend_buffer *k; /* [rows, head_dim] */
    backend_norm q_norm, k_norm;
    rotary_table_op rotation; /* without its `out` */
    backend_state_pool *pool; /* of STATE_INDEX */
    uint32_t layer;           /* counting only the layers of that pool */
    backend_buffer *out;      /* [rows, chosen]: the best groups' numbers, rising; only from first_sparse_position on */
} choose_groups_op;

typedef struct {
    const backend_buffer *numbers; /* from OP_CHOOSE_GROUPS */
    uint32_t size;
} chosen_groups;

/* Attention in which a row sees only its chosen groups and its own unfinished one. It is causal and has no window. */
typedef struct {
    attend_op attend;
    chosen_groups groups;
} sparse_attend_op;

/* A causal convolution within each span, whose weights depend on the row. For t below `taps`, and s = side * taps + t,
 * out[row][c] = the sum of in[row - t][c] * (base[s][c] + weights[row][s][c / group]). */
typedef struct {
    const backend_buffer *in;      /* [rows, width] */
    const backend_vector *base;    /* [sides, taps, width] */
    const backend_buffer *weights; /* [rows, sides * taps * width / group] */
    uint32_t taps, group;
    uint32_t side;       /* which of the sets of taps in `base` and `weights` to use */
    backend_buffer *out; /* [rows, width], and not the same buffer as `in` */
    bool adds;           /* out += the sum */
} convolve_op;

/* out[i] = in[the batch's logit_rows[i]]. The operation's `rows` is the batch's logit_row_count. */
typedef struct {
    const backend_buffer *in; /* [the batch's rows, width] */
    backend_buffer *out;      /* [logit rows, width] */
} gather_op;

/* Copies `in` to the columns of `out` that start at first_column, and leaves the other columns alone. */
typedef struct {
    const backend_buffer *in; /* [rows, width] */
    backend_buffer *out;      /* [rows, at least first_column + width] */
    uint32_t first_column;
} copy_columns_op;

/* Samples a token from each row as the batch's `picks` say (pick.h), and leaves the logits as they were. */
typedef struct {
    const backend_buffer *logits; /* [logit rows, vocabulary] */
} pick_op;

typedef enum {
    OP_EMBED,
    OP_ROTARY_TABLE,
    OP_PROJECT,
    OP_FFN_UP,
    OP_NORM,
    OP_GATE,
    OP_BLEND,
    OP_SCALE,
    OP_STORE_KV,
    OP_ATTEND,
    OP_PROJECT_HEADS,
    OP_STORE_LATENT,
    OP_ATTEND_LATENT,
    OP_EXPERTS,
    OP_DELTA_NET,
    OP_DELTA_REPLAY,
    OP_SHORT_CONV,
    OP_MAMBA,
    OP_MIX_STREAMS,
    OP_ADD_TO_STREAMS,
    OP_GATE_BY_MATCH,
    OP_EMBED_NGRAMS,
    OP_CHOOSE_GROUPS,
    OP_SPARSE_ATTEND,
    OP_CONVOLVE,
    OP_GATHER,
    OP_COPY_COLUMNS,
    OP_PICK,
    OP_KINDS
} backend_op_kind;

typedef struct {
    backend_op_kind kind;
    /* All operations up to the next `flush` or `wait` name the same batch, which must stay valid until then. */
    const batch *batch;
    uint32_t rows; /* how many rows of its buffers the operation works on */
    /* The other rows have been dropped, so row i of the buffers is the batch's row logit_rows[i]. This matters to the
     * operations that need a row's token or position. None of them then stores state or sees ahead. */
    bool only_logit_rows;
    union {
        embed_op embed;
        rotary_table_op rotary_table;
        project_op project;
        ffn_up_op ffn_up;
        norm_op norm;
        gate_op gate;
        blend_op blend;
        scale_op scale;
        store_kv_op store_kv;
        attend_op attend;
        project_heads_op project_heads;
        store_latent_op store_latent;
        attend_latent_op attend_latent;
        experts_op experts;
        delta_net_op delta_net;
        delta_replay_op delta_replay;
        short_conv_op short_conv;
        mamba_op mamba;
        mix_streams_op mix_streams;
        add_to_streams_op add_to_streams;
        gate_by_match_op gate_by_match;
        embed_ngrams_op embed_ngrams;
        choose_groups_op choose_groups;
        sparse_attend_op sparse_attend;
        convolve_op convolve;
        gather_op gather;
        copy_columns_op copy_columns;
        pick_op pick;
    };
} backend_op;

/* For messages. It completes a sentence such as "this backend cannot run the model, which has ...". */
static inline const char *backend_op_name(backend_op_kind kind) {
    static const char *const names[OP_KINDS] = {
        [OP_EMBED] = "an embedding table",
        [OP_ROTARY_TABLE] = "rotary positions",
        [OP_PROJECT] = "linear projections",
        [OP_FFN_UP] = "a feed-forward network",
        [OP_NORM] = "a norm of whole rows",
        [OP_GATE] = "an output gate",
        [OP_BLEND] = "a weighted sum of activations",
        [OP_SCALE] = "a scale or a soft cap on activations",
        [OP_STORE_KV] = "a KV cache",
        [OP_ATTEND] = "attention",
        [OP_PROJECT_HEADS] = "a matrix for each head",
        [OP_STORE_LATENT] = "latent attention",
        [OP_ATTEND_LATENT] = "latent attention",
        [OP_EXPERTS] = "a mixture of experts",
        [OP_DELTA_NET] = "recurrent layers (a gated delta net)",
        [OP_DELTA_REPLAY] = "speculation over recurrent layers",
        [OP_SHORT_CONV] = "recurrent layers (a short convolution)",
        [OP_MAMBA] = "recurrent layers (Mamba-2)",
        [OP_MIX_STREAMS] = "several residual streams",
        [OP_ADD_TO_STREAMS] = "a sum into several residual streams",
        [OP_GATE_BY_MATCH] = "gated n-gram embeddings",
        [OP_EMBED_NGRAMS] = "n-gram embeddings",
        [OP_CHOOSE_GROUPS] = "sparse attention's indexer",
        [OP_SPARSE_ATTEND] = "sparse attention",
        [OP_CONVOLVE] = "a dynamic convolution",
        [OP_GATHER] = "a gather of rows",
        [OP_COPY_COLUMNS] = "a copy of hidden states",
        [OP_PICK] = "sampling on the device",
    };
    return names[kind];
}

/* Names, in the same way, an argument that takes the operation beyond its basic form, or is NULL. A backend that has
 * only the basic forms refuses the others with this, so every new argument of an old operation belongs here. */
static inline const char *backend_op_extension(const backend_op *op) {
    bool needs_places =
        op->kind == OP_EMBED || op->kind == OP_ROTARY_TABLE || op->kind == OP_STORE_KV || op->kind == OP_ATTEND;
    if (op->kind == OP_FFN_UP && op->ffn_up.activation > FFN_GELU_GATED) return "a squared ReLU or a clamped SwiGLU";
    if (op->kind == OP_ATTEND && op->attend.cap != 0) return "a soft cap on attention's scores";
    if (op->kind == OP_ATTEND && op->attend.has_sinks) return "attention sinks";
    if (op->kind == OP_STORE_KV && op->store_kv.v_norm.epsilon != 0) return "a norm of attention's values";
    if (op->kind == OP_STORE_KV && op->store_kv.temperature.strength != 0) return "queries scaled by their position";
    if (op->kind == OP_STORE_KV && op->store_kv.source != STORES_K_AND_V) return "shared keys or values";
    if (op->kind == OP_ROTARY_TABLE && op->rotary_table.lead) return "queries that rotate ahead of their position";
    if (op->kind == OP_NORM && op->norm.groups) return "several residual streams";
    if (op->kind == OP_SHORT_CONV && (op->short_conv.is_ungated || op->short_conv.weights.gap))
        return "an ungated or dilated convolution";
    if (op->kind == OP_DELTA_NET && op->delta_net.weights.groups_heads) return "a delta net with grouped heads";
    if (op->kind == OP_DELTA_NET && op->delta_net.weights.gates_by_sigmoid) return "a delta net with sigmoid gates";
    return needs_places && op->only_logit_rows ? "layers that run only for the rows whose logits are wanted" : NULL;
}
