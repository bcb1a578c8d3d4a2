#include "base/mem.h"
#include "support/format_check.h"

#define NEXT "<|eom|><|start|>assistant"
#define INVOKE(name, parameters) "<atem:invoke name=\"" name "\">\n" parameters "</atem:invoke>\n"
#define CALLS(invocations) "<atem:function_calls>\n" invocations "</atem:function_calls>"
#define CALL(name, parameters) " to=" name "<|message|>" CALLS(INVOKE(name, parameters))
#define PARAMETER(key, value) "<atem:parameter name=\"" key "\">" value "</atem:parameter>\n"

static const format_test tests[] = {
    {"muse",
     {"<|start|>", "<|message|>", "<|eom|>"},
     {
         {" to=user<|message|>Send it to=me.", "|Send it to=me."},
         {"<|message|>Hi", "|Hi"},
         {" to=self<|message|>Hm." NEXT " to=user<|message|>Hi", "Hm.|Hi"},
         {" to=self<|message|>a" NEXT " to=self<|message|>b" NEXT " to=user<|message|>Hi", "ab|Hi"},
         {CALL("f", PARAMETER("n", "1") PARAMETER("s", " a\nb")), "||f {\"n\": 1, \"s\": \" a\\nb\"}"},
         {" to=self<|message|>Hm." NEXT CALL("fg", "") NEXT CALL("f", PARAMETER("n", "2")), "Hm.||fg {}|f {\"n\": 2}"},
         {" to=user<|message|>Wait." NEXT CALL("fg", ""), "|Wait.|fg {}"},
         /* A message may hold two calls, and the recipient may be missing. */
         {" to=fg<|message|>" CALLS(INVOKE("fg", "") INVOKE("f", PARAMETER("n", "2"))), "||fg {}|f {\"n\": 2}"},
         {CALLS(INVOKE("fg", "")), "||fg {}"},
         {CALL("f", ""), NULL},
         {CALL("f", PARAMETER("n", "10")), NULL},
         {CALL("open", ""), NULL},
     }},
};

int main(void) {
    return format_check(tests, COUNT_OF(tests));
}
