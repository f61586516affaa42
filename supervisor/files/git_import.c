/*
 * Every byte of the private git folder is an attacker's, so git never runs there.
 *
 * - Refs and the stash's log are read as text, and only well-formed names and ids are used.
 * - Object files and the index are linked into a new folder with the user's settings. A git that
 *   can neither write nor open a socket turns them into a pack and a list of entries.
 * - The user's repository takes the pack with all of fsck's checks, as from an untrusted remote,
 *   and the entries through update-index, which checks paths. No flag or cached file time is taken.
 *
 * Each ref and index entry has three values: at the start, the run's, and the user's now. The
 * run's value is applied if the user's has not changed. Otherwise a ref is kept in refs/postern/.
 */
#include "supervisor/files/git_import.h"

#include "base/file.h"
#include "supervisor/files/git.h"
#include "supervisor/files/git_private.h"
#include "supervisor/files/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* If git refuses the changed refs together, this many are tried one by one. */
#define SINGLE_REFS_MAX 1000
#define SHALLOW_SIZE_MAX (256 * 1024)
#define REFLOG_SIZE_MAX (16 * 1024 * 1024)
#define STASH_LOG_MAX (1024 * 1024)
#define STASH_MESSAGE_MAX 1024
#define EMPTY_PACK_MAX 44
#define HEAD TEXT("HEAD")

struct import {
    struct manifest *manifest;
    const char *git_dir, *common_dir, *work_tree, *identity;
    struct path dir, private_dir, export_dir;
    struct git_table start, run, user; /* refs */
    struct path_list checked_out;      /* the HEADs of the user's other work trees */
    bool exported;
    bool head_kept; /* the run's HEAD or its branch was not applied */
    struct error *error;
};

static bool user_git(const struct import *import, struct text input, const char *const *words)
{
    const struct git_call call = {.git_dir = import->git_dir, .input = input};
    return git_run(import->manifest, &call, words, import->error);
}

/* Leaves out alternates, and the caches that could make git misread an object. */
static bool export_object(const char *path, const char *below, bool is_dir, void *objects)
{
    struct path target = path_in(objects, below + (*below != '\0'));
    if (is_dir)
        return (fnmatch("/[0-9a-f][0-9a-f]", below, 0) != 0 && strcmp(below, "/pack") != 0) ||
               mkdir(target.text, 0700) == 0;
    bool wanted = fnmatch("/[0-9a-f][0-9a-f]/*", below, FNM_PATHNAME) == 0 ||
                  fnmatch("/pack/*.pack", below, FNM_PATHNAME) == 0 ||
                  fnmatch("/pack/*.idx", below, FNM_PATHNAME) == 0;
    return !wanted || tree_link(path, target.text);
}

static bool export_files(struct import *import)
{
    if (import->exported)
        return true;
    const char *to = import->export_dir.text;
    struct path objects = path_in(to, "objects");
    CLEANUP(path_list_free) struct path_list files = {0};
    path_list_add_matches(&files, import->private_dir.text, "sharedindex.*");
    path_list_add(&files, "%s/index", import->private_dir.text);
    path_list_add(&files, "%s/config", import->common_dir);
    path_list_add(&files, "%s/shallow", import->common_dir);
    tree_remove(to);
    if (!dir_make(path_in(objects.text, "info").text, 0700, import->error) ||
        !dir_make(path_in(to, "refs").text, 0700, import->error))
        return false;
    for (size_t i = 0; i < files.count; i++) {
        bool present UNUSED =
            tree_link(files.items[i], path_in(to, strrchr(files.items[i], '/') + 1).text);
    }
    import->exported =
        tree_append(path_in(to, "HEAD").text, TEXT("ref: refs/heads/none\n")) &&
        tree_append(path_in(objects.text, "info/alternates").text,
                    text_of(path_in(import->common_dir, "objects\n").text)) &&
        tree_walk(path_in(import->private_dir.text, "objects").text, export_object, objects.text);
    return import->exported || error_system(import->error, "cannot read the run's objects");
}

static bool is_partial_clone(const struct import *import)
{
    CLEANUP(path_list_free) struct path_list marks = {0};
    path_list_add_matches(&marks, import->common_dir, "objects/pack/*.promisor");
    return marks.count > 0;
}

