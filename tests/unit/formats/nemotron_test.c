#include "base/mem.h"
#include "support/format_check.h"

static const format_test tests[] = {
    {"nemotron",
     {NULL},
     {
         {"a\n<TOOLCALL>[{\"name\": \"f\", \"arguments\": {\"n\": 1}}, {\"name\": \"fg\", \"arguments\": "
          "{}}]</TOOLCALL>\n",
          "|a|f {\"n\": 1}|fg {}"},
         {"<TOOLCALL>[]</TOOLCALL>", NULL},
     }},
};

int main(void) {
    return format_check(tests, COUNT_OF(tests));
}
