#include "base/mem.h"
#include "support/format_check.h"

static const format_test tests[] = {
    {"functionary",
     {NULL},
     {
         {"a<function=f>{\"n\": 1}</function><function=fg>{}</function>", "|a|f {\"n\": 1}|fg {}"},
         {"<function=f>{}</function>", NULL},
     }},
};

int main(void) {
    return format_check(tests, COUNT_OF(tests));
}