/* `wanted` has an object id on each line. */
static bool import_objects(struct import *import, struct text wanted)
{
    if (!wanted.length)
        return true;
    CLEANUP(buffer_free) struct buffer input = BUFFER(GIT_OUTPUT_MAX);
    buffer_add(&input, wanted);
    if (!text_ends(wanted, TEXT("\n")))
        buffer_add_byte(&input, '\n');
    for (size_t i = 0; i < import->user.count; i++)
        if (git_is_object_id(import->user.entries[i].value))
            buffer_format(&input, "^%.*s\n", TEXT_ARGUMENTS(import->user.entries[i].value));
    if (input.failed)
        return error_memory(import->error);
    CLEANUP(fd_close)
    int pack = open_no_links(path_in(import->dir.text, "pack").text, O_RDWR | O_CREAT | O_TRUNC);
    if (pack < 0)
        return error_system(import->error, "cannot write in %s", import->dir.text);
    const struct git_call send = {.git_dir = import->export_dir.text,
                                  .untrusted = true,
                                  .input = buffer_text(&input),
                                  .output_fd = pack};
    const struct git_call receive = {.git_dir = import->git_dir, .input_fd = pack};
    /* What a partial clone fetched refers to objects that only its remote has. */
    bool partial = is_partial_clone(import);
    return export_files(import) &&
           git_run(import->manifest, &send,
                   GIT_WORDS("pack-objects", "--revs", "--local", "--stdout", "--quiet",
                             partial ? "--missing=allow-any" : "--missing=error"),
                   import->error) &&
           (lseek(pack, 0, SEEK_END) <= EMPTY_PACK_MAX ||
            git_run(import->manifest, &receive,
                    partial ? GIT_WORDS("index-pack", "--stdin", "--fsck-objects", "--promisor")
                            : GIT_WORDS("index-pack", "--stdin", "--strict"),
                    import->error));
}

/* Appends to `chosen` those ids in `ids`, one a line, for which git's answer is `kind`. */
static bool choose_objects(const struct import *import, struct git_call call, struct text ids,
                           const char *kind, struct buffer *chosen)
{
    CLEANUP(buffer_free) struct buffer answers = BUFFER(GIT_OUTPUT_MAX);
    call.input = ids;
    call.output = &answers;
    if (!git_run(import->manifest, &call,
                 GIT_WORDS("cat-file", "--batch-check=%(objectname) %(objecttype)"), import->error))
        return false;
    for (struct text rest = buffer_text(&answers); rest.length;) {
        struct text answer = text_split(&rest, '\n');
        struct text id = text_split(&answer, ' ');
        if (git_is_object_id(id) && text_equal(answer, text_of(kind)))
            buffer_format(chosen, "%.*s\n", TEXT_ARGUMENTS(id));
    }
    return !chosen->failed || error_memory(import->error);
}

/* Appends to the user's list the commits in the run's that the user lacks. */
static bool add_shallow(struct import *import, struct text listed, struct buffer *list)
{
    CLEANUP(buffer_free) struct buffer ids = BUFFER(SHALLOW_SIZE_MAX + 1);
    CLEANUP(buffer_free) struct buffer commits = BUFFER(SHALLOW_SIZE_MAX + 1);
    size_t id_length = text_find(buffer_text(list), '\n');
    while (listed.length) {
        struct text id = text_split(&listed, '\n');
        if (git_is_object_id(id) && id.length == id_length)
            buffer_format(&ids, "%.*s\n", TEXT_ARGUMENTS(id));
    }
    const struct git_call of_run = {.git_dir = import->export_dir.text, .untrusted = true};
    const struct git_call of_user = {.git_dir = import->git_dir};
    bool done = export_files(import) &&
                choose_objects(import, of_run, buffer_text(&ids), "commit", &commits) &&
                choose_objects(import, of_user, buffer_text(&commits), "missing", list);
    import->exported = false; /* the export has the old list */
    return done;
}

/*
 * `git fetch --depth` brings commits without their parents. Only a repository that is shallow
 * already takes such marks, and only for commits that it lacks, so that none of its history is cut.
 */
