/* The operations that the CPU backend runs, and the function for each. */
#pragma once

#include "backend/cpu/state.h"

/* OP_PICK is not here, because the sampler reads the CPU's logits where they are. */
#define CPU_OPS(X)                                                                                                     \
    X(OP_EMBED, cpu_embed)                                                                                             \
    X(OP_ROTARY_TABLE, cpu_rotary_table)                                                                               \
    X(OP_PROJECT, cpu_project)                                                                                         \
    X(OP_FFN_UP, cpu_ffn_up)                                                                                           \
    X(OP_NORM, cpu_norm)                                                                                               \
    X(OP_GATE, cpu_gate)                                                                                               \
    X(OP_BLEND, cpu_blend)                                                                                             \
    X(OP_SCALE, cpu_scale)                                                                                             \
    X(OP_STORE_KV, cpu_store_kv)                                                                                       \
    X(OP_ATTEND, cpu_attend)                                                                                           \
    X(OP_PROJECT_HEADS, cpu_project_heads)                                                                             \
    X(OP_STORE_LATENT, cpu_store_latent)                                                                               \
    X(OP_ATTEND_LATENT, cpu_attend_latent)                                                                             \
    X(OP_EXPERTS, cpu_experts)                                                                                         \
    X(OP_DELTA_NET, cpu_delta_net)                                                                                     \
    X(OP_DELTA_REPLAY, cpu_delta_replay)                                                                               \
    X(OP_SHORT_CONV, cpu_short_conv)                                                                                   \
    X(OP_MAMBA, cpu_mamba)                                                                                             \
    X(OP_MIX_STREAMS, cpu_mix_streams)                                                                                 \
    X(OP_ADD_TO_STREAMS, cpu_add_to_streams)                                                                           \
    X(OP_GATE_BY_MATCH, cpu_gate_by_match)                                                                             \
    X(OP_EMBED_NGRAMS, cpu_embed_ngrams)                                                                               \
    X(OP_CHOOSE_GROUPS, cpu_choose_groups)                                                                             \
    X(OP_SPARSE_ATTEND, cpu_sparse_attend)                                                                             \
    X(OP_CONVOLVE, cpu_convolve)                                                                                       \
    X(OP_GATHER, cpu_gather)                                                                                           \
    X(OP_COPY_COLUMNS, cpu_copy_columns)

/* Runs an operation to its end. It reserves the working memory that it needs, and does nothing if there is none. */
typedef void cpu_op_function(cpu_backend *cpu, const backend_op *op);

#define CPU_DECLARE_OP(kind, function) cpu_op_function function;
CPU_OPS(CPU_DECLARE_OP)

/* One row of a rotary table, for any position. */
void cpu_rotary_angles(const rotary_table_op *op, double position, float *out);
