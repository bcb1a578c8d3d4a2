#include "models/gemma.h"

#include <math.h>

/* Ollama keeps the template apart from the weights, and not in Jinja. Gemma has no system role, so such a message opens
 * the first turn. */
const char gemma_template[] = "{{ bos_token }}"
                              "{% set has_system = messages[0].role == 'system' %}"
                              "{% for message in messages[1 if has_system else 0:] %}"
                              "{{ '<start_of_turn>' + ('model' if message.role == 'assistant' else 'user') + '\\n' }}"
                              "{% if has_system and loop.first %}{{ messages[0].content + '\\n\\n' }}{% endif %}"
                              "{{ message.content | trim }}{{ '<end_of_turn>\\n' }}"
                              "{% endfor %}"
                              "{% if add_generation_prompt %}{{ '<start_of_turn>model\\n' }}{% endif %}";

float gemma_scale_for(double query_scalar) {
    return (float)(1 / sqrt(query_scalar));
}

float read_gemma_scale(config_reader *r, const attention_layer *attention, uint32_t blocks_of_27b) {
    const model_config *config = &r->model->config;
    float implied =
        gemma_scale_for(config->blocks == blocks_of_27b ? config->width / attention->heads : attention->head_dim);
    float scale = r->json ? gemma_scale_for(config_positive(r, SETTING("query_pre_attn_scalar", NULL), 256))
                          : config_float(r, SETTING(NULL, "attention.scale"), 0);
    if (scale == 0 || scale == implied) return implied;
    config_put_float(r, "attention.scale", scale);
    r->model->llama_cpp_ignores = "query_pre_attn_scalar";
    return scale;
}

/* To transformers a null means no cap, and only a missing member means the usual one. */
float read_gemma_cap(config_reader *r, const char *name, float usual) {
    bool is_null = json_is_null(json_object_get(r->json, name));
    float cap = config_float(r, SETTING(name, name), is_null ? 0 : usual);
    if (cap != 0 && !(cap >= 1e-3f && cap <= 1e9f))
        config_fail(r, PL_ERR_FORMAT, "%s must be 0, or from 0.001 to a billion", name);
    if (cap != 0 || usual != 0) config_put_float(r, name, cap);
    return cap;
}

mlp_layer read_gemma_mlp(config_reader *r) {
    mlp_layer mlp = read_mlp(r, (mlp_defaults){.activation = FFN_GELU_GATED, .activation_name = "hidden_activation"});
    mlp.base.branch.norms_output = true;
    return mlp;
}

float add_gemma_embedding(config_reader *r) {
    embedding_layer embedding = EMBEDDING_LAYER;
    embedding.gain = sqrtf((float)r->model->config.width);
    add_layer(r, NO_BLOCK, &embedding.base);
    return embedding.gain;
}