static bool import_shallow(struct import *import)
{
    CLEANUP(buffer_free) struct buffer run = BUFFER(SHALLOW_SIZE_MAX);
    CLEANUP(buffer_free) struct buffer user = BUFFER(2 * SHALLOW_SIZE_MAX);
    struct path path = path_in(import->common_dir, "shallow");
    struct path lock = path_in(import->common_dir, "shallow.lock");
    if (!tree_read(path.text, &user) ||
        !tree_read(path_in(import->private_dir.text, "shallow").text, &run) ||
        text_equal(buffer_text(&run), buffer_text(&user)))
        return true;
    CLEANUP(fd_close) int fd = open_no_links(lock.text, O_WRONLY | O_CREAT | O_EXCL);
    if (fd < 0)
        return error_system(import->error, "cannot make %s", lock.text);
    buffer_free(&user);
    bool done =
        (tree_read(path.text, &user) || error_system(import->error, "cannot read %s", path.text)) &&
        add_shallow(import, buffer_text(&run), &user) &&
        ((file_write_fd(fd, buffer_text(&user)) && fsync(fd) == 0 &&
          rename(lock.text, path.text) == 0) ||
         error_system(import->error, "cannot write %s", path.text));
    if (!done)
        (void)unlink(lock.text);
    return done;
}

/* `commands` are lines for `git update-ref --stdin`, which applies all or none. */
static bool update_refs(const struct import *import, const struct buffer *commands)
{
    if (commands->failed)
        return error_memory(import->error);
    return !buffer_length(commands) ||
           user_git(import, buffer_text(commands),
                    GIT_WORDS("update-ref", "--no-deref", "--create-reflog", "-m", "postern run",
                              "--stdin"));
}

static bool is_checked_out(const struct import *import, struct text name)
{
    for (size_t i = 0; i < import->checked_out.count; i++)
        if (text_equal(text_skip(text_of(import->checked_out.items[i]), strlen("ref: ")), name))
            return true;
    return false;
}

static void find_checked_out(struct import *import)
{
    CLEANUP(path_list_free) struct path_list heads = {0};
    path_list_add_matches(&heads, import->common_dir, "worktrees/*/HEAD");
    if (text_ends(text_of(import->common_dir), TEXT("/.git")))
        path_list_add(&heads, "%s/HEAD", import->common_dir);
    for (size_t i = 0; i < heads.count; i++)
        if (strcmp(heads.items[i], path_in(import->git_dir, "HEAD").text) != 0)
            path_list_add(&import->checked_out, "%s", tree_read_line(heads.items[i]).text);
}

/* Why the run's value of a ref cannot replace the user's, or NULL if it can. */
static const char *obstacle(const struct import *import, struct text name)
{
    struct text user = git_table_get(&import->user, name);
    if (!text_equal(user, git_table_get(&import->start, name)))
        return "was changed outside during the run";
    if (text_equal(name, HEAD))
        return NULL;
    if (is_checked_out(import, name))
        return "is checked out in another work tree";
    /* refs/replace/, for one, would change what git shows for other commits. */
    bool ordinary =
        text_starts(name, TEXT("refs/heads/")) || text_starts(name, TEXT("refs/tags/")) ||
        text_starts(name, TEXT("refs/remotes/")) || text_starts(name, TEXT("refs/notes/"));
    return ordinary && !git_symbolic_target(user).length ? NULL : "is not a branch, tag or note";
}

static bool is_changed(const struct import *import, struct text name)
{
    struct text value = git_table_get(&import->run, name);
    return !text_equal(value, git_table_get(&import->start, name)) &&
           !text_equal(value, git_table_get(&import->user, name)) &&
           !text_equal(name, TEXT("refs/stash"));
}

/* Saves `value` as refs/postern/ID/`folder`NAME, and says so. */
static bool keep_ref(struct import *import, const char *folder, struct text name, struct text value,
                     const char *why)
{
    CLEANUP(buffer_free) struct buffer command = BUFFER(2 * PATH_MAX);
    struct text rest = text_equal(name, HEAD) ? name : text_skip(name, strlen("refs/"));
    struct path kept;
    if (!path_format(&kept, import->error, "refs/postern/%s/%s%.*s", import->manifest->id, folder,
                     TEXT_ARGUMENTS(rest)))
        return false;
    buffer_format(&command, "update %s %.*s\n", kept.text, TEXT_ARGUMENTS(value));
    if (!update_refs(import, &command))
        return false;
    warn_user("in %s, %.*s %s; %s is kept as %s", import->git_dir, TEXT_ARGUMENTS(name), why,
              *folder ? "its last value" : "the run's version", kept.text);
    return true;
}

