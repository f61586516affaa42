#include "netns-setup/workload/exec_spec.h"

#include "base/file.h"
#include "netns-setup/workload/environment.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define LAUNCH_MAX (128 * 1024 * 1024)

static void item_add(struct buffer *out, enum launch_kind kind, struct text value)
{
    buffer_add_byte(out, (uint8_t)kind);
    buffer_add_u32(out, (uint32_t)value.length);
    buffer_add(out, value);
    buffer_add_byte(out, 0);
}

static void variable_add(void *out, const char *entry)
{
    item_add(out, LAUNCH_VARIABLE, text_of(entry));
}

static void arguments_add(struct buffer *out, const struct workload_launch *launch)
{
    for (size_t i = 0; launch->argv && launch->argv[i]; i++) {
        item_add(out, LAUNCH_ARGUMENT, text_of(launch->argv[i]));
        if (environment_holds_secret(launch, text_of(launch->argv[i])))
            warn_user("argument %zu of the command holds a secret's real value; to pass the "
                      "placeholder, leave the variable to a shell inside: sh -c '... $NAME'",
                      i);
    }
}

static void file_add(struct buffer *out, const struct workload_file *file)
{
    item_add(out, LAUNCH_FILE_NAME, text_of(file->name));
    item_add(out, LAUNCH_FILE_CONTENT, file->content);
    for (const char *const *path = file->covers; path && *path; path++)
        item_add(out, LAUNCH_FILE_COVER, text_of(*path));
}

static bool database_add(struct buffer *out, const char *path,
                         bool (*compose)(const struct identity *, struct buffer *),
                         const struct identity *identity)
{
    CLEANUP(buffer_free) struct buffer content = BUFFER(IDENTITY_DATABASE_MAX);
    if (!compose(identity, &content))
        return false;
    if (buffer_length(&content))
        file_add(out, &(struct workload_file){basename(path), buffer_text(&content),
                                              (const char *[]){path, NULL}});
    return true;
}

bool launch_write(int fd, const struct workload_launch *launch, const struct identity *identity,
                  struct error *error)
{
    CLEANUP(buffer_free) struct buffer out = BUFFER(LAUNCH_MAX);
    arguments_add(&out, launch);
    if (!environment_compose(launch, identity, variable_add, &out))
        return error_memory(error);
    for (size_t i = 0; i < launch->file_count; i++)
        file_add(&out, &launch->files[i]);
    if (!database_add(&out, "/etc/passwd", identity_passwd_file, identity) ||
        !database_add(&out, "/etc/group", identity_group_file, identity) || out.failed)
        return error_memory(error);
    return file_write_fd(fd, buffer_text(&out)) ||
           error_system(error, "cannot pass the command to the sandbox");
}

bool launch_read(int fd, struct text *launch, struct error *error)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return error_system(error, "cannot read the command");
    size_t size = (size_t)status.st_size;
    *launch = (struct text){size ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0) : NULL, size};
    return launch->data != MAP_FAILED || error_system(error, "cannot read the command");
}

bool launch_next(struct cursor *cursor, struct launch_item *item)
{
    uint8_t kind;
    struct cursor value;
    if (!cursor_u8(cursor, &kind))
        return false;
    INVARIANT(cursor_vector(cursor, 4, &value) && cursor_skip(cursor, 1));
    *item = (struct launch_item){(enum launch_kind)kind, value.rest};
    return true;
}

char **launch_strings(struct text launch, enum launch_kind kind)
{
    struct launch_item item;
    size_t count = 0;
    for (struct cursor cursor = cursor_over(launch); launch_next(&cursor, &item);)
        count += item.kind == kind;
    char **strings = calloc(count + 1, sizeof *strings);
    count = 0;
    for (struct cursor cursor = cursor_over(launch); strings && launch_next(&cursor, &item);)
        if (item.kind == kind)
            strings[count++] = (char *)item.value.data;
    return strings;
}
