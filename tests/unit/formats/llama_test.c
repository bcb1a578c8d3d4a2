#include "base/mem.h"
#include "support/format_check.h"

static const format_test tests[] = {
    {"llama",
     {"<|python_tag|>"},
     {
         {"\n{\"name\": \"f\", \"parameters\": {\"n\": 1}}", "||f {\"n\": 1}"},
         {"<|python_tag|>{\"type\": \"function\", \"name\": \"fg\", \"parameters\": {}}", "||fg {}"},
         {"{\"name\": \"f\", \"arguments\": {\"n\": 1}}", "||f {\"n\": 1}"},
         /* JSON that is no call stays content. */
         {"{\"name\": \"Oslo\", \"population\": 700000}", "|{\"name\": \"Oslo\", \"population\": 700000}"},
         {"{\"name\": \"f\", \"age\": 3}", "|{\"name\": \"f\", \"age\": 3}"},
         {"As {\"name\": \"f\", \"parameters\": {\"n\": 1}}", "|As {\"name\": \"f\", \"parameters\": {\"n\": 1}}"},
         {"{\"name\": \"f\", \"parameters\": {\"n\": 1}}\n{\"name\": \"f\", \"parameters\": {\"n\": 1}}", NULL},
         {"{\"name\": \"f\", \"arguments\": {\"n\": 10}}", NULL},
     }},
};

int main(void) {
    return format_check(tests, COUNT_OF(tests));
}