/* The user's value is given too, so git refuses if the ref moves meanwhile. */
static void add_update(const struct import *import, const struct git_entry *ref,
                       struct buffer *wanted, struct buffer *commands)
{
    struct text old = git_table_get(&import->user, ref->name);
    buffer_format(wanted, "%.*s\n", TEXT_ARGUMENTS(ref->value));
    buffer_format(commands, "%s %.*s %.*s%s%.*s\n", old.length ? "update" : "create",
                  TEXT_ARGUMENTS(ref->name), TEXT_ARGUMENTS(ref->value), old.length ? " " : "",
                  TEXT_ARGUMENTS(old));
}

static bool import_ref(struct import *import, const struct git_entry *ref)
{
    CLEANUP(buffer_free) struct buffer wanted = BUFFER(PATH_MAX);
    CLEANUP(buffer_free) struct buffer command = BUFFER(PATH_MAX);
    const char *why = obstacle(import, ref->name);
    add_update(import, ref, &wanted, &command);
    bool arrived = import_objects(import, buffer_text(&wanted));
    if (arrived && !why && update_refs(import, &command))
        return true;
    if (!arrived && text_starts(ref->name, TEXT("refs/remotes/"))) {
        warn_user("in %s, %.*s was not imported, as happens after 'fetch --depth'; fetch it again",
                  import->git_dir, TEXT_ARGUMENTS(ref->name));
        return true;
    }
    import->head_kept |=
        text_equal(ref->name, git_symbolic_target(git_table_get(&import->run, HEAD)));
    return (arrived &&
            keep_ref(import, "", ref->name, ref->value, why ? why : "could not be updated")) ||
           error_prefix(import->error, "%.*s", TEXT_ARGUMENTS(ref->name));
}

static bool needs_import(const struct import *import, const struct git_entry *ref)
{
    return git_is_object_id(ref->value) && !text_equal(ref->name, HEAD) &&
           is_changed(import, ref->name);
}

/* One ref that git refuses does not hold back the others. */
static bool import_refs(struct import *import)
{
    CLEANUP(buffer_free) struct buffer wanted = BUFFER(GIT_OUTPUT_MAX);
    CLEANUP(buffer_free) struct buffer commands = BUFFER(GIT_OUTPUT_MAX);
    const struct git_entry *end = import->run.entries + import->run.count;
    for (const struct git_entry *ref = import->run.entries; ref < end; ref++)
        if (needs_import(import, ref) && !obstacle(import, ref->name))
            add_update(import, ref, &wanted, &commands);
    bool together = import_objects(import, buffer_text(&wanted)) && update_refs(import, &commands);
    struct error first = {0};
    size_t tried = 0;
    for (const struct git_entry *ref = import->run.entries; ref < end; ref++) {
        if (!needs_import(import, ref) || (together && !obstacle(import, ref->name)))
            continue;
        if (++tried > SINGLE_REFS_MAX) {
            import->head_kept = true;
            return error_set(import->error, "more than %d refs need care", SINGLE_REFS_MAX);
        }
        if (!import_ref(import, ref) && !first.message[0])
            first = *import->error;
    }
    *import->error = first;
    return !first.message[0];
}

/* After a power cut, a ref may be missing only because its file was not yet on disk. */
static bool import_deletions(struct import *import)
{
    CLEANUP(buffer_free) struct buffer commands = BUFFER(GIT_OUTPUT_MAX);
    if (import->manifest->interrupted || !git_table_get(&import->run, HEAD).length)
        return true;
    for (size_t i = 0, kept = 0; i < import->start.count; i++) {
        const struct git_entry *ref = &import->start.entries[i];
        if (git_table_get(&import->run, ref->name).length || !is_changed(import, ref->name) ||
            obstacle(import, ref->name))
            continue;
        bool is_own = !text_starts(ref->name, TEXT("refs/remotes/"));
        if (is_own && ++kept > SINGLE_REFS_MAX) {
            warn_user("in %s, only the first %d refs that the run deleted are deleted",
                      import->git_dir, SINGLE_REFS_MAX);
            break;
        }
        if (is_own &&
            !keep_ref(import, "deleted/", ref->name, ref->value, "was deleted by the run"))
            return false;
        buffer_format(&commands, "delete %.*s %.*s\n", TEXT_ARGUMENTS(ref->name),
                      TEXT_ARGUMENTS(ref->value));
    }
    return update_refs(import, &commands);
}

