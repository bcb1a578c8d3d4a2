#include "base/mem.h"
#include "support/format_check.h"

static const format_test tests[] = {
    {"mistral",
     {"[THINK]", "[/THINK]", "[TOOL_CALLS]", "[ARGS]", "[CALL_ID]"},
     {
         {"[THINK]Hm.[/THINK]Yes", "Hm.|Yes"},
         {"a[TOOL_CALLS]f[ARGS]{\"n\": 1}[TOOL_CALLS]fg[ARGS]{}", "|a|f {\"n\": 1}|fg {}"},
         {"[TOOL_CALLS]f[CALL_ID]a1B2c3D4e[ARGS]{\"n\": 1}", "||f {\"n\": 1}"},
         {"[THINK]Hm.[TOOL_CALLS]fg[ARGS]{}", "Hm.||fg {}"},
         {"[TOOL_CALLS]f[ARGS]{}", NULL},
     }},
    {"mistral-nemo",
     {"[TOOL_CALLS]"},
     {
         {"[TOOL_CALLS] [{\"name\": \"f\", \"arguments\": {\"n\": 1}, \"id\": \"a1B2c3D4e\"}, {\"name\": \"fg\", "
          "\"arguments\": {}}]",
          "||f {\"n\": 1}|fg {}"},
         {"[TOOL_CALLS][{\"name\": \"f\", \"arguments\": {\"n\": 1}}", NULL},
     }},
};

int main(void) {
    return format_check(tests, COUNT_OF(tests));
}
