/* Reads a message from the terminal through libedit, keeping pasted lines together. */
#include "cli/line_editor.h"

#include <errno.h>
#include <histedit.h>
#include <locale.h>
#include <string.h>
#include <wchar.h>

#include "base/mem.h"

/* In bracketed paste mode, a terminal puts marks around pasted text. */
#define PASTE_MARKS_ON "\033[?2004h"
#define PASTE_MARKS_OFF "\033[?2004l"
#define PASTE_START "\033[200~"
#define PASTE_END L"\033[201~"

enum { HISTORY_LINES = 200 };

struct line_editor {
    EditLine *line;
    History *history;
};

static char *first_prompt(EditLine *line) {
    (void)line;
    return "> ";
}

static char *next_prompt(EditLine *line) {
    (void)line;
    return "  ";
}

static unsigned char insert_paste(EditLine *line, int key) {
    (void)key;
    size_t mark = wcslen(PASTE_END);
    for (wchar_t typed[2] = {0}; el_wgetc(line, typed) == 1;) {
        if (*typed == L'\r') *typed = L'\n';
        el_winsertstr(line, typed);
        const LineInfoW *info = el_wline(line);
        if ((size_t)(info->cursor - info->buffer) < mark || wmemcmp(info->cursor - mark, PASTE_END, mark) != 0)
            continue;
        el_deletestr(line, (int)mark);
        break;
    }
    return CC_REFRESH;
}

line_editor *line_editor_create(void) {
    /* In any other locale libedit drops what is not ASCII. */
    if (!setlocale(LC_CTYPE, "C.UTF-8")) setlocale(LC_CTYPE, "");
    line_editor *editor = mem_zalloc(1, sizeof *editor);
    if (!editor) return NULL;
    *editor = (line_editor){el_init("paceline", stdin, stderr, stderr), history_init()};
    if (!editor->line || !editor->history) {
        line_editor_destroy(editor);
        return NULL;
    }
    HistEvent event;
    history(editor->history, &event, H_SETSIZE, HISTORY_LINES);
    el_set(editor->line, EL_HIST, history, editor->history);
    el_set(editor->line, EL_EDITOR, "emacs");
    el_set(editor->line, EL_SIGNAL, 1);
    el_wset(editor->line, EL_ADDFN, L"insert-paste", L"Insert pasted text", insert_paste);
    el_set(editor->line, EL_BIND, PASTE_START, "insert-paste", NULL);
    el_set(editor->line, EL_BIND, "^W", "ed-delete-prev-word", NULL);
    el_source(editor->line, NULL);
    return editor;
}

void line_editor_destroy(line_editor *editor) {
    if (!editor) return;
    if (editor->line) el_end(editor->line);
    if (editor->history) history_end(editor->history);
    mem_free(editor);
}

static line_result read_lines(line_editor *editor, buf *message) {
    for (;;) {
        el_set(editor->line, EL_PROMPT, message->length ? next_prompt : first_prompt);
        int count;
        errno = 0;
        const char *typed = el_gets(editor->line, &count);
        if (!typed || count <= 0) return errno == EINTR ? LINE_INTERRUPTED : LINE_END;
        size_t length = strlen(typed);
        while (length && typed[length - 1] == '\n') length--;
        bool goes_on = length && typed[length - 1] == '\\';
        buf_append(message, typed, length - goes_on);
        if (!goes_on) return LINE_READ;
        buf_putc(message, '\n');
    }
}

line_result line_editor_read(line_editor *editor, buf *message) {
    const char *terminal = NULL;
    int editing = 0;
    el_get(editor->line, EL_TERMINAL, &terminal);
    el_get(editor->line, EL_EDITMODE, &editing);
    bool marks = editing && terminal && strcmp(terminal, "dumb") != 0;
    buf_truncate(message, 0);
    if (marks) fputs(PASTE_MARKS_ON, stderr);
    line_result result = read_lines(editor, message);
    if (marks) fputs(PASTE_MARKS_OFF, stderr);
    HistEvent event;
    if (result == LINE_READ && message->length) history(editor->history, &event, H_ENTER, message->data);
    return result;
}