static bool import_head(struct import *import)
{
    struct text value = git_table_get(&import->run, HEAD), branch = git_symbolic_target(value);
    bool moved_outside =
        obstacle(import, HEAD) && !text_equal(value, git_table_get(&import->user, HEAD));
    import->head_kept |= moved_outside || !value.length ||
                         (branch.length && !text_starts(branch, TEXT("refs/heads/")));
    if (!value.length || !is_changed(import, HEAD))
        return true;
    struct path word;
    struct text target = branch.length ? branch : value;
    if (!path_format(&word, import->error, "%.*s", TEXT_ARGUMENTS(target)))
        return false;
    if (branch.length) {
        import->head_kept |= is_checked_out(import, branch);
        return import->head_kept ||
               user_git(import, TEXT(""),
                        GIT_WORDS("symbolic-ref", "-m", "postern run", "HEAD", word.text));
    }
    if (!import_objects(import, value))
        return false;
    if (import->head_kept)
        return keep_ref(import, "", HEAD, value, "was changed outside during the run");
    return user_git(import, TEXT(""),
                    GIT_WORDS("update-ref", "--no-deref", "-m", "postern run", "HEAD", word.text));
}

/* Takes "OLD NEW WHO WHEN\tMESSAGE", and leaves the message. Returns NEW, if it is well formed. */
static struct text reflog_id(struct text *line)
{
    struct text fields = text_split(line, '\t');
    (void)text_split(&fields, ' ');
    struct text id = text_split(&fields, ' ');
    return git_is_object_id(id) ? id : TEXT("");
}

static bool add_stash(struct import *import, struct text id, struct text message)
{
    char word[65], reason[STASH_MESSAGE_MAX];
    (void)snprintf(word, sizeof word, "%.*s", TEXT_ARGUMENTS(id));
    (void)snprintf(reason, sizeof reason, "%.*s", TEXT_ARGUMENTS(message));
    for (char *byte = reason; *byte; byte++)
        if ((unsigned char)*byte < ' ')
            *byte = ' ';
    return import_objects(import, id) &&
           user_git(import, TEXT(""),
                    GIT_WORDS("update-ref", "--create-reflog", "-m", *reason ? reason : "stash",
                              "refs/stash", word));
}

/* Stashes are added, and never dropped. */
static bool import_stashes(struct import *import)
{
    CLEANUP(buffer_free) struct buffer log = BUFFER(STASH_LOG_MAX);
    CLEANUP(buffer_free) struct buffer known = BUFFER(2 * STASH_LOG_MAX);
    if (!tree_read(path_in(import->private_dir.text, "logs/refs/stash").text, &log))
        return errno == ENOENT || error_system(import->error, "cannot read the run's stashes");
    bool had UNUSED = tree_read(path_in(import->dir.text, "stash").text, &known);
    bool has UNUSED = tree_read(path_in(import->common_dir, "logs/refs/stash").text, &known);
    size_t count = 0;
    for (struct text rest = buffer_text(&log); rest.length;) {
        struct text message = text_split(&rest, '\n');
        struct text id = reflog_id(&message);
        if (!id.length || text_find_text(buffer_text(&known), id) < buffer_length(&known))
            continue;
        if (++count > SINGLE_REFS_MAX)
            return error_set(import->error, "it made more than %d stashes", SINGLE_REFS_MAX);
        if (!add_stash(import, id, message))
            return false;
    }
    return true;
}

/* With --autostash, the user's uncommitted edits are in a commit that only these files name. */
static bool import_autostashes(struct import *import)
{
    CLEANUP(buffer_free) struct buffer known = BUFFER(STASH_LOG_MAX);
    bool has UNUSED = tree_read(path_in(import->common_dir, "logs/refs/stash").text, &known);
    for (const char *const *name =
             GIT_WORDS("MERGE_AUTOSTASH", "rebase-merge/autostash", "rebase-apply/autostash");
         *name; name++) {
        struct path line = tree_read_line(path_in(import->private_dir.text, *name).text);
        struct path at_start = tree_read_line(path_in(import->dir.text, *name).text);
        struct text id = text_of(line.text);
        if (!git_is_object_id(id) || text_equal(id, text_of(at_start.text)) ||
            text_find_text(buffer_text(&known), id) < buffer_length(&known))
            continue;
        if (!add_stash(import, id, TEXT("autostash")))
            return false;
        warn_user("in %s, the edits that --autostash put away are in a stash; 'git stash pop' "
                  "brings them back",
                  import->git_dir);
    }
    return true;
}

