#include "base/mem.h"
#include "support/format_check.h"

static const format_test tests[] = {
    {"harmony",
     {"<|start|>", "<|channel|>", "<|message|>", "<|end|>", "<|constrain|>"},
     {
         {"<|channel|>commentary to=assistant<|channel|>final<|message|>Hi", "|Hi"},
         {"<|channel|>commentary<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>analysis<|message|>"
          "b<|end|><|start|>assistant<|channel|>commentary to=functions.fg code<|message|>{}",
          "ab||fg {}"},
         {"<|channel|>final<|message|>to=functions.f<|message|>{\"z\":oops}", NULL},
         {"<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>Send it to=me.",
          "Hm.|Send it to=me."},
         {"<|channel|>final <|constrain|>json<|message|>{}", "|{}"},
         /* The recipient comes after the channel, or before it. */
         {"<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>commentary to=functions.f "
          "<|constrain|>json<|message|>{\"n\": 1}",
          "Hm.||f {\"n\": 1}"},
         {"<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant to=functions.fg<|channel|>commentary "
          "json<|message|>{}",
          "Hm.||fg {}"},
         {" to=functions.f<|channel|>commentary<|message|>{\"n\": 1}", "||f {\"n\": 1}"},
         {"<|channel|>analysis to=functions.fg<|message|>{}", "||fg {}"},
         /* Words for the user may come before a call. */
         {"<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>commentary<|message|>Wait.<|end|><|"
          "start|>assistant<|channel|>commentary to=functions.fg json<|message|>{}",
          "Hm.|Wait.|fg {}"},
         {"<|channel|>commentary to=functions.f json<|message|>{}", NULL},
         {"<|channel|>commentary to=functions.open<|message|>{}", NULL},
     }},
};

int main(void) {
    return format_check(tests, COUNT_OF(tests));
}
