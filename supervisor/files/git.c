#include "supervisor/files/git.h"

#include "base/file.h"
#include "netns-setup/caps.h"
#include "netns-setup/confine_seccomp.h"
#include "netns-setup/workload/mounts.h"
#include "supervisor/files/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* Not the caller's PATH, which may have a folder that the command could write. */
#define GIT_PATH "/usr/bin:/bin:/usr/local/bin:/run/current-system/sw/bin"
#define GIT_SECONDS_MAX 600
#define GIT_MEMORY_MAX (UINT64_C(8) << 30)
#define GIT_WORDS_MAX 16
#define REFS_SIZE_MAX (256 * 1024 * 1024)
#define REF_NAME_MAX 1024
#define EXIT_NO_GIT 127

/* With no id mapped, git has no capability in the new namespaces. */
static bool confine(struct error *error)
{
    static const struct call_rule refused[] = {
        {CALL(socket)}, {CALL(io_uring_setup)}, {CALL(ioctl)}};
    const struct call_group group = {SCMP_ACT_ERRNO(EPERM), refused, ARRAY_LENGTH(refused)};
    const struct call_filter filter = {SCMP_ACT_ALLOW, true, &group, 1};
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0 ||
        !mount_change(AT_FDCWD, "/", MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV, 0, true) ||
        !mount_change(AT_FDCWD, "/dev", 0, MOUNT_ATTR_NODEV, false))
        return error_system(error, "cannot confine git");
    return privilege_bound(0, error) && call_filter_load(&filter, error);
}

static void add_environment(struct path_list *variables, const struct manifest *manifest,
                            const struct git_call *call)
{
    const struct workload_user *user = manifest->user;
    const char *config = user->other_user ? NULL : getenv("XDG_CONFIG_HOME");
    path_list_add(variables, "PATH=" GIT_PATH);
    path_list_add(variables, "GIT_DIR=%s", call->git_dir);
    path_list_add(variables, "GIT_WORK_TREE=.");
    path_list_add(variables, "GIT_ALLOW_PROTOCOL=");
    path_list_add(variables, "GIT_NO_REPLACE_OBJECTS=1");
    path_list_add(variables, "GIT_NO_LAZY_FETCH=1");
    if (call->index)
        path_list_add(variables, "GIT_INDEX_FILE=%s", call->index);
    if (!call->user_settings)
        path_list_add(variables, "GIT_CONFIG_NOSYSTEM=1");
    if (call->user_settings && user->home)
        path_list_add(variables, "HOME=%s", user->home);
    if (call->user_settings && config)
        path_list_add(variables, "XDG_CONFIG_HOME=%s", config);
}

/* Returns only on failure. Only `confine` allocates, since another thread may have held a lock. */
static bool execute(const struct manifest *manifest, const struct git_call *call,
                    const char *const *words, struct error *error)
{
    const char *argv[GIT_WORDS_MAX] = {
        "git",           "-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", "-c",
        "core.fsync=all"};
    for (size_t count = 7; *words; words++, count++) {
        INVARIANT(count + 1 < GIT_WORDS_MAX);
        argv[count] = *words;
    }
    if (!user_assume(manifest->user, error) || !descriptors_keep_only(NULL, 0, error))
        return false;
    struct path empty = path_in(manifest->dir.text, manifest->dir.text[0] ? "empty" : "");
    (void)mkdir(empty.text, 0700);
    if (chdir(empty.text) != 0)
        return error_system(error, "cannot enter %s", empty.text);
    if (call->untrusted && !confine(error))
        return false;
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    alarm(GIT_SECONDS_MAX);
    (void)setrlimit(RLIMIT_DATA, &(struct rlimit){GIT_MEMORY_MAX, GIT_MEMORY_MAX});
    if (call->output)
        (void)setrlimit(RLIMIT_FSIZE, &(struct rlimit){GIT_OUTPUT_MAX, GIT_OUTPUT_MAX});
    execvp(argv[0], (char *const *)argv);
    return error_system(error, "cannot run git from " GIT_PATH);
}