/* Appends to `entries` those lines of `log` whose ids are, in the same order, in `commits`. */
static void add_reflog_entries(struct text log, struct text commits, struct buffer *entries)
{
    struct text previous = {0};
    while (log.length && commits.length) {
        struct text message = text_split(&log, '\n');
        struct text id = reflog_id(&message), rest = commits;
        if (!text_equal(id, text_split(&rest, '\n')))
            continue;
        commits = rest;
        buffer_format(entries, "%.*s %.*s Postern <> %lld +0000\tpostern run: ",
                      TEXT_ARGUMENTS(previous.length ? previous : id), TEXT_ARGUMENTS(id),
                      (long long)time(NULL));
        buffer_add_printable(entries, text_head(message, STASH_MESSAGE_MAX));
        buffer_add_byte(entries, '\n');
        previous = id;
    }
}

/*
 * A commit that no ref has any more, as after a reset or on a detached HEAD, can still be found
 * with `git reflog`. The run's new work trees have logs of their own.
 */
static bool import_reflog(struct import *import)
{
    CLEANUP(path_list_free) struct path_list files = {0};
    CLEANUP(buffer_free) struct buffer log = BUFFER(REFLOG_SIZE_MAX);
    CLEANUP(buffer_free) struct buffer ids = BUFFER(REFLOG_SIZE_MAX);
    CLEANUP(buffer_free) struct buffer commits = BUFFER(REFLOG_SIZE_MAX);
    CLEANUP(buffer_free) struct buffer unreachable = BUFFER(REFLOG_SIZE_MAX);
    CLEANUP(buffer_free) struct buffer entries = BUFFER(8 * REFLOG_SIZE_MAX);
    path_list_add_matches(&files, import->private_dir.text, "worktrees/*/logs/HEAD");
    path_list_add(&files, "%s/logs/HEAD", import->private_dir.text);
    for (size_t i = 0; i < files.count; i++)
        if (!tree_read(files.items[i], &log) && errno == EFBIG)
            return error_system(import->error, "cannot read the run's reflog");
    for (struct text rest = buffer_text(&log); rest.length;) {
        struct text line = text_split(&rest, '\n');
        struct text id = reflog_id(&line);
        if (id.length)
            buffer_format(&ids, "%.*s\n", TEXT_ARGUMENTS(id));
    }
    if (!buffer_length(&ids))
        return true;
    /* The refs' objects are there by now, and need not be sent again. */
    git_table_free(&import->user);
    import->user = (struct git_table){0};
    const struct git_call of_run = {.git_dir = import->export_dir.text, .untrusted = true};
    if (!git_refs_read(&import->user, import->common_dir, import->git_dir, import->error) ||
        !export_files(import) ||
        !choose_objects(import, of_run, buffer_text(&ids), "commit", &commits) ||
        !import_objects(import, buffer_text(&commits)))
        return false;
    const struct git_call of_user = {
        .git_dir = import->git_dir, .input = buffer_text(&commits), .output = &unreachable};
    if (!git_run(import->manifest, &of_user,
                 GIT_WORDS("rev-list", "-1", "--stdin", "--not", "--all"), import->error))
        return false;
    if (!buffer_length(&unreachable))
        return true;
    add_reflog_entries(buffer_text(&log), buffer_text(&commits), &entries);
    struct path logs = path_in(import->git_dir, "logs");
    (void)mkdir(logs.text, 0777);
    if (entries.failed || !tree_append(path_in(logs.text, "HEAD").text, buffer_text(&entries)))
        return error_system(import->error, "cannot write in %s", logs.text);
    return true;
}

/* Adds the ids in an index entry's records, except those of submodules. */
static void add_blobs(struct buffer *wanted, struct text records)
{
    while (records.length) {
        struct text record = text_split(&records, '\0');
        bool submodule = text_equal(text_split(&record, ' '), TEXT("160000"));
        struct text id = text_split(&record, ' ');
        if (!submodule)
            buffer_format(wanted, "%.*s\n", TEXT_ARGUMENTS(id));
    }
}

