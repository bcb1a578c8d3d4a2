/* The regular expressions for JSON Schema's "format" keyword. Each covers only the part of its standard that is in
 * everyday use, so that any validator accepts what it allows. */
#include "base/mem.h"
#include "base/text.h"
#include "grammar/pattern.h"

#define MONTH_AND_DAY "((0[1-9]|1[0-2])-(0[1-9]|1\\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
#define BY_FOUR "(0[48]|[2468][048]|[13579][26])"
#define DATE "(?!0000)(\\d{4}-" MONTH_AND_DAY "|(\\d\\d" BY_FOUR "|" BY_FOUR "00)-02-29)"
#define CLOCK "([01]\\d|2[0-3]):[0-5]\\d"
#define TIME CLOCK ":[0-5]\\d(\\.\\d{1,9})?(Z|[+-]" CLOCK ")"

#define N "\\d{1,9}"
#define DURATION_TIME "T(" N "H(" N "M(" N "S)?)?|" N "M(" N "S)?|" N "S)"
#define DURATION_DATE "(" N "Y(" N "M(" N "D)?)?|" N "M(" N "D)?|" N "D)"

#define OCTET "(25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)"
#define HEX "[0-9a-fA-F]"
#define GROUP HEX "{1,4}"
/* With "::", at most seven groups. */
#define IPV6                                                                                                           \
    "(" GROUP ":){7}" GROUP "|(?!:*(" HEX "+:+){7}" HEX ")((" GROUP ":){0,6}" GROUP ")?::((" GROUP ":){0,6}" GROUP ")" \
    "?"
#define UUID(version, variant) HEX "{8}-" HEX "{4}-" version HEX "{3}-" variant HEX "{3}-" HEX "{12}"

#define LABEL(inner) "[A-Za-z0-9]([A-Za-z0-9-]{0," #inner "}[A-Za-z0-9])?"
#define MAILBOX_WORD "[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]+"

#define URI_CHARACTER(more) "([A-Za-z0-9._~!$&'()*+,;=" more "-]|%" HEX HEX ")"
#define URI_SEGMENTS "(/" URI_CHARACTER(":@") "*)*"
#define URI_AUTHORITY "//(" URI_CHARACTER(":") "+@)?[A-Za-z0-9._~-]+(:\\d{1,5})?" URI_SEGMENTS
#define URI_TAIL "(\\?" URI_CHARACTER(":@/?") "*)?(#" URI_CHARACTER(":@/?") "*)?"
#define URI "[A-Za-z][A-Za-z0-9+.-]*:(" URI_AUTHORITY "|(/|///)?" URI_CHARACTER(":@") "+" URI_SEGMENTS ")" URI_TAIL

#define WHOLE(pattern) "^(" pattern ")$"

static const struct {
    const char *name, *pattern;
} FORMATS[] = {
    {"date", WHOLE(DATE)},
    {"time", WHOLE(TIME)},
    {"date-time", WHOLE(DATE "T" TIME)},
    {"duration", WHOLE("P(" DURATION_DATE "(" DURATION_TIME ")?|" DURATION_TIME "|" N "W)")},
    {"email", WHOLE(MAILBOX_WORD "(\\." MAILBOX_WORD ")*@(" LABEL(61) "\\.)+[A-Za-z]{2,63}")},
    {"hostname", WHOLE(LABEL(61) "(\\." LABEL(29) "){0,5}")},
    {"ipv4", WHOLE("(" OCTET "\\.){3}" OCTET)},
    {"ipv6", WHOLE(IPV6)},
    {"uuid", WHOLE(UUID(HEX, HEX))},
    {"uuid4", WHOLE(UUID("4", "[89abAB]"))},
    {"uri", WHOLE(URI)},
    {"uri-reference", WHOLE(URI "|(" URI_AUTHORITY "|/?(" URI_CHARACTER("@") "+" URI_SEGMENTS ")?)" URI_TAIL)},
    {"json-pointer", WHOLE("(/([^~/]|~[01])*)*")},
    {.name = "idn-email"},
    {.name = "idn-hostname"},
    {.name = "iri"},
    {.name = "iri-reference"},
    {.name = "uri-template"},
    {.name = "relative-json-pointer"},
    {.name = "regex"},
};

format_kind format_parse(term_pool *p, pl_string name, term *out) {
    for (size_t i = 0; i < COUNT_OF(FORMATS); i++) {
        const char *pattern = FORMATS[i].pattern;
        if (!text_is(name, FORMATS[i].name)) continue;
        return pattern && !pattern_parse(p, text_from(pattern), out) ? FORMAT_ENFORCED : FORMAT_UNENFORCEABLE;
    }
    return FORMAT_ANNOTATION;
}
