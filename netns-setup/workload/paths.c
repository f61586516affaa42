#include "netns-setup/workload/paths.h"

#include "base/text.h"

#include <glob.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LINKS_MAX 40 /* as in the kernel */

static bool path_list_grow(struct path_list *paths)
{
    size_t capacity = paths->capacity ? paths->capacity * 2 : 16;
    char **items = reallocarray(paths->items, capacity, sizeof *items);
    if (!items)
        return false;
    paths->items = items;
    paths->capacity = capacity;
    return true;
}

void path_list_add(struct path_list *paths, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    if ((paths->count < paths->capacity || path_list_grow(paths)) &&
        vasprintf(&paths->items[paths->count], format, values) >= 0)
        paths->count++;
    else
        paths->failed = true;
    va_end(values);
}

char **path_list_terminate(struct path_list *paths)
{
    if (paths->failed || (paths->count == paths->capacity && !path_list_grow(paths)))
        return NULL;
    paths->items[paths->count] = NULL;
    return paths->items;
}

void path_list_add_matches(struct path_list *paths, const char *dir, const char *pattern)
{
    char complete[2 * PATH_MAX];
    size_t length = 0;
    for (; *dir && length < PATH_MAX; dir++) {
        if (strchr("*?[\\", *dir))
            complete[length++] = '\\';
        complete[length++] = *dir;
    }
    (void)snprintf(complete + length, sizeof complete - length, "%s%s", length ? "/" : "", pattern);
    glob_t found = {0};
    int result = glob(complete, GLOB_NOSORT, NULL, &found);
    paths->failed |= result != 0 && result != GLOB_NOMATCH;
    for (size_t i = 0; i < found.gl_pathc; i++)
        path_list_add(paths, "%s", found.gl_pathv[i]);
    globfree(&found);
}

/* Adds the entry `name` of the real folder `at`. If it is a symbolic link, queues its target. */
static void add_component(struct path_list *paths, const char *at, struct text name,
                          struct path_list *queue)
{
    if (!name.length || text_equal(name, TEXT(".")) || text_equal(name, TEXT("..")))
        return;
    path_list_add(paths, "%s/%.*s", at[1] ? at : "", TEXT_ARGUMENTS(name));
    char target[PATH_MAX];
    ssize_t length =
        paths->failed ? -1 : readlink(paths->items[paths->count - 1], target, sizeof target);
    if (length > 0)
        path_list_add(queue, "%s/%.*s", target[0] == '/' ? "" : at, (int)length, target);
}

static void add_components(struct path_list *paths, const char *path, struct path_list *queue)
{
    for (struct text rest = text_of(path); rest.length;) {
        struct text name = text_split(&rest, '/');
        char before[PATH_MAX], at[PATH_MAX];
        (void)snprintf(before, sizeof before, "/%.*s", (int)(name.data - path), path);
        if (realpath(before, at))
            add_component(paths, at, name, queue);
    }
}

void path_list_add_components(struct path_list *paths, const char *path)
{
    CLEANUP(path_list_free) struct path_list queue = {0};
    char cwd[PATH_MAX] = "";
    paths->failed |= path[0] != '/' && !getcwd(cwd, sizeof cwd);
    path_list_add(&queue, "%s/%s", cwd, path);
    for (size_t i = 0; i < queue.count && i <= LINKS_MAX; i++)
        add_components(paths, queue.items[i], &queue);
    paths->failed |= queue.failed;
}

static int compare_descending(const void *a, const void *b)
{
    return strcmp(*(char *const *)b, *(char *const *)a);
}

void path_list_sort(struct path_list *paths)
{
    if (!paths->count)
        return;
    qsort(paths->items, paths->count, sizeof *paths->items, compare_descending);
    size_t kept = 1;
    for (size_t i = 1; i < paths->count; i++) {
        if (strcmp(paths->items[i], paths->items[kept - 1]) == 0)
            free(paths->items[i]);
        else
            paths->items[kept++] = paths->items[i];
    }
    paths->count = kept;
}

const char *path_list_containing(const struct path_list *paths, const char *path)
{
    for (size_t i = 0; i < paths->count; i++)
        if (path_within(path, paths->items[i]))
            return paths->items[i];
    return NULL;
}

bool path_passes_through(const char *path, const struct path_list *dirs)
{
    CLEANUP(path_list_free) struct path_list components = {0};
    path_list_add_components(&components, path);
    for (size_t i = 0; i < components.count; i++)
        if (path_list_containing(dirs, components.items[i]))
            return true;
    return components.failed || dirs->failed;
}

void path_list_free(struct path_list *paths)
{
    for (size_t i = 0; i < paths->count; i++)
        free(paths->items[i]);
    free(paths->items);
    *paths = (struct path_list){0};
}

const char *path_within(const char *path, const char *dir)
{
    if (strcmp(dir, "/") == 0)
        return strcmp(path, "/") == 0 ? "" : path;
    size_t length = strlen(dir);
    if (strncmp(path, dir, length) != 0 || (path[length] != '/' && path[length] != '\0'))
        return NULL;
    return path + length;
}

struct descriptor_path descriptor_path(int fd)
{
    struct descriptor_path path;
    (void)snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", fd);
    return path;
}
