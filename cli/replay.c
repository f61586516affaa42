#include "audit/report/replay.h"
#include "audit/humanize.h"
#include "cli/commands.h"
#include "cli/log_flags.h"
#include "cli/policy_flags.h"

#include <inttypes.h>
#include <stdlib.h>

#define EXIT_BREAKS 1
#define EXIT_TROUBLE 2
#define ROWS_SHOWN 50

static bool print_text(const struct replay *replay, size_t rows_most)
{
    printf("%s judged again%s\n", humanize_count(replay->judged, "attempt").text,
           policy_mode(replay->policy) == MODE_AUDIT ? ", as if audit mode were off" : "");
    if (replay->lost)
        printf("%s lost before reaching the log\n", humanize_count(replay->lost, "record").text);
    for (size_t i = 0; i < REPLAY_TABLES; i++)
        if (!table_print(&replay->tables[i], rows_most, stdout))
            return false;
    if (!replay->tables[REPLAY_DENIED].rows[0])
        puts("\nNothing that the log shows would break.");
    return true;
}

static bool print_json(const struct replay *replay)
{
    printf("{\"judged\":%" PRIu64 ",\"lost\":%" PRIu64, replay->judged, replay->lost);
    for (size_t i = 0; i < REPLAY_TABLES; i++) {
        puts(",");
        if (!table_print_json(&replay->tables[i], stdout))
            return false;
    }
    puts("}");
    return true;
}

static bool print(const struct replay *replay, const struct arguments *arguments)
{
    if (arguments_has(arguments, "json"))
        return print_json(replay);
    return print_text(replay, arguments_has(arguments, "all") ? SIZE_MAX : ROWS_SHOWN);
}

static int replay_run(const struct arguments *arguments)
{
    struct log_choice choice;
    if (log_flags_choose(arguments, &choice))
        return EXIT_TROUBLE;
    struct error error;
    CLEANUP(policy_cleanup) struct policy *policy = policy_flags_load(arguments, &error);
    CLEANUP(replay_free) struct replay replay = {.policy = policy};
    if (policy && log_input_read(&choice.input, replay_add, &replay, &error) &&
        log_input_check_selected(&choice.input, &error) && replay_finish(&replay, &error) &&
        (print(&replay, arguments) || error_memory(&error)))
        return replay.tables[REPLAY_DENIED].rows[0] ? EXIT_BREAKS : EXIT_SUCCESS;
    warn_user("%s", error.message);
    return EXIT_TROUBLE;
}

static const struct flag flags[] = {
    {"json", NULL, false, "print one JSON object"},
    {"all", NULL, false, "show every row of each table"},
    {0},
};

static const struct flag_group groups[] = {
    {"Options", flags},
    {"Policy", policy_flags},
    {"Selecting records", log_flags},
    {0},
};

const struct command command_replay = {
    .name = "replay",
    .operands = "[LOG...]",
    .summary = "judge old logs by a new policy",
    .description = "Lists what the policy would now deny, newly allow and newly inspect, what the "
                   "log cannot tell, and the rules that nothing used. Exits 1 if something that "
                   "passed would be denied, and 2 if it could not find out. With no LOG, takes the "
                   "latest run.",
    .examples = "# Would this change have broken last week's builds?\n"
                "postern replay --policy policy.yaml --since 7d logs/*.jsonl.gz\n",
    .groups = groups,
    .operands_most = SIZE_MAX,
    .run = replay_run,
};
