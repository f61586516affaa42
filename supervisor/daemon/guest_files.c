#include "supervisor/daemon/guest_files.h"

#include "base/file.h"
#include "supervisor/json_util.h"
#include "supervisor/sandbox/sandbox_net.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FOLDER "files"
#define VARIABLES_FILE "env"
#define VARIABLES_MAX (1024 * 1024)

static const struct trust *trust_of(const struct tenant *tenant)
{
    return &((const struct attachment *)tenant->owner)->all->trust;
}

static struct path file_path(const struct tenant *tenant, const char *name)
{
    char leaf[64];
    (void)snprintf(leaf, sizeof leaf, FOLDER "/%s", name);
    return attachment_path(tenant, leaf);
}

static bool file_holds(const char *path, struct text content)
{
    /* A sandbox that could write here may have left a link or a pipe. */
    CLEANUP(fd_close)
    int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC | O_NOCTTY);
    CLEANUP(buffer_free) struct buffer present = BUFFER((uint32_t)content.length);
    struct error ignored;
    return fd >= 0 && file_read_fd(fd, &present, &ignored) &&
           text_equal(buffer_text(&present), content);
}

static bool put(const struct tenant *tenant, const char *name, struct text content,
                struct error *error)
{
    struct path path = file_path(tenant, name);
    BLOCKING_SCOPE;
    CLEANUP(fd_close) int fd = open(path.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (fd < 0 && errno == EEXIST)
        return file_holds(path.text, content) ||
               file_replace(path.text, content, 0644, false, error);
    return (fd >= 0 && fchmod(fd, 0644) == 0 && file_write_fd(fd, content)) ||
           error_system(error, "cannot write %s", path.text);
}

/* The explicit proxy's clients see the folder where it is. */
static json_t *variables_of(struct tenant *tenant)
{
    struct path here = attachment_path(tenant, FOLDER);
    return sandbox_net_variables(tenant, trust_of(tenant),
                                 tenant->kind == TENANT_PROXY ? here.text : HANDOUT_MOUNT, false);
}

bool guest_files_write_variables(struct tenant *tenant, struct error *error)
{
    struct attachment *attachment = tenant->owner;
    CLEANUP(json_release) json_t *variables = variables_of(tenant);
    CLEANUP(buffer_free) struct buffer lines = BUFFER(VARIABLES_MAX);
    for (size_t i = 0; i < json_array_size(variables); i++)
        buffer_format(&lines, "%s\n", json_string_value(json_array_get(variables, i)));
    if (!variables || lines.failed)
        return error_memory(error);
    struct digest digest = digest_of(buffer_text(&lines));
    if (strcmp(digest.hex, attachment->variables.hex) == 0)
        return true;
    if (!put(tenant, VARIABLES_FILE, buffer_text(&lines), error))
        return false;
    attachment->variables = digest;
    return true;
}

/* Uses only what never changes in a tenant. */
static bool write_fixed_files(const struct tenant *tenant, struct error *error)
{
    BLOCKING_SCOPE;
    struct path folder = attachment_path(tenant, FOLDER);
    if (!dir_make(folder.text, 0755, error))
        return false;
    /* Whatever the umask: the sandbox may be any user. The folder above keeps others out. */
    if (chmod(folder.text, 0755) != 0)
        return error_system(error, "cannot open %s to the sandbox", folder.text);
    struct network_file files[NETWORK_FILE_COUNT];
    sandbox_net_files(&tenant->plan, NULL, files);
    for (size_t i = 0; tenant->kind == TENANT_ATTACHED && i < NETWORK_FILE_COUNT; i++)
        if (!put(tenant, files[i].name, text_of(files[i].content), error))
            return false;
    const struct trust *trust = trust_of(tenant);
    for (size_t i = 0; i < TRUST_FILE_COUNT; i++)
        if (!put(tenant, trust->files[i].name, buffer_text(&trust->files[i].content), error))
            return false;
    return true;
}

bool guest_files_write(struct tenant *tenant, struct error *error)
{
    return write_fixed_files(tenant, error) && guest_files_write_variables(tenant, error);
}

static json_t *describe_mount(struct path source, const char *destination)
{
    return json_pack("{so ss s[ss]}", "source", json_path(source), "destination", destination,
                     "options", "bind", "ro");
}

static json_t *describe_variables(struct tenant *tenant)
{
    CLEANUP(json_release) json_t *variables = variables_of(tenant);
    json_t *object = variables ? json_object() : NULL;
    for (size_t i = 0; i < json_array_size(variables); i++) {
        struct text value = text_of(json_string_value(json_array_get(variables, i)));
        struct text name = text_split(&value, '=');
        if (json_object_setn_new(object, name.data, name.length, json_lenient_string(value)) != 0)
            json_release(&object);
    }
    return object;
}

void guest_files_describe(struct tenant *tenant, json_t **description)
{
    struct path folder = attachment_path(tenant, FOLDER);
    json_put(description, "folder", json_path(folder));
    json_put(description, "ca",
             json_path(file_path(tenant, trust_of(tenant)->files[TRUST_AUTHORITY].name)));
    json_put(description, "bundle",
             json_path(file_path(tenant, trust_of(tenant)->files[TRUST_BUNDLE].name)));
    json_put(description, "env_file", json_path(file_path(tenant, VARIABLES_FILE)));
    json_put(description, "env", describe_variables(tenant));
    if (tenant->kind != TENANT_ATTACHED)
        return;
    json_put(description, "mounts",
             json_pack("[oo]", describe_mount(file_path(tenant, "resolv.conf"), "/etc/resolv.conf"),
                       describe_mount(folder, HANDOUT_MOUNT)));
    struct address_string gateway = address_format(&tenant->plan.gateway);
    json_put(description, "network",
             json_pack("{so ss ss}", "address",
                       json_sprintf("%s/30", address_format(&tenant->plan.sandbox).text), "gateway",
                       gateway.text, "dns", gateway.text));
}
