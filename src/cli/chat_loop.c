/* Reads messages and commands from the terminal and answers each, until the user leaves. */
#include "cli/chat_loop.h"

#include <stdio.h>
#include <string.h>

#include "base/printable.h"
#include "cli/cli.h"
#include "cli/line_editor.h"

static const char help[] = "Ctrl-C stops a reply, /clear starts afresh, and /exit or Ctrl-D leaves.\n"
                           "End a line with \\ to add another.\n";

static volatile sig_atomic_t interrupted;

static void on_interrupt(int signal) {
    (void)signal;
    interrupted = 1;
}

/* Ctrl-C must interrupt the line editor's read, but not the writes that print a reply. */
static void catch_interrupts(bool restart_calls) {
    interrupted = 0;
    sigaction(SIGINT, &(struct sigaction){.sa_handler = on_interrupt, .sa_flags = restart_calls ? SA_RESTART : 0},
              NULL);
}

/* A message that is refused leaves the chat as it was; only a broken stdout ends it. */
static pl_status answer(conversation *c, const buf *message, pl_error *error) {
    catch_interrupts(true);
    pl_status status = conversation_ask(c, message->data, message->length, error);
    if (status != PL_OK && ferror(stdout)) return status;
    if (status == PL_ERR_CONTEXT_LENGTH)
        cli_notice("the context is full, so that message was not sent (%s); /clear starts afresh", error->message);
    else if (status != PL_OK)
        cli_notice("error: %s", error->message);
    else if (c->context_full)
        cli_notice("the context of %u tokens is full, so the reply ends here; /clear starts afresh",
                   pl_engine_get_info(c->engine)->context_size);
    else if (interrupted)
        fputs("[stopped]\n", stderr);
    fputc('\n', stderr);
    return PL_OK;
}

pl_status chat_loop_run(conversation *c, const char *name, pl_error *error) {
    line_editor *editor = line_editor_create();
    if (!editor) return error_no_memory(error);
    char title[256];
    printable_line(title, sizeof title, name, strlen(name));
    fprintf(stderr, "%s\n%s\n", title, help);
    c->interrupted = &interrupted;
    buf message = {0};
    pl_status status = PL_OK;
    while (status == PL_OK) {
        catch_interrupts(false);
        line_result result = line_editor_read(editor, &message);
        const char *text = buf_text(&message);
        if (result != LINE_READ) fputs(result == LINE_END ? "\n" : "\n(/exit or Ctrl-D leaves)\n", stderr);
        if (result == LINE_INTERRUPTED) continue;
        if (result == LINE_END || strcmp(text, "/exit") == 0 || strcmp(text, "/quit") == 0 || strcmp(text, "/bye") == 0)
            break;
        if (message.failed) {
            status = error_no_memory(error);
        } else if (strcmp(text, "/help") == 0) {
            fputs(help, stderr);
        } else if (strcmp(text, "/clear") == 0) {
            conversation_clear(c);
            fputs("[cleared]\n", stderr);
        } else if (text[strspn(text, " \t\n")]) {
            status = answer(c, &message, error);
        }
    }
    signal(SIGINT, SIG_DFL);
    buf_free(&message);
    line_editor_destroy(editor);
    return status;
}
