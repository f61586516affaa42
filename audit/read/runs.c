#include "audit/read/runs.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FOLLOW_PAUSE_US 100000

/* Reads the index of runs. Times are not filtered, since a run can start before --since. */
static struct log_input index_input(const struct log_filter *filter)
{
    struct log_input input = {.filter = *filter};
    input.filter.since = input.filter.until = 0;
    return input;
}

static void note_from_record(struct run_note *run, const struct log_record *record)
{
    (void)snprintf(run->id, sizeof run->id, "%.*s", TEXT_ARGUMENTS(record->id));
    (void)snprintf(run->log, sizeof run->log, "%.*s", TEXT_ARGUMENTS(record->request.path));
}

struct run_search {
    const struct log_filter *filter;
    struct run_note *runs; /* one for each sandbox in the filter, or just one */
};

static bool keep_latest(void *context, const struct log_record *record, UNUSED struct error *error)
{
    struct run_search *search = context;
    size_t i = 0;
    while (i + 1 < search->filter->sandbox_count &&
           !log_record_is_of(record, search->filter->sandboxes[i]))
        i++;
    note_from_record(&search->runs[i], record);
    return true;
}

static bool search_index(struct run_search *search, const char *name, struct error *error)
{
    char path[PATH_MAX];
    struct log_input input = index_input(search->filter);
    CLEANUP(log_cursor_close) struct log_cursor cursor = {.path = path};
    return state_path(name, path, error) &&
           (log_cursor_read(&cursor, &input, keep_latest, search, error) ||
            error->number == ENOENT);
}

/* Leaves `input->path_count` 0 if no run matches. */
static bool choose_matching(struct run_choice *choice, struct log_input *input, struct error *error)
{
    struct run_search search = {&input->filter, choice->runs};
    for (size_t i = 0; i < FILTER_TERMS_MAX; i++)
        choice->runs[i].id[0] = '\0';
    input->paths = choice->paths;
    input->ids = choice->ids;
    bool found = input->filter.sandbox_count || input->filter.label_count
                     ? search_index(&search, STATE_RUN_INDEX_OLD, error) &&
                           search_index(&search, STATE_RUN_INDEX, error)
                     : state_find_latest(choice->runs, error) || error->number == ENOENT;
    for (size_t i = 0; found && i < FILTER_TERMS_MAX; i++) {
        if (!choice->runs[i].id[0])
            continue;
        choice->paths[input->path_count] = choice->runs[i].log;
        choice->ids[input->path_count++] = choice->runs[i].id;
    }
    return found;
}

bool runs_choose_latest(struct run_choice *choice, struct log_input *input, struct error *error)
{
    if (!choose_matching(choice, input, error))
        return false;
    for (size_t i = 0; i < input->path_count; i++) {
        if (!input->paths[i][0])
            return error_set(error,
                             "the latest matching run, %s, did not log to a file; name a log",
                             input->ids[i]);
        if (access(input->paths[i], F_OK) != 0 && errno == ENOENT)
            return error_set(error, "the run's log, %s, was pruned, moved or deleted; name a log",
                             input->paths[i]);
    }
    if (input->path_count)
        return true;
    choice->paths[0] = choice->runs->log;
    choice->ids[0] = choice->runs->id;
    input->path_count = 1;
    return state_find_latest(choice->runs, error);
}

struct followed_log {
    struct run_note run;
    struct log_cursor cursor;
};

struct follower {
    struct log_input *input;
    log_visitor *visit;
    void *context;
    struct followed_log *logs[FOLLOWED_RUNS_MAX]; /* oldest first */
    size_t count;
};

static void follower_remove(struct follower *follower, size_t index)
{
    log_cursor_close(&follower->logs[index]->cursor);
    free(follower->logs[index]);
    for (follower->count--; index < follower->count; index++)
        follower->logs[index] = follower->logs[index + 1];
}

static void follower_free(struct follower *follower)
{
    while (follower->count)
        follower_remove(follower, follower->count - 1);
}

