#include "base/mem.h"
#include "support/format_check.h"

static const format_test tests[] = {
    {"lfm2",
     {"<|tool_call_start|>", "<|tool_call_end|>"},
     {
         {"<|tool_call_start|>[f(n=1, s='a\nb')]<|tool_call_end|>", "||f {\"n\": 1, \"s\": \"a\\nb\"}"},
         {"<|tool_call_start|>[f(n=1), fg()]<|tool_call_end|>Checking.", "|Checking.|f {\"n\": 1}|fg {}"},
         {"<|tool_call_start|>[f(s='it\\'s \"so\", (a=b)', b=True,m = None, o={'k': [1.50, False, \"x\"]}, "
          "n=-1)]<|tool_call_end|>",
          "||f {\"s\": \"it's \\\"so\\\", (a=b)\", \"b\": true, \"m\": null, \"o\": {\"k\": [1.50, false, \"x\"]}, "
          "\"n\": -1}"},
         {"Call [fg()] to see.", "|Call [fg()] to see."},
         {"<|tool_call_start|>[f(1)]<|tool_call_end|>", NULL},
         {"<|tool_call_start|>[f(n=1, s=word)]<|tool_call_end|>", NULL},
         {"<|tool_call_start|>[fg()]<|tool_call_end|><|tool_call_start|>[fg()]<|tool_call_end|>", NULL},
     }},
};

int main(void) {
    return format_check(tests, COUNT_OF(tests));
}