/* A record with mode 0 removes all stages of its path. */
static void add_removal(struct buffer *records, struct text entry)
{
    struct text record = text_split(&entry, '\0');
    buffer_add_byte(records, '0');
    buffer_add(records, text_skip(record, strlen("100644")));
    buffer_add_byte(records, 0);
}

/*
 * In a sparse checkout, git would take a path that is not checked out for deleted. The run's own
 * flags are not used, since a flag on a file that exists hides changes to it.
 */
static void add_if_absent(const struct import *import, const struct git_entry *entry,
                          struct buffer *paths)
{
    struct text fields = text_head(entry->value, text_find(entry->value, '\t'));
    struct path path;
    struct stat status;
    struct error too_long;
    if (text_ends(fields, TEXT(" 0")) &&
        path_format(&path, &too_long, "%s/%.*s", import->work_tree, TEXT_ARGUMENTS(entry->name)) &&
        lstat(path.text, &status) != 0 && errno == ENOENT) {
        buffer_add(paths, entry->name);
        buffer_add_byte(paths, 0);
    }
}

/* `git sparse-checkout disable` leaves the file of patterns, so the setting is read too. */
static bool is_sparse_checkout(const struct import *import)
{
    CLEANUP(buffer_free) struct buffer value = BUFFER(64);
    const struct git_call call = {.git_dir = import->git_dir, .output = &value};
    struct error unset;
    return tree_exists(path_in(import->git_dir, "info/sparse-checkout").text) &&
           git_run(import->manifest, &call, GIT_WORDS("config", "--bool", "core.sparseCheckout"),
                   &unset) &&
           text_starts(buffer_text(&value), TEXT("true"));
}

static bool index_is_untouched(const struct import *import)
{
    struct stat start = {0}, run;
    (void)lstat(path_in(import->dir.text, "index").text, &start);
    return lstat(path_in(import->private_dir.text, "index").text, &run) != 0 ||
           (start.st_size == run.st_size && start.st_mtim.tv_sec == run.st_mtim.tv_sec &&
            start.st_mtim.tv_nsec == run.st_mtim.tv_nsec);
}

static bool import_index(struct import *import)
{
    if (index_is_untouched(import))
        return true;
    if (import->head_kept) {
        warn_user("in %s, HEAD and the index stay yours; the files are as the run left them",
                  import->git_dir);
        return true;
    }
    CLEANUP(git_table_free) struct git_table start = {0};
    CLEANUP(git_table_free) struct git_table run = {0};
    CLEANUP(git_table_free) struct git_table user = {0};
    CLEANUP(buffer_free) struct buffer wanted = BUFFER(GIT_OUTPUT_MAX);
    CLEANUP(buffer_free) struct buffer records = BUFFER(GIT_OUTPUT_MAX);
    CLEANUP(buffer_free) struct buffer absent = BUFFER(GIT_OUTPUT_MAX);
    bool is_sparse = is_sparse_checkout(import);
    struct path kept = path_in(import->dir.text, "index");
    const struct git_call of_start = {.git_dir = import->git_dir, .index = kept.text};
    const struct git_call of_run = {.git_dir = import->export_dir.text, .untrusted = true};
    const struct git_call of_user = {.git_dir = import->git_dir};
    if (!export_files(import) || !git_index_read(&run, import->manifest, of_run, import->error) ||
        !git_index_read(&start, import->manifest, of_start, import->error) ||
        !git_index_read(&user, import->manifest, of_user, import->error))
        return false;
    for (const struct git_entry *entry = start.entries; entry < start.entries + start.count;
         entry++)
        if (!text_equal(entry->value, git_table_get(&run, entry->name)) &&
            text_equal(entry->value, git_table_get(&user, entry->name)))
            add_removal(&records, entry->value);
    for (const struct git_entry *entry = run.entries; entry < run.entries + run.count; entry++) {
        struct text before = git_table_get(&start, entry->name);
        if (!text_equal(before, entry->value) &&
            text_equal(before, git_table_get(&user, entry->name))) {
            add_blobs(&wanted, entry->value);
            buffer_add(&records, entry->value);
            if (is_sparse)
                add_if_absent(import, entry, &absent);
        }
    }
    if (wanted.failed || records.failed || absent.failed)
        return error_memory(import->error);
    if (!buffer_length(&records))
        return true;
    return import_objects(import, buffer_text(&wanted)) &&
           user_git(import, buffer_text(&records),
                    GIT_WORDS("update-index", "-z", "--index-info")) &&
           (!buffer_length(&absent) ||
            user_git(import, buffer_text(&absent),
                     GIT_WORDS("update-index", "--skip-worktree", "-z", "--stdin")));
}

