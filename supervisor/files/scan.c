/*
 * Reading every folder and examining every file would delay each start. So the few entries of a
 * folder that matter are kept as its listing, under the folder's inode and change time, which a
 * command cannot set. An unchanged folder then costs one stat call.
 */
#include "supervisor/files/scan.h"

#include "base/file.h"
#include "base/hashmap.h"
#include "netns-setup/workload/file_view.h"
#include "supervisor/files/tree.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>
#include <zlib.h>

#define DEPTH_MAX 128
#define PATH_LENGTH_MAX 3000
#define LISTINGS_SIZE_MAX (1024 * 1024 * 1024)
/* A folder can change again within one tick of the clock, and keep its change time. */
#define SETTLED_NS 20000000

/* A folder is protected whole. This text also heads the listings, which depend on it. */
static const char autorun_names[] =
    "/.git/.gitconfig/.githooks/.husky/.pre-commit-config.yaml/lefthook.yml/.lefthook.yml"
    "/lefthook-local.yml/.lefthook-local.yml/.lefthook/.hg/.jj/.sl"
    /* Shells. */
    "/.envrc/.direnv/.autoenv/mise.toml/.mise.toml/mise.local.toml/.mise.local.toml/.bashrc"
    "/.bash_profile/.bash_login/.bash_logout/.profile/.zshrc/.zshenv/.zprofile/.zlogin/.ripgreprc"
    /* Editors and debuggers. */
    "/.vscode/.idea/.zed/.helix/.devcontainer/.devcontainer.json/.dir-locals.el/.exrc/.vimrc"
    "/.nvimrc/.nvim.lua/.lazy.lua/.gdbinit/.lldbinit"
    /* Agents. */
    "/.mcp.json/.claude/.claude.json/.codex/.cursor/.gemini/.windsurf/.continue/.kiro/.roo"
    "/.amazonq/.opencode/opencode.json/opencode.jsonc/.aider.conf.yml/";

#define LISTINGS_HEADING ((struct text){autorun_names, sizeof autorun_names})

/* The first byte of an entry in a listing. Its name and a NUL follow. */
enum entry_kind {
    ENTRY_DIR = 'd',
    ENTRY_AUTORUN = 'a',
    ENTRY_AUTORUN_DIR = 'A',
    ENTRY_BARE = 'b',
    ENTRY_LINKED = 'l',
};

struct listing_header {
    struct listing_key {
        uint64_t device, inode, seconds, nanoseconds;
    } key;
    uint64_t size;
};

struct linked_file {
    dev_t device;
    ino_t inode;
    nlink_t links;
    size_t path; /* an index in `linked_paths` */
};

struct walk {
    struct scan *scan;
    const struct manifest *manifest;
    struct error *error;
    struct hashmap known; /* a listing_key gives its listing_header in the stored listings */
    struct buffer listings;
    bool listings_changed;
    struct timespec began;
    struct buffer linked; /* of struct linked_file */
    struct path_list linked_paths;
    char path[PATH_MAX];
};

/* Letter case is ignored, as some filesystems ignore it. */
bool scan_is_autorun_name(struct text name)
{
    char enclosed[32];
    return snprintf(enclosed, sizeof enclosed, "/%.*s/", TEXT_ARGUMENTS(name)) <
               (int)sizeof enclosed &&
           strcasestr(autorun_names, enclosed);
}

static void entry_add(struct buffer *listing, enum entry_kind kind, const char *name)
{
    buffer_add_byte(listing, (uint8_t)kind);
    buffer_add(listing, (struct text){name, strlen(name) + 1});
}

static bool has_entry(int dir, const char *name)
{
    struct stat status;
    return fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) == 0;
}

static void note_if_lost(struct walk *walk, const char *name, ino_t inode)
{
    const struct path_list *lost = walk->scan->lost_identities;
    for (size_t i = 0; lost && i < lost->count; i++) {
        if (strtoull(lost->items[i], NULL, 10) == inode &&
            strcmp(tree_identity(path_in(walk->path, name).text).text, lost->items[i]) == 0) {
            path_list_add(&walk->scan->found_identities, "%s", lost->items[i]);
            path_list_add(&walk->scan->found, "%s/%s", walk->path, name);
        }
    }
}

