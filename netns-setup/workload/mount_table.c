#include "netns-setup/workload/mount_table.h"

#include "base/file.h"
#include "netns-setup/workload/mounts.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOUNT_TABLE_MAX (64 * 1024 * 1024)

/* The kernel writes a space, tab, newline or backslash as \ooo. */
static char *unescape(char *field)
{
    char *out = field;
    for (const char *in = field; *in; in++) {
        if (*in == '\\' && strspn(in + 1, "01234567") >= 3) {
            *out++ = (char)((in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0'));
            in += 3;
        } else {
            *out++ = *in;
        }
    }
    *out = '\0';
    return field;
}

/* "ID PARENT DEVICE ROOT POINT OPTIONS... - TYPE ...", as in proc(5). */
static bool entry_parse(char *line, struct mount_entry *entry)
{
    char *fields[5];
    for (size_t i = 0; i < ARRAY_LENGTH(fields); i++)
        fields[i] = strsep(&line, " ");
    char *tail = line ? strstr(line, " - ") : NULL;
    if (!tail)
        return false;
    tail += strlen(" - ");
    entry->device = fields[2];
    entry->root = unescape(fields[3]);
    entry->point = unescape(fields[4]);
    entry->type = strsep(&tail, " ");
    return text_to_number(text_of(fields[0]), UINT64_MAX, &entry->id);
}

bool mount_table_read(struct mount_table *table, struct error *error)
{
    *table = (struct mount_table){.text = BUFFER(MOUNT_TABLE_MAX)};
    if (!file_read("/proc/self/mountinfo", &table->text, error))
        return false;
    char *rest = (char *)buffer_string(&table->text);
    size_t lines = 1;
    for (const char *at = rest; at && *at; at++)
        lines += *at == '\n';
    table->entries = calloc(lines, sizeof *table->entries);
    if (!rest || !table->entries)
        return error_memory(error);
    while (rest && *rest)
        if (!entry_parse(strsep(&rest, "\n"), &table->entries[table->count++]))
            return error_set(error, "cannot understand /proc/self/mountinfo");
    return true;
}

void mount_table_free(struct mount_table *table)
{
    free(table->entries);
    buffer_free(&table->text);
}

bool mount_entry_visible(const struct mount_entry *entry)
{
    return mount_id(entry->point) == entry->id;
}

bool path_is(const char *path, const struct stat *file)
{
    struct stat found;
    return stat(path, &found) == 0 && found.st_dev == file->st_dev && found.st_ino == file->st_ino;
}

/* Swaps the folder `from` at the start of `path` for `to`. False if it does not start so. */
static bool path_move(const char *path, const char *from, const char *to, char moved[PATH_MAX])
{
    const char *rest = path_within(path, from);
    return rest && snprintf(moved, PATH_MAX, "%s%s", *rest && !to[1] ? "" : to, rest) < PATH_MAX;
}

static const struct mount_entry *entry_under(const struct mount_table *table, const char *path)
{
    uint64_t id = mount_id(path);
    for (size_t i = 0; i < table->count; i++)
        if (table->entries[i].id == id)
            return &table->entries[i];
    return NULL;
}

void mount_table_add_places(const struct mount_table *table, const char *path, struct paths *places)
{
    paths_add(places, "%s", path);
    const struct mount_entry *own = entry_under(table, path);
    char inner[PATH_MAX], other[PATH_MAX];
    struct stat file;
    if (!own || stat(path, &file) != 0 || !path_move(path, own->point, own->root, inner))
        return;
    for (const struct mount_entry *entry = table->entries; entry < table->entries + table->count;
         entry++) {
        if (entry == own || strcmp(entry->device, own->device) != 0)
            continue;
        if (path_move(inner, entry->root, entry->point, other) && path_is(other, &file))
            paths_add(places, "%s", other);
        else if (path_within(entry->root, inner) && mount_entry_visible(entry))
            paths_add(places, "%s", entry->point);
    }
}
