/* The chat template for files of Nemotron 3 that have none. */
#pragma once

extern const char nemotron3_template[];
