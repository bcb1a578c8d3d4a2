/* The chat and statistics page: the files in page/, which the build embeds. They hold nothing about the server. */
#pragma once

#include "server/http/http.h"

/* Answers a request for / or for anything under /page/. */
void page_send(http_exchange *x);
