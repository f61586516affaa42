#include "netns-setup/workload/userns.h"

#include "base/file.h"

#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ID_MAX (UINT32_MAX - 1)
#define ID_MAP_MAX (16 * 1024)

static bool choose_groups(struct identity *identity, struct error *error)
{
    identity->group_count = NGROUPS_MAX;
    identity->groups = malloc(NGROUPS_MAX * sizeof *identity->groups);
    if (!identity->groups)
        return error_memory(error);
    return getgrouplist(identity->name, identity->gid, identity->groups, &identity->group_count) >=
               0 ||
           error_set(error, "%s is in too many groups", identity->name);
}

static bool choose_group(struct identity *identity, const char *group, struct error *error)
{
    uint64_t number;
    if (text_to_number(text_of(group), ID_MAX, &number)) {
        identity->gid = (gid_t)number;
        return true;
    }
    const struct group *entry = getgrnam(group);
    if (!entry)
        return error_set(error, "there is no group '%s'; give a name or a number", group);
    identity->gid = entry->gr_gid;
    return true;
}

static bool choose_user(struct identity *identity, const char *user, struct error *error)
{
    uint64_t number;
    bool numeric = text_to_number(text_of(user), ID_MAX, &number);
    const struct passwd *entry = numeric ? getpwuid((uid_t)number) : getpwnam(user);
    if (!entry && !numeric)
        return error_set(error, "there is no user '%s'; give a name or a number", user);
    identity->uid = entry ? entry->pw_uid : (uid_t)number;
    identity->gid = entry ? entry->pw_gid : (gid_t)number;
    if (!entry || identity->uid == geteuid())
        return true;
    free(identity->home);
    identity->home = strdup(entry->pw_dir);
    identity->name = strdup(entry->pw_name);
    return (identity->home && identity->name) || error_memory(error);
}

static bool choose_named(struct identity *identity, const char *user, const char *group,
                         struct error *error)
{
    if (!choose_user(identity, user, error) || (group && !choose_group(identity, group, error)))
        return false;
    if (!group && identity->uid == geteuid())
        identity->gid = getegid();
    identity->changes = identity->uid != geteuid() || identity->gid != getegid();
    if (identity->changes && !identity->maps_all)
        return error_set(error, "only root can run a command as another user; leave the flag out");
    return !identity->name || choose_groups(identity, error);
}

bool identity_choose(struct identity *identity, const char *user, struct error *error)
{
    *identity = (struct identity){.uid = geteuid(), .gid = getegid(), .maps_all = geteuid() == 0};
    const char *home = getenv("HOME");
    if (home && !(identity->home = strdup(home)))
        return error_memory(error);
    if (user) {
        char name[LOGIN_NAME_MAX];
        (void)snprintf(name, sizeof name, "%.*s", (int)strcspn(user, ":"), user);
        const char *colon = strchr(user, ':');
        return choose_named(identity, name, colon ? colon + 1 : NULL, error) ||
               error_prefix(error, "--user %s", user);
    }
    const char *sudo_uid = identity->maps_all ? getenv("SUDO_UID") : NULL;
    return !sudo_uid || choose_named(identity, sudo_uid, getenv("SUDO_GID"), error) ||
           error_prefix(error, "SUDO_UID and SUDO_GID");
}

void identity_free(struct identity *identity)
{
    free(identity->name);
    free(identity->home);
    free(identity->groups);
}

static bool process_write(pid_t pid, const char *file, struct text content, struct error *error)
{
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/%d/%s", pid, file);
    CLEANUP(fd_close) int fd = open(path, O_WRONLY | O_CLOEXEC);
    return (fd >= 0 && file_write_fd(fd, content)) ||
           error_system(error, "cannot write the sandbox's %s", file);
}

/* Maps to itself every id that exists here, which in a container is not all of them. */
static bool map_all(pid_t pid, const char *file, struct error *error)
{
    CLEANUP(buffer_free) struct buffer own = BUFFER(ID_MAP_MAX);
    CLEANUP(buffer_free) struct buffer map = BUFFER(ID_MAP_MAX);
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/self/%s", file);
    if (!file_read(path, &own, error))
        return false;
    for (struct text rest = buffer_text(&own); rest.length;) {
        struct text line = text_trim(text_split(&rest, '\n'));
        struct text first = text_split(&line, ' ');
        line = text_trim(line);
        (void)text_split(&line, ' ');
        buffer_format(&map, "%.*s %.*s %.*s\n", TEXT_ARGUMENTS(first), TEXT_ARGUMENTS(first),
                      TEXT_ARGUMENTS(text_trim(line)));
    }
    return map.failed ? error_memory(error) : process_write(pid, file, buffer_text(&map), error);
}

static bool map_one(pid_t pid, const char *file, unsigned id, struct error *error)
{
    char line[32];
    (void)snprintf(line, sizeof line, "%u %u 1\n", id, id);
    return process_write(pid, file, text_of(line), error);
}

bool identity_map(const struct identity *identity, pid_t pid, struct error *error)
{
    if (identity->maps_all)
        return map_all(pid, "uid_map", error) && map_all(pid, "gid_map", error);
    return process_write(pid, "setgroups", TEXT("deny"), error) &&
           map_one(pid, "uid_map", identity->uid, error) &&
           map_one(pid, "gid_map", identity->gid, error);
}

bool identity_assume(const struct identity *identity, struct error *error)
{
    if (identity->changes && setgroups((size_t)identity->group_count, identity->groups) != 0)
        return error_system(error, "cannot take the groups of uid %u", identity->uid);
    return (setresgid(identity->gid, identity->gid, identity->gid) == 0 &&
            setresuid(identity->uid, identity->uid, identity->uid) == 0) ||
           error_system(error, "cannot change to uid %u, gid %u", identity->uid, identity->gid);
}
