#include "base/mem.h"
#include "support/format_check.h"

static const format_test tests[] = {
    {"apertus",
     {"<|inner_prefix|>", "<|inner_suffix|>", "<|tools_prefix|>"},
     {
         {"<|inner_prefix|>Hm.<|inner_suffix|><|tools_prefix|>[{\"f\": {\"n\": 1}}, {\"fg\": {}}]<|tools_suffix|>",
          "Hm.||f {\"n\": 1}|fg {}"},
         {"<|inner_prefix|>Hm.<|tools_prefix|>[{\"fg\": {}}]", "Hm.||fg {}"},
         {"<|tools_prefix|>[{\"h\": {}}]", NULL},
     }},
};

int main(void) {
    return format_check(tests, COUNT_OF(tests));
}
