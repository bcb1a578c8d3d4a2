/* A tiny Llama with random weights, as a Hugging Face folder in a temporary place. Ids 0 to 255 are the bytes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum {
    TINY_END = 256, /* <|end|>, the end token */
    TINY_TURN,      /* <|turn|>, a control token */
    TINY_THINK,     /* <think>, a control token too */
    TINY_END_THINK, /* </think> */
    TINY_ON_FRI,    /* "on Fri" */
    TINY_SATURDAY,  /* " Saturday" */
    TINY_VOCAB,
    TINY_CONTEXT = 512,
};

typedef struct {
    char path[256];
} tiny_folder;

/* It has no chat template and no generation config. */
tiny_folder tiny_folder_create(void);
/* A DFlash head for that model, which proposes up to 5 tokens. */
tiny_folder tiny_folder_create_dflash(bool has_selector);
void tiny_folder_write(const tiny_folder *folder, const char *name, const char *text);
/* Replaces the tokens after the bytes. The first `controls` of them are control tokens. */
void tiny_folder_write_tokenizer(const tiny_folder *folder, const char *const *added, size_t count, size_t controls);
void tiny_folder_remove(const tiny_folder *folder);
