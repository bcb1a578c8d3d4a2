#include "config/activation.h"

#include <string.h>

#include "config/members.h"

static const char *const *names_of(ffn_kind activation) {
    static const char *const silu[] = {"silu", "swish", NULL}, *const relu_squared[] = {"relu2", NULL};
    static const char *const gelu[] = {"gelu_new", "gelu_fast", "gelu_pytorch_tanh", NULL};
    if (activation == FFN_RELU_SQUARED) return relu_squared;
    return activation == FFN_GELU || activation == FFN_GELU_GATED ? gelu : silu;
}

void check_activation(config_reader *r, const char *json_name, ffn_kind activation) {
    const char *name = NULL;
    CONFIG_TRY(r, member_text(r->json, json_name ? json_name : "hidden_act", &name, r->error));
    if (!name) return;
    for (const char *const *known = names_of(activation); *known; known++)
        if (strcmp(*known, name) == 0) return;
    config_fail(r, PL_ERR_UNSUPPORTED, "the activation %s is not supported for %s", name, r->model->family->model_type);
}
