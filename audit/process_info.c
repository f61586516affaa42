#include "audit/process_info.h"

#include "audit/record.h"

#include <string.h>

/* A hint or a comment names this many parents. The record has the rest. */
#define PARENTS_DESCRIBED_MAX 3

_Static_assert(sizeof(struct client_socket) == 14 + 2 * sizeof(struct address), "no padding");

bool process_add_name(struct process_info *process, struct text name)
{
    size_t count = 0;
    for (struct text rest = text_of(process->names); rest.length; count++)
        text_split(&rest, ' ');
    if (count > PROCESS_PARENTS_MAX)
        return false;
    char *end = process->names + strlen(process->names);
    if (count)
        *end++ = ' ';
    name = name.length ? text_head(name, PROCESS_NAME_MAX) : TEXT("?");
    for (size_t i = 0; i < name.length; i++)
        *end++ = (char)(name.data[i] > ' ' && name.data[i] <= '~' ? name.data[i] : '?');
    *end = '\0';
    return true;
}

void process_describe(struct text names, struct buffer *out)
{
    for (size_t i = 0; names.length && i <= PARENTS_DESCRIBED_MAX; i++) {
        buffer_add(out, i ? TEXT(", started by ") : TEXT(""));
        buffer_add_printable(out, text_split(&names, ' '));
    }
}

void process_names_json(struct text names, struct buffer *out)
{
    buffer_add_byte(out, '[');
    while (names.length) {
        buffer_add_json(out, text_split(&names, ' '));
        buffer_add(out, names.length ? TEXT(",") : TEXT(""));
    }
    buffer_add_byte(out, ']');
}

void record_add_process(struct record *record, const struct process_info *process)
{
    if (!process)
        return;
    struct text names = text_of(process->names);
    record_text(record, "program", text_split(&names, ' '));
    record_number(record, "pid", process->pid);
    record_number(record, "host_pid", process->host_pid);
    size_t mark = record_key(record, "parents");
    process_names_json(names, record->out);
    record_keep(record, mark);
}