static bool follower_read(struct follower *follower, struct error *error)
{
    for (size_t i = 0; i < follower->count;) {
        struct log_cursor *cursor = &follower->logs[i]->cursor;
        if (!log_cursor_read(cursor, follower->input, follower->visit, follower->context, error))
            return false;
        if (cursor->ended)
            follower_remove(follower, i);
        else
            i++;
    }
    return true;
}

/* `id` is NULL for a log that the user named. Only such a log is waited for if it is missing. */
static bool follower_add(struct follower *follower, const char *path, const char *id,
                         struct error *error)
{
    if (id && access(path, F_OK) != 0) {
        warn_user("the run %s has no log file to follow", id);
        return true;
    }
    if (follower->count == FOLLOWED_RUNS_MAX && !follower_read(follower, error))
        return false;
    if (follower->count == FOLLOWED_RUNS_MAX) {
        warn_user("no longer following the run %s: %d later runs have not stopped either",
                  follower->logs[0]->run.id, FOLLOWED_RUNS_MAX);
        follower_remove(follower, 0);
    }
    struct followed_log *log = malloc(sizeof *log);
    if (!log)
        return error_memory(error);
    (void)snprintf(log->run.id, sizeof log->run.id, "%s", id ? id : "");
    (void)snprintf(log->run.log, sizeof log->run.log, "%s", path);
    log->cursor =
        (struct log_cursor){.path = log->run.log, .id = id ? log->run.id : NULL, .follow = true};
    follower->logs[follower->count++] = log;
    return true;
}

static bool follow_new_run(void *context, const struct log_record *record, struct error *error)
{
    struct follower *follower = context;
    struct run_note run;
    note_from_record(&run, record);
    /* A run that started just after this process may have been chosen as the latest already. */
    for (size_t i = 0; i < follower->input->path_count; i++)
        if (strcmp(follower->input->ids[i], run.id) == 0)
            return true;
    return follower_add(follower, run.log, run.id, error);
}

static bool skip_run(UNUSED void *context, UNUSED const struct log_record *record,
                     UNUSED struct error *error)
{
    return true;
}

static void announce_waiting(const struct follower *follower, bool new_runs)
{
    if (new_runs && !follower->count)
        warn_user("waiting for a new run");
    else if (follower->count && !follower->logs[0]->cursor.lines)
        warn_user("waiting for %s to appear", follower->logs[0]->run.log);
    else if (follower->count && follower->input->records && !follower->input->selected)
        warn_user("no record is selected so far; waiting for more");
}

bool runs_follow(struct run_choice *choice, struct log_input *input, bool new_runs,
                 log_visitor *visit, void *context, struct error *error)
{
    char index_path[PATH_MAX];
    struct log_input index = index_input(&input->filter);
    CLEANUP(log_cursor_close) struct log_cursor cursor = {.path = index_path, .follow = true};
    CLEANUP(follower_free) struct follower follower = {input, visit, context, .count = 0};
    bool named = input->path_count > 0;
    /* The index is read to its end first, so that no run can start unseen in between. */
    if (!named && !(state_path(STATE_RUN_INDEX, index_path, error) &&
                    log_cursor_read(&cursor, &index, skip_run, NULL, error) &&
                    choose_matching(choice, input, error)))
        return false;
    for (size_t i = 0; i < input->path_count; i++)
        if (!follower_add(&follower, input->paths[i], named ? NULL : input->ids[i], error))
            return false;
    new_runs = !named && (new_runs || !follower.count);
    if (!follower_read(&follower, error))
        return false;
    announce_waiting(&follower, new_runs);
    while (new_runs || follower.count) {
        usleep(FOLLOW_PAUSE_US);
        if ((new_runs && !log_cursor_read(&cursor, &index, follow_new_run, &follower, error)) ||
            !follower_read(&follower, error))
            return false;
    }
    if (!named)
        warn_user("the run has ended; to go on with later runs, add --new-runs");
    return true;
}
