#include "netns-setup/gateway/check_caps.h"

#include "base/file.h"

#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* Most of the file is the list of groups: up to 65,536, of up to 11 bytes each. */
#define STATUS_MAX (1024 * 1024)

static const struct {
    unsigned number;
    const char *name;
} dangerous[] = {
    {CAP_SYS_ADMIN, "CAP_SYS_ADMIN"},   /* enters other namespaces */
    {CAP_NET_ADMIN, "CAP_NET_ADMIN"},   /* changes their links */
    {CAP_SYS_MODULE, "CAP_SYS_MODULE"}, /* changes the kernel, as do the next two */
    {CAP_SYS_RAWIO, "CAP_SYS_RAWIO"},
    {CAP_SYS_BOOT, "CAP_SYS_BOOT"},
    {CAP_DAC_READ_SEARCH, "CAP_DAC_READ_SEARCH"}, /* opens the host's files by handle */
};

/* Whether /proc/PID/LEAF leads where the caller's own does. */
static bool compare_with_own(pid_t pid, const char *leaf, bool *same, struct error *error)
{
    char its_path[48];
    char own_path[48];
    (void)snprintf(its_path, sizeof its_path, "/proc/%d/%s", (int)pid, leaf);
    (void)snprintf(own_path, sizeof own_path, "/proc/self/%s", leaf);
    struct stat its;
    struct stat own;
    if (stat(its_path, &its) < 0 || stat(own_path, &own) < 0)
        return error_system(error, "cannot examine %s", its_path);
    *same = its.st_dev == own.st_dev && its.st_ino == own.st_ino;
    return true;
}

/* `label` starts with a newline, which the kernel escapes in the one field that a process sets. */
static bool read_field(const char *status, const char *label, uint64_t *value)
{
    const char *found = strstr(status, label);
    if (found)
        *value = strtoull(found + strlen(label), NULL, 16);
    return found != NULL;
}

/* Those it has, and those that a setuid program would give it. */
static bool read_capabilities(pid_t pid, uint64_t *capabilities, struct error *error)
{
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/%d/status", (int)pid);
    CLEANUP(buffer_free) struct buffer content = BUFFER(STATUS_MAX);
    if (!file_read(path, &content, error))
        return false;
    CLEANUP(pointer_free) char *status = text_copy(buffer_text(&content));
    if (!status)
        return error_memory(error);
    uint64_t permitted;
    uint64_t bounding;
    uint64_t no_new_privileges;
    if (!read_field(status, "\nCapPrm:", &permitted) ||
        !read_field(status, "\nCapBnd:", &bounding) ||
        !read_field(status, "\nNoNewPrivs:", &no_new_privileges))
        return error_set(error, "%s does not list the process's capabilities", path);
    *capabilities = no_new_privileges ? permitted : permitted | bounding;
    return true;
}

bool container_check_unprivileged(pid_t pid, struct error *error)
{
    bool same_users = false;
    bool same_root = false;
    uint64_t capabilities = 0;
    if (!compare_with_own(pid, "ns/user", &same_users, error) ||
        !compare_with_own(pid, "root", &same_root, error))
        return false;
    if (!same_users || same_root)
        return true;
    if (!read_capabilities(pid, &capabilities, error))
        return false;
    for (size_t i = 0; i < ARRAY_LENGTH(dangerous); i++)
        if (capabilities >> dangerous[i].number & 1)
            return error_set(error,
                             "process %d is in a privileged container: with %s it could get round "
                             "the gateway; start it without --privileged or that capability, or in "
                             "a user namespace",
                             (int)pid, dangerous[i].name);
    return true;
}
