#include "base/mem.h"
#include "support/format_check.h"

static const format_test tests[] = {
    {"apriel",
     {"<tool_calls>", "</tool_calls>"},
     {
         {"Here are my reasoning steps:\nHm.\n[BEGIN FINAL RESPONSE]\n<tool_calls>[{\"name\": \"f\", \"arguments\": "
          "{\"n\": 1}, \"id\": \"a1\"}, {\"name\": \"fg\", \"arguments\": {}}]</tool_calls>",
          "Hm.||f {\"n\": 1}|fg {}"},
         {"<tool_calls>[{\"name\": \"f\", \"arguments\": {\"n\": 10}}]</tool_calls>", NULL},
     }},
};

int main(void) {
    return format_check(tests, COUNT_OF(tests));
}
