#include "netns-setup/workload/user.h"

#include "base/file.h"

#include <fcntl.h>
#include <grp.h>
#include <libgen.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <unistd.h>

#define ID_MAX (UINT32_MAX - 1)
#define ID_MAP_MAX (16 * 1024)

static bool choose_groups(struct workload_user *user, struct error *error)
{
    user->group_count = NGROUPS_MAX;
    user->groups = malloc(NGROUPS_MAX * sizeof *user->groups);
    if (!user->groups)
        return error_memory(error);
    return getgrouplist(user->name, user->gid, user->groups, &user->group_count) >= 0 ||
           error_set(error, "%s is in too many groups", user->name);
}

static bool choose_group(struct workload_user *user, const char *group, struct error *error)
{
    uint64_t number;
    if (text_to_number(text_of(group), ID_MAX, &number)) {
        user->gid = (gid_t)number;
        return true;
    }
    const struct group *entry = getgrnam(group);
    if (!entry)
        return error_set(error, "there is no group '%s'; give a name or a number", group);
    user->gid = entry->gr_gid;
    return true;
}

static bool take_names(struct workload_user *user, const struct passwd *entry, struct error *error)
{
    const char *home = getenv("HOME");
    if (entry && (user->other_user || !home))
        home = entry->pw_dir;
    return ((!home || (user->home = strdup(home))) &&
            (!entry || (user->name = strdup(entry->pw_name)))) ||
           error_memory(error);
}

static bool choose_user(struct workload_user *user, const char *wanted, struct error *error)
{
    uint64_t number;
    bool numeric = text_to_number(text_of(wanted), ID_MAX, &number);
    const struct passwd *entry = numeric ? getpwuid((uid_t)number) : getpwnam(wanted);
    if (!entry && !numeric)
        return error_set(error, "there is no user '%s'; give a name or a number", wanted);
    user->uid = entry ? entry->pw_uid : (uid_t)number;
    user->gid = entry ? entry->pw_gid : (gid_t)number;
    user->other_user = entry && user->uid != geteuid();
    return take_names(user, entry, error);
}

static bool choose_named(struct workload_user *user, const char *wanted, const char *group,
                         struct error *error)
{
    if (!choose_user(user, wanted, error) || (group && !choose_group(user, group, error)))
        return false;
    if (!group && user->uid == geteuid())
        user->gid = getegid();
    user->changes = user->uid != geteuid() || user->gid != getegid();
    if (user->changes && !user->maps_all)
        return error_set(error, "only root can run a command as another user; leave the flag out");
    return !user->other_user || choose_groups(user, error);
}

bool user_choose(struct workload_user *user, const char *wanted, struct error *error)
{
    *user = (struct workload_user){.uid = geteuid(), .gid = getegid(), .maps_all = geteuid() == 0};
    if (wanted) {
        char name[LOGIN_NAME_MAX];
        (void)snprintf(name, sizeof name, "%.*s", (int)strcspn(wanted, ":"), wanted);
        const char *colon = strchr(wanted, ':');
        return choose_named(user, name, colon ? colon + 1 : NULL, error) ||
               error_prefix(error, "--user %s", wanted);
    }
    const char *sudo_uid = user->maps_all ? getenv("SUDO_UID") : NULL;
    if (!sudo_uid)
        return take_names(user, getpwuid(user->uid), error);
    return choose_named(user, sudo_uid, getenv("SUDO_GID"), error) ||
           error_prefix(error, "SUDO_UID and SUDO_GID");
}

