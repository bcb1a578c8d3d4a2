#include "base/mem.h"
#include "support/format_check.h"

static const format_test tests[] = {
    {"seed",
     {"<seed:think>", "</seed:think>", "<seed:tool_call>", "</seed:tool_call>"},
     {
         {"<seed:think>Hm.</seed:think>a\n<seed:tool_call>\n<function=f>\n<parameter=b>True</"
          "parameter>\n<parameter=n>1</parameter>\n</function>\n</seed:tool_call>\n<seed:tool_call>\n<function=fg>\n</"
          "function>\n</seed:tool_call>",
          "Hm.|a|f {\"b\": true, \"n\": 1}|fg {}"},
         {"<seed:tool_call>\n<function=f>\n</function>\n</seed:tool_call>", NULL},
     }},
};

int main(void) {
    return format_check(tests, COUNT_OF(tests));
}
