#include "base/mem.h"
#include "support/format_check.h"

static const format_test tests[] = {
    {"olmo",
     {"<function_calls>", "</function_calls>"},
     {
         {"<function_calls>f(n=1)\nfg()</function_calls>", "||f {\"n\": 1}|fg {}"},
         {"<function_calls>f()</function_calls>", NULL},
     }},
};

int main(void) {
    return format_check(tests, COUNT_OF(tests));
}