static bool list_entry(struct walk *walk, int dir, const char *name, struct buffer *listing)
{
    struct stat status;
    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        return true;
    if (fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT) != 0)
        return errno == ENOENT || errno == EACCES;
    note_if_lost(walk, name, status.st_ino);
    if (strcasecmp(name, "HEAD") == 0 && !S_ISDIR(status.st_mode) &&
        (has_entry(dir, "commondir") || (has_entry(dir, "objects") && has_entry(dir, "refs"))))
        entry_add(listing, ENTRY_BARE, name);
    if (scan_is_autorun_name(text_of(name)))
        entry_add(listing, S_ISDIR(status.st_mode) ? ENTRY_AUTORUN_DIR : ENTRY_AUTORUN, name);
    else if (S_ISDIR(status.st_mode))
        entry_add(listing, ENTRY_DIR, name);
    else if (S_ISREG(status.st_mode) && status.st_nlink > 1)
        entry_add(listing, ENTRY_LINKED, name);
    return true;
}

/* With `all`, every entry counts as auto-run. */
static bool list_dir(struct walk *walk, int dir, bool all, struct buffer *listing)
{
    DIR *stream = fdopendir(openat(dir, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!stream)
        return false;
    bool listed = true;
    for (const struct dirent *entry; listed && (errno = 0, entry = readdir(stream));) {
        if (!all)
            listed = list_entry(walk, dir, entry->d_name, listing);
        else if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            entry_add(listing, entry->d_type == DT_DIR ? ENTRY_AUTORUN_DIR : ENTRY_AUTORUN,
                      entry->d_name);
    }
    int number = listing->failed ? ENOMEM : errno;
    closedir(stream);
    errno = number;
    return listed && number == 0;
}

/* Other filesystems may cache, round or invent change times. */
static bool has_reliable_time(const struct walk *walk, int dir, const struct stat *status)
{
    struct statfs filesystem;
    int64_t age = (walk->began.tv_sec - status->st_ctim.tv_sec) * INT64_C(1000000000) +
                  (walk->began.tv_nsec - status->st_ctim.tv_nsec);
    if (age < SETTLED_NS || status->st_ctim.tv_nsec == 0 || fstatfs(dir, &filesystem) != 0)
        return false;
    uint32_t type = (uint32_t)filesystem.f_type;
    return type == EXT4_SUPER_MAGIC || type == XFS_SUPER_MAGIC || type == BTRFS_SUPER_MAGIC ||
           type == TMPFS_MAGIC || type == F2FS_SUPER_MAGIC || type == OVERLAYFS_SUPER_MAGIC;
}

static void keep_listing(struct walk *walk, const struct listing_key *key, struct text listing)
{
    struct listing_header header = {*key, listing.length};
    buffer_add(&walk->listings, (struct text){(const char *)&header, sizeof header});
    buffer_add(&walk->listings, listing);
}

/* Installed packages often ship their authors' editor settings, which nobody opens. */
static const char *packages_end(const char *path)
{
    static const char *const names[] = {"/node_modules/", "/site-packages/"};
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
        const char *found = strstr(path, names[i]);
        if (found)
            return found + strlen(names[i]) - 1;
    }
    return NULL;
}

bool scan_is_in_packages(const char *below)
{
    return packages_end(below) != NULL;
}

static bool holds_named_path(const struct walk *walk)
{
    const struct path_list *named = &walk->manifest->lists[MANIFEST_WRITE];
    for (size_t i = 0; i < named->count; i++)
        if (path_within(named->items[i], walk->path))
            return true;
    return false;
}

static bool is_skipped(const struct walk *walk)
{
    const struct manifest *manifest = walk->manifest;
    return manifest_has(manifest, MANIFEST_SKIPPED, walk->path) &&
           (!walk->scan->after_run || !manifest_has(manifest, MANIFEST_PROTECTED, walk->path) ||
            manifest_is_unchanged(manifest, walk->path));
}

/* The project itself may lie in a folder of packages, so only the part below its top counts. */
static const char *below_root(const struct walk *walk, const char *path)
{
    const struct path_list *roots = &walk->manifest->lists[MANIFEST_WRITE];
    const char *below = path;
    for (size_t i = 0; i < roots->count; i++) {
        const char *rest = path_within(path, roots->items[i]);
        if (rest && (below == path || rest < below))
            below = rest;
    }
    return below;
}

static void note_linked(struct walk *walk, int dir, const char *name)
{
    struct stat status;
    if (fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) != 0 || status.st_nlink < 2)
        return;
    struct linked_file file = {status.st_dev, status.st_ino, status.st_nlink,
                               walk->linked_paths.count};
    buffer_add(&walk->linked, (struct text){(const char *)&file, sizeof file});
    path_list_add(&walk->linked_paths, "%s", walk->path);
}

static bool visit_dir(struct walk *walk, int parent, const char *name, unsigned depth, bool all);