/* Returns the wait status, or -1. */
static int run_child(const struct manifest *manifest, const struct git_call *call,
                     const char *const *words, const int streams[3])
{
    CLEANUP(path_list_free) struct path_list variables = {0};
    add_environment(&variables, manifest, call);
    char **environment = path_list_terminate(&variables);
    if (!environment)
        return -1;
    /* If the caller ignores SIGCHLD, there would be no status to wait for. */
    struct sigaction before;
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &before);
    pid_t child = fork();
    if (child == 0) {
        struct error error = {0};
        environ = environment;
        if (dup2(streams[0], 0) == 0 && dup2(streams[1], 1) == 1 && dup2(streams[2], 2) == 2)
            (void)execute(manifest, call, words, &error);
        bool written UNUSED = file_write_fd(STDERR_FILENO, text_of(error.message));
        _exit(error.number == ENOENT ? EXIT_NO_GIT : EXIT_FAILURE);
    }
    int status = -1;
    while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    sigaction(SIGCHLD, &before, NULL);
    return status;
}

bool git_run(const struct manifest *manifest, const struct git_call *call, const char *const *words,
             struct error *error)
{
    CLEANUP(fd_close) int input = memfd_create("input", MFD_CLOEXEC);
    CLEANUP(fd_close) int output = memfd_create("output", MFD_CLOEXEC);
    CLEANUP(fd_close) int messages = memfd_create("messages", MFD_CLOEXEC);
    if (input < 0 || output < 0 || messages < 0 || !file_write_fd(input, call->input))
        return error_system(error, "cannot make a memory file");
    const int streams[] = {call->input_fd > 0 ? call->input_fd : input,
                           call->output_fd > 0 ? call->output_fd : output, messages};
    (void)lseek(streams[0], 0, SEEK_SET);
    int status = run_child(manifest, call, words, streams);
    if (status == 0)
        return !call->output || blob_read(output, call->output, error);
    if (status < 0)
        return error_system(error, "cannot run git");
    char said[400];
    ssize_t length = pread(messages, said, sizeof said, 0);
    struct text rest = {said, length > 0 ? (size_t)length : 0};
    struct text line = text_split(&rest, '\n');
    error_set(error, "git %s failed: %.*s", words[0], TEXT_ARGUMENTS(line));
    error->number = WIFEXITED(status) && WEXITSTATUS(status) == EXIT_NO_GIT ? ENOENT : 0;
    return false;
}

static int compare_names(const void *a, const void *b)
{
    struct text one = ((const struct git_entry *)a)->name;
    struct text other = ((const struct git_entry *)b)->name;
    int order = memcmp(one.data, other.data, size_min(one.length, other.length));
    return order ? order : (one.length > other.length) - (one.length < other.length);
}

static int compare_entries(const void *a, const void *b)
{
    const char *one = ((const struct git_entry *)a)->name.data;
    const char *other = ((const struct git_entry *)b)->name.data;
    int order = compare_names(a, b);
    return order ? order : (one > other) - (one < other);
}

/* Of entries with one name, keeps the first in the text. */
static void table_sort(struct git_table *table)
{
    qsort(table->entries, table->count, sizeof *table->entries, compare_entries);
    size_t kept = 0;
    for (size_t i = 0; i < table->count; i++)
        if (kept == 0 || compare_names(&table->entries[kept - 1], &table->entries[i]) != 0)
            table->entries[kept++] = table->entries[i];
    table->count = kept;
}

/* Makes room for every entry that the text can hold, each of which has an object id or more. */
static bool table_reserve(struct git_table *table, struct error *error)
{
    size_t most = buffer_length(&table->text) / strlen("ref:refs/ HEAD") + 1;
    table->entries = table->text.failed ? NULL : calloc(most, sizeof *table->entries);
    if (!table->entries)
        error_memory(error);
    return table->entries != NULL;
}

struct text git_table_get(const struct git_table *table, struct text name)
{
    const struct git_entry key = {.name = name};
    const struct git_entry *found =
        table->count && name.length
            ? bsearch(&key, table->entries, table->count, sizeof key, compare_names)
            : NULL;
    return found ? found->value : TEXT("");
}

void git_table_free(struct git_table *table)
{
    buffer_free(&table->text);
    free(table->entries);
}

bool git_is_object_id(struct text text)
{
    bool zero = true;
    for (size_t i = 0; i < text.length; i++) {
        if (ascii_hex_value(text.data[i]) < 0)
            return false;
        zero &= text.data[i] == '0';
    }
    return !zero && (text.length == 40 || text.length == 64);
}

