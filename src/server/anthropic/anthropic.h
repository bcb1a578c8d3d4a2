/* Anthropic's API: messages, and counting their tokens. */
#pragma once

#include "server/common/dialect.h"

extern const dialect anthropic_dialect;
