#include "audit/read/program_set.h"

#include <stdlib.h>
#include <string.h>

static bool add_names(struct program_set *set, const char *names)
{
    for (size_t i = 0; i < PROGRAM_SET_MAX; i++) {
        if (!set->names[i])
            return (set->names[i] = strdup(names)) != NULL;
        if (strcmp(set->names[i], names) == 0)
            return true;
    }
    set->has_more = true;
    return true;
}

bool program_set_add(struct program_set *set, const struct log_record *record)
{
    struct process_info process;
    return !log_record_process(record, &process) || add_names(set, process.names);
}

bool program_set_merge(struct program_set *set, const struct program_set *more)
{
    set->has_more |= more->has_more;
    for (size_t i = 0; i < PROGRAM_SET_MAX && more->names[i]; i++)
        if (!add_names(set, more->names[i]))
            return false;
    return true;
}

void program_set_free(struct program_set *set)
{
    for (size_t i = 0; i < PROGRAM_SET_MAX; i++)
        free(set->names[i]);
    *set = (struct program_set){0};
}

void program_set_describe(const struct program_set *set, struct buffer *out)
{
    for (size_t i = 0; i < PROGRAM_SET_MAX && set->names[i]; i++) {
        buffer_add(out, i ? TEXT("; ") : TEXT(""));
        process_describe(text_of(set->names[i]), out);
    }
    buffer_add(out, set->has_more ? TEXT("; and others") : TEXT(""));
}

void program_set_json(const struct program_set *set, struct buffer *out)
{
    buffer_add_byte(out, '[');
    for (size_t i = 0; i < PROGRAM_SET_MAX && set->names[i]; i++) {
        struct text names = text_of(set->names[i]);
        buffer_add(out, i ? TEXT(",{\"program\":") : TEXT("{\"program\":"));
        buffer_add_json(out, text_split(&names, ' '));
        buffer_add(out, TEXT(",\"parents\":"));
        process_names_json(names, out);
        buffer_add_byte(out, '}');
    }
    buffer_add_byte(out, ']');
}
