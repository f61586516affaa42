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

static const struct trust *trust_of(const struct sandbox *sandbox)
{
    return &((const struct attachment *)sandbox->owner)->all->trust;
}

static struct path file_path(const struct sandbox *sandbox, const char *name)
{
    char leaf[64];
    (void)snprintf(leaf, sizeof leaf, FOLDER "/%s", name);
    return attachment_path(sandbox, leaf);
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

static bool put(const struct sandbox *sandbox, const char *name, struct text content,
                struct error *error)
{
    struct path path = file_path(sandbox, name);
    BLOCKING_SCOPE;
    CLEANUP(fd_close) int fd = open(path.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (fd < 0 && errno == EEXIST)
        return file_holds(path.text, content) ||
               file_replace(path.text, content, 0644, false, error);
    return (fd >= 0 && fchmod(fd, 0644) == 0 && file_write_fd(fd, content)) ||
           error_system(error, "cannot write %s", path.text);
}

/*
 * The explicit proxy's clients have no mount, so their variables name the folder's path on the
 * host.
 */
static json_t *variables_of(struct sandbox *sandbox)
{
    struct path here = attachment_path(sandbox, FOLDER);
    return sandbox_net_variables(sandbox, trust_of(sandbox),
                                 sandbox->kind == SANDBOX_PROXY ? here.text : HANDOUT_MOUNT, false);
}

bool guest_files_write_variables(struct sandbox *sandbox, struct error *error)
{
    struct attachment *attachment = sandbox->owner;
    CLEANUP(json_release) json_t *variables = variables_of(sandbox);
    CLEANUP(buffer_free) struct buffer lines = BUFFER(VARIABLES_MAX);
    for (size_t i = 0; i < json_array_size(variables); i++)
        buffer_format(&lines, "%s\n", json_string_value(json_array_get(variables, i)));
    if (!variables || lines.failed)
        return error_memory(error);
    struct digest digest = digest_of(buffer_text(&lines));
    if (strcmp(digest.hex, attachment->variables.hex) == 0)
        return true;
    if (!put(sandbox, VARIABLES_FILE, buffer_text(&lines), error))
        return false;
    attachment->variables = digest;
    return true;
}

/* Reads only the sandbox's immutable fields. */
static bool write_fixed_files(const struct sandbox *sandbox, struct error *error)
{
    BLOCKING_SCOPE;
    struct path folder = attachment_path(sandbox, FOLDER);
    if (!dir_make(folder.text, 0755, error))
        return false;
    /*
     * Overrides the umask, because the sandbox may run as any user. The parent folder's mode keeps
     * other users out.
     */
    if (chmod(folder.text, 0755) != 0)
        return error_system(error, "cannot open %s to the sandbox", folder.text);
    struct network_file files[NETWORK_FILE_COUNT];
    sandbox_net_files(&sandbox->plan, NULL, files);
    for (size_t i = 0; sandbox->kind == SANDBOX_ATTACHED && i < NETWORK_FILE_COUNT; i++)
        if (!put(sandbox, files[i].name, text_of(files[i].content), error))
            return false;
    const struct trust *trust = trust_of(sandbox);
    for (size_t i = 0; i < TRUST_FILE_COUNT; i++)
        if (!put(sandbox, trust->files[i].name, buffer_text(&trust->files[i].content), error))
            return false;
    return true;
}

bool guest_files_write(struct sandbox *sandbox, struct error *error)
{
    return write_fixed_files(sandbox, error) && guest_files_write_variables(sandbox, error);
}

static json_t *describe_mount(struct path source, const char *destination)
{
    return json_pack("{so ss s[ss]}", "source", json_path(source), "destination", destination,
                     "options", "bind", "ro");
}

static json_t *describe_variables(struct sandbox *sandbox)
{
    CLEANUP(json_release) json_t *variables = variables_of(sandbox);
    json_t *object = variables ? json_object() : NULL;
    for (size_t i = 0; i < json_array_size(variables); i++) {
        struct text value = text_of(json_string_value(json_array_get(variables, i)));
        struct text name = text_split(&value, '=');
        if (json_object_setn_new(object, name.data, name.length, json_lenient_string(value)) != 0)
            json_release(&object);
    }
    return object;
}

void guest_files_describe(struct sandbox *sandbox, json_t **description)
{
    struct path folder = attachment_path(sandbox, FOLDER);
    json_put(description, "folder", json_path(folder));
    json_put(description, "ca",
             json_path(file_path(sandbox, trust_of(sandbox)->files[TRUST_AUTHORITY].name)));
    json_put(description, "bundle",
             json_path(file_path(sandbox, trust_of(sandbox)->files[TRUST_BUNDLE].name)));
    json_put(description, "env_file", json_path(file_path(sandbox, VARIABLES_FILE)));
    json_put(description, "env", describe_variables(sandbox));
    if (sandbox->kind != SANDBOX_ATTACHED)
        return;
    json_put(description, "mounts",
             json_pack("[oo]",
                       describe_mount(file_path(sandbox, "resolv.conf"), "/etc/resolv.conf"),
                       describe_mount(folder, HANDOUT_MOUNT)));
    struct address_string gateway = address_format(&sandbox->plan.gateway);
    json_put(description, "network",
             json_pack("{so ss ss}", "address",
                       json_sprintf("%s/30", address_format(&sandbox->plan.sandbox).text),
                       "gateway", gateway.text, "dns", gateway.text));
}
