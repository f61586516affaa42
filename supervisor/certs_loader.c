#include "supervisor/certs_loader.h"

#include "base/file.h"
#include "supervisor/path.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#define MODULE_SIZE_MAX (64 * 1024 * 1024)

/*
 * Unlike a running program, a loaded library can be overwritten in place, and so by a command whose
 * user installed Postern. Returns a sealed copy, or -1.
 */
static int copy_module(const char *path, struct error *error)
{
    CLEANUP(buffer_free) struct buffer content = BUFFER(MODULE_SIZE_MAX);
    if (file_read(path, &content, error))
        return blob_make(buffer_text(&content), error);
    error_remedy(error, "install it beside postern");
    return -1;
}

const struct certs_module *certs_load(struct error *error)
{
    struct path path;
    if (!path_beside_program(&path, CERTS_MODULE_FILE, error))
        return NULL;
    CLEANUP(fd_close) int copy = copy_module(path.text, error);
    if (copy < 0)
        return NULL;
    char copy_path[32];
    (void)snprintf(copy_path, sizeof copy_path, "/proc/self/fd/%d", copy);
    void *object = dlopen(copy_path, RTLD_NOW);
    const struct certs_module *certs = object ? dlsym(object, CERTS_MODULE_SYMBOL) : NULL;
    if (!certs)
        error_set(error, "cannot load %s: %s; install Postern and OpenSSL again", path.text,
                  dlerror());
    else if (strcmp(certs->version, POSTERN_VERSION) != 0)
        error_set(error, "%s is version %s, but postern is " POSTERN_VERSION "; install both again",
                  path.text, certs->version);
    else
        return certs;
    return NULL;
}