/* An operation's files are never imported: a rebase's list of steps can hold commands. */
static void close_operations(const struct import *import)
{
    bool unfinished = false, advanced = false;
    bool moved =
        !text_equal(git_table_get(&import->run, HEAD), git_table_get(&import->start, HEAD));
    for (const char *const *name = git_operation_names; *name; name++) {
        struct path users = path_in(import->git_dir, *name);
        bool in_run = tree_exists(path_in(import->private_dir.text, *name).text);
        bool at_start = tree_exists(path_in(import->dir.text, *name).text);
        unfinished |= in_run && !at_start && strcmp(*name, "REBASE_HEAD") != 0 &&
                      strcmp(*name, "MERGE_MSG") != 0;
        advanced |= in_run && at_start && moved;
        if (at_start && !in_run && !import->head_kept && !import->manifest->interrupted)
            tree_remove(users.text);
    }
    if (advanced)
        warn_user("the run took the rebase in %s further, but did not finish it. git has only the "
                  "steps from before the run, so do not continue; use 'git rebase --abort', or "
                  "'git rebase --quit' to keep what is done",
                  import->git_dir);
    else if (unfinished)
        warn_user("the run left a merge or rebase unfinished in %s; its commits and index are "
                  "there, but git cannot continue it",
                  import->git_dir);
}

static bool is_dir_only(UNUSED const char *path, UNUSED const char *below, bool is_dir,
                        UNUSED void *context)
{
    return is_dir;
}

/*
 * Submodules, linked work trees and LFS objects are set aside, because they may hold the only copy
 * of some work.
 */
static bool keep_leftovers(struct import *import)
{
    for (const char *const *name = GIT_WORDS("modules", "worktrees", "lfs"); *name; name++) {
        struct path path = path_in(import->private_dir.text, *name);
        if (!tree_walk(path.text, is_dir_only, NULL) &&
            !manifest_set_aside(import->manifest, path.text, path_in(import->git_dir, *name).text,
                                import->error))
            return false;
    }
    return true;
}

static bool import_all(struct import *import)
{
    const char *private_dir = import->private_dir.text;
    if (strcmp(tree_identity(import->git_dir).text, import->identity) != 0)
        return error_set(import->error, "the repository is no longer there, or was replaced");
    if (!git_refs_load(&import->start, path_in(import->dir.text, "refs").text, import->error) ||
        !git_refs_read(&import->run, private_dir, private_dir, import->error) ||
        !git_refs_read(&import->user, import->common_dir, import->git_dir, import->error))
        return false;
    find_checked_out(import);
    /* Every step is tried, and the first failure is reported. Deleting frees names for new refs. */
    bool (*const steps[])(struct import *) = {import_shallow, import_deletions, import_refs,
                                              import_head,    import_stashes,   import_autostashes,
                                              import_index,   import_reflog};
    struct error first = {0};
    for (size_t i = 0; i < ARRAY_LENGTH(steps); i++)
        if (!steps[i](import) && !first.message[0])
            first = *import->error;
    *import->error = first;
    if (first.message[0])
        return false;
    close_operations(import);
    return keep_leftovers(import);
}

bool git_import(struct manifest *manifest, size_t index, struct error *error)
{
    struct import import = {.manifest = manifest,
                            .git_dir = manifest->lists[MANIFEST_GIT_DIR].items[index],
                            .common_dir = manifest->lists[MANIFEST_COMMON_DIR].items[index],
                            .work_tree = manifest->lists[MANIFEST_WORK_TREE].items[index],
                            .identity = manifest->lists[MANIFEST_GIT_IDENTITY].items[index],
                            .dir = git_private_dir(manifest, index),
                            .error = error};
    import.private_dir = path_in(import.dir.text, "git");
    import.export_dir = path_in(import.dir.text, "export");
    bool done = import_all(&import);
    git_table_free(&import.start);
    git_table_free(&import.run);
    git_table_free(&import.user);
    path_list_free(&import.checked_out);
    return done ||
           error_prefix(error, "cannot bring all of the run's work into %s", import.git_dir);
}
