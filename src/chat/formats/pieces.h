/* Macros that the descriptors of reply formats share. */
#pragma once

#include "chat/format.h"
#include "markup/notation.h"

/* Pieces of the calls that are JSON objects. */
#define JSON_KEY(key) "\"" key "\"" GAP ":" SPACE
#define JSON_COMMA GAP "," SPACE
#define JSON_NAME_LEAD "{" GAP JSON_KEY("name") "\""
#define JSON_NAMED(key) "\"" JSON_COMMA JSON_KEY(key)
#define JSON_TAIL GAP "}"

/* Calls as a JSON list of such objects between two markers, with `more` after the arguments of each. */
#define JSON_LIST_CALLS(opening, more, closing)                                                                        \
    {                                                                                                                  \
        .open = (opening), .lead = GAP "[" GAP JSON_NAME_LEAD, .named = JSON_NAMED("arguments"),                       \
        .tail = more JSON_TAIL, .next = JSON_COMMA JSON_NAME_LEAD, .close = GAP "]" closing                            \
    }
#define JSON_CALL_ID MAYBE(JSON_COMMA JSON_KEY("id") "\"" ID "\"")