void user_free(struct workload_user *user)
{
    free(user->name);
    free(user->home);
    free(user->groups);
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

bool user_map(const struct workload_user *user, pid_t pid, struct error *error)
{
    if (user->maps_all)
        return map_all(pid, "uid_map", error) && map_all(pid, "gid_map", error);
    return process_write(pid, "setgroups", TEXT("deny"), error) &&
           map_one(pid, "uid_map", user->uid, error) && map_one(pid, "gid_map", user->gid, error);
}

bool user_assume(const struct workload_user *user, struct error *error)
{
    if (user->changes && setgroups((size_t)user->group_count, user->groups) != 0)
        return error_system(error, "cannot take the groups of uid %u", user->uid);
    return (setresgid(user->gid, user->gid, user->gid) == 0 &&
            setresuid(user->uid, user->uid, user->uid) == 0) ||
           error_system(error, "cannot change to uid %u, gid %u", user->uid, user->gid);
}

void user_make_dir(const struct workload_user *user, const char *path)
{
    struct stat owner = {.st_uid = user->uid, .st_gid = user->gid};
    char copy[PATH_MAX];
    (void)snprintf(copy, sizeof copy, "%s", path);
    /* Under `sudo -E`, root must not leave folders of its own in the caller's home. */
    for (char *above = copy; user->uid == 0 && stat(above, &owner) != 0 && above[1];)
        above = dirname(above);
    struct error ignored;
    setfsgid(owner.st_gid);
    setfsuid(owner.st_uid);
    bool made UNUSED = dir_make(path, 0700, &ignored);
    setfsuid(geteuid());
    setfsgid(getegid());
}

/* The id is the third field in both passwd(5) and group(5). */
static bool database_has(const struct buffer *content, unsigned id)
{
    for (struct text rest = buffer_text(content); rest.length;) {
        struct text line = text_split(&rest, '\n');
        bool comment = text_starts(text_split(&line, ':'), TEXT("#"));
        (void)text_split(&line, ':');
        uint64_t found;
        if (!comment && text_to_number(text_split(&line, ':'), ID_MAX, &found) && found == id)
            return true;
    }
    return false;
}

static bool is_field(const char *text)
{
    return text && !strpbrk(text, ":\n");
}

/* The password is never copied: some services give its hash. */
static void add_user(struct buffer *out, const struct passwd *entry)
{
    if (entry && is_field(entry->pw_name) && is_field(entry->pw_dir) && is_field(entry->pw_shell))
        buffer_format(out, "%s:x:%u:%u:%s:%s:%s\n", entry->pw_name, entry->pw_uid, entry->pw_gid,
                      is_field(entry->pw_gecos) ? entry->pw_gecos : "", entry->pw_dir,
                      entry->pw_shell);
}

static void add_group(struct buffer *out, const struct group *group, const char *member)
{
    if (group && is_field(group->gr_name))
        buffer_format(out, "%s:x:%u:%s\n", group->gr_name, group->gr_gid,
                      is_field(member) ? member : "");
}

static bool database_extend(struct buffer *content, struct buffer *entries)
{
    if (!buffer_length(entries))
        buffer_truncate(content, 0);
    else if (buffer_length(content) && !text_ends(buffer_text(content), TEXT("\n")))
        buffer_add_byte(content, '\n');
    buffer_add(content, buffer_text(entries));
    return !content->failed && !entries->failed;
}

bool user_passwd_file(const struct workload_user *user, struct buffer *content)
{
    CLEANUP(buffer_free) struct buffer entries = BUFFER(USER_DATABASE_MAX);
    struct error unreadable;
    if (file_read("/etc/passwd", content, &unreadable) && !database_has(content, user->uid))
        add_user(&entries, getpwuid(user->uid));
    return database_extend(content, &entries);
}

/* Without root, supplementary groups are not mapped, so they have no id inside to be named. */
bool user_group_file(const struct workload_user *user, struct buffer *content)
{
    CLEANUP(buffer_free) struct buffer entries = BUFFER(USER_DATABASE_MAX);
    struct error unreadable;
    bool readable = file_read("/etc/group", content, &unreadable);
    for (int i = -1; readable && i < user->group_count; i++) {
        gid_t gid = i < 0 ? user->gid : user->groups[i];
        if ((i < 0 || gid != user->gid) && !database_has(content, gid))
            add_group(&entries, getgrgid(gid), user->name);
    }
    return database_extend(content, &entries);
}
