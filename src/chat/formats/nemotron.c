/* Nemotron Nano 2: a JSON list of calls between tags. Nemotron 3 has the XML format. */
#include "chat/formats/pieces.h"

const reply_format format_nemotron = {.name = "nemotron",
                                      .calls = JSON_LIST_CALLS("<TOOLCALL>", "", GAP "</TOOLCALL>")};