/* `walk->path` is the entry's. */
// NOLINTNEXTLINE(misc-no-recursion): at most DEPTH_MAX deep
static bool visit_entry(struct walk *walk, int dir, enum entry_kind kind, const char *name,
                        unsigned depth)
{
    if (is_skipped(walk))
        return true;
    bool is_dir = kind == ENTRY_DIR || kind == ENTRY_AUTORUN_DIR;
    bool is_git = strcasecmp(name, ".git") == 0;
    if (kind == ENTRY_LINKED) {
        note_linked(walk, dir, name);
        return true;
    }
    bool too_deep = is_dir && (depth >= DEPTH_MAX || strlen(walk->path) > PATH_LENGTH_MAX);
    if (kind != ENTRY_BARE && !too_deep) {
        if (kind == ENTRY_DIR || (!is_git && packages_end(below_root(walk, walk->path))) ||
            manifest_has(walk->manifest, MANIFEST_WRITE, walk->path))
            return !is_dir || is_git || visit_dir(walk, dir, name, depth + 1, false);
        if (is_dir && !is_git && holds_named_path(walk))
            return visit_dir(walk, dir, name, depth + 1, true);
    }
    path_list_add(kind == ENTRY_BARE ? &walk->scan->bare : &walk->scan->autorun, "%s", walk->path);
    return true;
}

// NOLINTNEXTLINE(misc-no-recursion)
static bool visit_listing(struct walk *walk, int dir, struct text listing, unsigned depth)
{
    size_t length = strlen(walk->path);
    while (listing.length) {
        const char *entry = text_split(&listing, '\0').data;
        (void)snprintf(walk->path + length, sizeof walk->path - length, "/%s", entry + 1);
        if (!visit_entry(walk, dir, (enum entry_kind)entry[0], entry + 1, depth))
            return false;
    }
    walk->path[length] = '\0';
    return true;
}

/* Another user's folder that cannot be read is skipped, as is one that has just been removed. */
static bool skip_or_fail(const struct walk *walk)
{
    return errno == ENOENT || errno == EACCES ||
           error_system(walk->error, "cannot search %s", walk->path);
}

// NOLINTNEXTLINE(misc-no-recursion)
static bool visit_dir(struct walk *walk, int parent, const char *name, unsigned depth, bool all)
{
    struct stat status;
    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT) != 0)
        return skip_or_fail(walk);
    /* The command could conceal a folder's content by taking away the owner's permissions. */
    if (status.st_uid == walk->manifest->user->uid)
        tree_permit(parent, name, &status, S_IRUSR | S_IXUSR);
    const struct listing_key key = {status.st_dev, status.st_ino, (uint64_t)status.st_ctim.tv_sec,
                                    (uint64_t)status.st_ctim.tv_nsec};
    const char *stored =
        all ? NULL : hashmap_get(&walk->known, (struct text){(const char *)&key, sizeof key});
    struct text listing = {0};
    if (stored) {
        struct listing_header header;
        memcpy(&header, stored, sizeof header);
        listing = (struct text){stored + sizeof header, header.size};
        keep_listing(walk, &key, listing);
        if (!listing.length)
            return true;
    }
    CLEANUP(buffer_free) struct buffer fresh = BUFFER(LISTINGS_SIZE_MAX);
    CLEANUP(fd_close) int dir = openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (dir < 0 || (!stored && !list_dir(walk, dir, all, &fresh)))
        return skip_or_fail(walk);
    if (!stored && !all && has_reliable_time(walk, dir, &status)) {
        keep_listing(walk, &key, buffer_text(&fresh));
        walk->listings_changed = true;
    }
    return visit_listing(walk, dir, stored ? listing : buffer_text(&fresh), depth);
}

static uint32_t checksum(struct text text)
{
    return (uint32_t)crc32_z(0, (const Bytef *)text.data, text.length);
}

/* The listings end in a checksum, since they are not synced to disk. */
static void index_listings(struct walk *walk, struct text stored)
{
    struct listing_header header;
    uint32_t sum;
    if (!text_starts(stored, LISTINGS_HEADING))
        return;
    stored.length -= sizeof sum;
    memcpy(&sum, stored.data + stored.length, sizeof sum);
    if (sum != checksum(stored))
        return;
    for (stored = text_skip(stored, sizeof autorun_names); stored.length >= sizeof header;) {
        memcpy(&header, stored.data, sizeof header);
        struct text rest = text_skip(stored, sizeof header);
        if (header.size > rest.length ||
            !hashmap_put(&walk->known, text_head(stored, sizeof header.key), (void *)stored.data))
            return;
        stored = text_skip(rest, header.size);
    }
}

