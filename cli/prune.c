#include "audit/read/prune.h"

#include "audit/humanize.h"
#include "audit/state_dir.h"
#include "base/clock.h"
#include "cli/commands.h"
#include "cli/flag_values.h"
#include "supervisor/run/sockets.h"

#include <stdlib.h>
#include <unistd.h>

#define DEFAULT_AGE_SECONDS (30 * 86400.0)

static bool prune_dirs(struct prune_job *job, const char *chosen, struct error *error)
{
    char dir[PATH_MAX];
    if (chosen)
        return (access(chosen, F_OK) == 0 || error_system(error, "cannot open %s", chosen)) &&
               prune_state_dir(job, chosen, error);
    if (!job->dry_run)
        run_sockets_remove_dead();
    return state_dir_path(dir, error) && prune_state_dir(job, dir, error) &&
           state_path("daemon", dir, error) && prune_state_dir(job, dir, error);
}

static int prune_run(const struct arguments *arguments)
{
    struct error error;
    double age = DEFAULT_AGE_SECONDS;
    if (!flag_duration(arguments, "older-than", &age, &error))
        return arguments_misuse(arguments, "%s", error.message);
    uint64_t now = clock_wall_ms();
    uint64_t age_ms = (uint64_t)(age * 1000);
    struct prune_job job = {.before_ms = age_ms < now ? now - age_ms : 0,
                            .dry_run = arguments_has(arguments, "dry-run")};
    bool done = prune_dirs(&job, arguments_value(arguments, "state"), &error);
    warn_user("%s %s and %s, %s", job.dry_run ? "would remove" : "removed",
              humanize_count(job.logs, "log").text,
              humanize_count(job.policies, "policy file").text, humanize_bytes(job.bytes).text);
    if (!done)
        warn_user("%s", error.message);
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}

static const struct flag flags[] = {
    {"older-than", "DURATION", false,
     "remove only what was last used this long ago (default: 30d)"},
    {"dry-run", NULL, false, "list the files, but remove nothing"},
    {"state", "DIR", false, "prune only this state folder of a daemon"},
    {0},
};

const struct command command_prune = {
    .name = "prune",
    .operands = "",
    .summary = "remove old default logs and stored policies",
    .description = "Removes the logs that 'postern run' made in the state folder, and the policies "
                   "stored there by hash, and prints their paths. "
                   "It keeps whatever a running sandbox uses, and every policy that a kept default "
                   "log refers to. It never removes a log that --log named.",
    .examples = "postern prune --dry-run\n"
                "postern prune --older-than 7d\n",
    .groups = (const struct flag_group[]){{"Options", flags}, {0}},
    .run = prune_run,
};
