#include "supervisor/cluster/watch.h"

#include "rules/load.h"
#include "rules/secret.h"
#include "supervisor/host/file_stamp.h"
#include "supervisor/job_queue.h"

#include <stdlib.h>
#include <string.h>

struct watched {
    struct file_stamp stamp;
    char path[];
};

void watch_add(struct watch *watch, const char *path)
{
    if (hashmap_get(&watch->files, text_of(path)))
        return;
    size_t size = strlen(path) + 1;
    struct watched *file = calloc(1, sizeof *file + size);
    if (file) {
        memcpy(file->path, path, size);
        BLOCKING_SCOPE;
        file_stamp_update(&file->stamp, path);
    }
    if (!file || !hashmap_put(&watch->files, text_of(file->path), file)) {
        free(file);
        watch->incomplete = true;
    }
}

struct policy_layer *watch_read(struct watch *watch, json_t *sources, struct error *error)
{
    const char *path;
    for (size_t position = 0; (path = sources_next_file(sources, &position));)
        watch_add(watch, path);
    struct policy_layer *sheet =
        sources_check_lasting(sources, error) ? policy_layer_from_sources(sources, error) : NULL;
    for (size_t i = 0; sheet && i < policy_secret_count(sheet->policy); i++) {
        struct secret secret = policy_secret(sheet->policy, i);
        if (secret.source == SECRET_FROM_FILE)
            watch_add(watch, secret.location);
    }
    if (sheet && !policy_layer_read_secrets(sheet, error))
        policy_layer_release(&sheet);
    return sheet;
}

bool watch_changed(const struct watch *watch)
{
    BLOCKING_SCOPE;
    const struct watched *file;
    for (size_t position = 0; (file = hashmap_next(&watch->files, &position));) {
        struct file_stamp stamp = file->stamp;
        if (file_stamp_update(&stamp, file->path))
            return true;
    }
    return watch->incomplete;
}

void watch_free(struct watch *watch)
{
    hashmap_free(&watch->files, free);
    watch->incomplete = false;
}