struct text git_symbolic_target(struct text value)
{
    return text_starts(value, TEXT("ref:")) ? text_skip(value, strlen("ref:")) : TEXT("");
}

/* Enough to make a name one harmless word. git checks the rest of git-check-ref-format(1). */
static bool is_ref_name(struct text name)
{
    for (size_t i = 0; i < name.length; i++)
        if ((unsigned char)name.data[i] <= ' ' || strchr("\x7f~^:?*[\\", name.data[i]))
            return false;
    return text_starts(name, TEXT("refs/")) && name.length <= REF_NAME_MAX &&
           text_find_text(name, TEXT("..")) == name.length && !text_ends(name, TEXT(".lock"));
}

static bool is_ref(struct text name, struct text value)
{
    return (text_equal(name, TEXT("HEAD")) || is_ref_name(name)) &&
           (git_is_object_id(value) || is_ref_name(git_symbolic_target(value)));
}

/* Lines are "VALUE NAME", as in packed-refs. */
static bool refs_parse(struct git_table *refs, struct error *error)
{
    if (!table_reserve(refs, error))
        return false;
    for (struct text rest = buffer_text(&refs->text); rest.length;) {
        struct text name = text_split(&rest, '\n');
        struct text value = text_split(&name, ' ');
        if (is_ref(name, value))
            refs->entries[refs->count++] = (struct git_entry){name, value};
    }
    table_sort(refs);
    return true;
}

static void add_loose(struct buffer *text, const char *path, const char *name)
{
    struct path line = tree_read_line(path);
    bool symbolic = text_starts(text_of(line.text), TEXT("ref: "));
    if (symbolic)
        memmove(line.text + strlen("ref:"), line.text + strlen("ref: "), strlen(line.text) - 4);
    if (is_ref(text_of(name), text_of(line.text)))
        buffer_format(text, "%s %s\n", line.text, name);
}

static bool visit_loose(const char *path, const char *below, bool is_dir, void *text)
{
    if (!is_dir)
        add_loose(text, path, below - strlen("refs"));
    return true;
}

/* Loose refs come first: they override packed ones, and git packs a ref before it removes it. */
bool git_refs_read(struct git_table *refs, const char *common_dir, const char *git_dir,
                   struct error *error)
{
    refs->text = BUFFER(REFS_SIZE_MAX);
    add_loose(&refs->text, path_in(git_dir, "HEAD").text, "HEAD");
    if (!tree_walk(path_in(common_dir, "refs").text, visit_loose, &refs->text) ||
        (!tree_read(path_in(common_dir, "packed-refs").text, &refs->text) && errno != ENOENT))
        return error_system(error, "cannot read the refs in %s", common_dir);
    return refs_parse(refs, error);
}

bool git_refs_load(struct git_table *refs, const char *path, struct error *error)
{
    refs->text = BUFFER(REFS_SIZE_MAX);
    return file_read(path, &refs->text, error) && refs_parse(refs, error);
}

/* A record is "MODE ID STAGE\tPATH" and a NUL. The stages of one path are adjacent. */
bool git_index_read(struct git_table *index, const struct manifest *manifest, struct git_call call,
                    struct error *error)
{
    index->text = BUFFER(GIT_OUTPUT_MAX);
    call.output = &index->text;
    if (!git_run(manifest, &call, GIT_WORDS("ls-files", "--stage", "-z"), error) ||
        !table_reserve(index, error))
        return false;
    for (struct text rest = buffer_text(&index->text); text_has(rest, '\0');) {
        struct text path = text_split(&rest, '\0');
        struct text record = {path.data, path.length + 1};
        struct text fields = text_split(&path, '\t');
        if (text_split(&fields, ' ').length != strlen("100644") ||
            !git_is_object_id(text_split(&fields, ' ')) || fields.length != 1 || !path.length)
            return error_set(error, "the index has a malformed entry");
        struct git_entry *next = &index->entries[index->count];
        if (index->count && text_equal(next[-1].name, path))
            next[-1].value.length += record.length;
        else
            index->entries[index->count++] = (struct git_entry){path, record};
    }
    table_sort(index);
    return true;
}