static bool visit_root(struct walk *walk, const char *root)
{
    struct stat status;
    CLEANUP(fd_close) int dir = open_no_links(root, O_PATH | O_DIRECTORY);
    if (dir < 0 || fstat(dir, &status) != 0)
        return errno == ENOTDIR || errno == ENOENT ||
               error_system(walk->error, "cannot search %s", root);
    tree_permit(AT_FDCWD, root, &status, S_IRUSR | S_IXUSR);
    char name[64];
    (void)snprintf(name, sizeof name, "%ju-%ju", (uintmax_t)status.st_dev,
                   (uintmax_t)status.st_ino);
    struct path store = path_in(walk->manifest->state.text, "listings");
    struct path file = path_in(store.text, name);
    CLEANUP(buffer_free) struct buffer stored = BUFFER(LISTINGS_SIZE_MAX);
    if (!walk->scan->lost_identities && tree_read(file.text, &stored))
        index_listings(walk, buffer_text(&stored));
    walk->listings = BUFFER(LISTINGS_SIZE_MAX);
    walk->listings_changed = false;
    buffer_add(&walk->listings, LISTINGS_HEADING);
    (void)snprintf(walk->path, sizeof walk->path, "%s", root);
    bool visited = visit_dir(walk, dir, ".", 0, false);
    uint32_t sum = walk->listings_changed ? checksum(buffer_text(&walk->listings)) : 0;
    buffer_add(&walk->listings, (struct text){(const char *)&sum, sizeof sum});
    struct error slower_next_time;
    bool saved UNUSED =
        visited && walk->listings_changed && !walk->listings.failed &&
        dir_make(store.text, 0700, &slower_next_time) &&
        file_replace(file.text, buffer_text(&walk->listings), 0600, false, &slower_next_time);
    hashmap_free(&walk->known, NULL);
    walk->known = (struct hashmap){0};
    buffer_free(&walk->listings);
    return visited;
}

static int compare_inodes(const void *a, const void *b)
{
    const struct linked_file *one = a, *other = b;
    if (one->device != other->device)
        return one->device < other->device ? -1 : 1;
    return (one->inode > other->inode) - (one->inode < other->inode);
}

/* pnpm and uv link thousands of files from a shared store, so their whole folder is listed. */
static void add_linked(struct walk *walk, const char *path)
{
    const char *end = packages_end(below_root(walk, path));
    (void)snprintf(walk->path, sizeof walk->path, "%.*s", end ? (int)(end - path) : PATH_MAX, path);
    if (!manifest_has(walk->manifest, MANIFEST_WRITE, walk->path))
        path_list_add(&walk->scan->linked, "%s", walk->path);
}

/* A file has a link outside if the search found fewer names than it has. */
static void find_links_outside(struct walk *walk)
{
    struct linked_file *files = (void *)walk->linked.data;
    size_t count = buffer_length(&walk->linked) / sizeof *files;
    if (count)
        qsort(files, count, sizeof *files, compare_inodes);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && compare_inodes(&files[first], &files[end]) == 0)
            end++;
        for (size_t i = first; i < end && end - first < files[first].links; i++)
            add_linked(walk, walk->linked_paths.items[files[i].path]);
    }
    path_list_sort(&walk->scan->linked);
}

static bool is_outermost(const struct path_list *paths, size_t index)
{
    for (size_t i = 0; i < paths->count; i++)
        if (i != index && path_within(paths->items[index], paths->items[i]))
            return false;
    return true;
}

bool scan_run(struct scan *scan, const struct manifest *manifest, struct error *error)
{
    const struct path_list *roots = &manifest->lists[MANIFEST_WRITE];
    struct walk walk = {scan, manifest, error, .linked = BUFFER(LISTINGS_SIZE_MAX)};
    clock_gettime(CLOCK_REALTIME, &walk.began);
    bool done = true;
    for (size_t i = 0; done && i < roots->count; i++)
        done = !is_outermost(roots, i) || visit_root(&walk, roots->items[i]);
    bool failed = walk.linked.failed || walk.linked_paths.failed;
    if (!failed)
        find_links_outside(&walk);
    buffer_free(&walk.linked);
    path_list_free(&walk.linked_paths);
    failed |= scan->autorun.failed || scan->bare.failed || scan->linked.failed ||
              scan->found.failed || scan->found_identities.failed;
    return done && (!failed || error_memory(error));
}

void scan_free(struct scan *scan)
{
    path_list_free(&scan->autorun);
    path_list_free(&scan->bare);
    path_list_free(&scan->linked);
    path_list_free(&scan->found_identities);
    path_list_free(&scan->found);
}
