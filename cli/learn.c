#include "audit/learn/learn.h"
#include "audit/learn/output_file.h"
#include "cli/commands.h"
#include "cli/log_flags.h"
#include "supervisor/run/learn_child.h"

#include <stdio.h>
#include <stdlib.h>

static bool learn_to_file(const char *path, struct log_input *input, bool no_presets,
                          struct error *error)
{
    struct learn_target *target = learn_target_open(path, error);
    if (!target)
        return false;
    CLEANUP(learn_job_free) struct learn_job job = learn_target_job(target);
    job.no_presets = no_presets;
    bool done = learn_job_run(&job, input, error) && learn_target_write(target, &job, false, error);
    learn_target_free(target);
    return done;
}

static bool learn_to_output(struct log_input *input, bool no_presets, struct error *error)
{
    CLEANUP(learn_job_free) struct learn_job job = {.path = "the policy", .no_presets = no_presets};
    if (!learn_job_run(&job, input, error))
        return false;
    struct text policy = buffer_text(&job.policy);
    if (fwrite(policy.data, 1, policy.length, stdout) != policy.length || fflush(stdout) != 0)
        return error_system(error, "cannot write the output");
    learn_job_print_summary(&job);
    return true;
}

static int learn_run(const struct arguments *arguments)
{
    struct log_choice choice;
    int status = log_flags_choose(arguments, &choice);
    if (status)
        return status;
    const char *into = arguments_value(arguments, "into");
    bool no_presets = arguments_has(arguments, "no-presets");
    struct error error;
    if (into ? learn_to_file(into, &choice.input, no_presets, &error)
             : learn_to_output(&choice.input, no_presets, &error))
        return EXIT_SUCCESS;
    warn_user("%s", error.message);
    return EXIT_FAILURE;
}

static const struct flag flags[] = {
    {"into", "FILE", false, "add to this policy file, keeping its comments and order"},
    {"no-presets", NULL, false, "write rules even where a preset would fit"},
    {0},
};

static const struct flag_group groups[] = {
    {"Options", flags},
    {"Selecting records", log_flags},
    {0},
};

const struct command command_learn = {
    .name = "learn",
    .operands = "[LOG...]",
    .summary = "write a policy from logs",
    .description = "Prints a policy that allows what the logs show, each rule with its evidence. "
                   "What a hostile run might have wanted comes out as a comment. A LOG may be "
                   "gzip, or - for standard input. With none, takes the latest run.",
    .examples = "# Watch a build, then write its policy\n"
                "postern run --audit -- make\n"
                "postern learn > policy.yaml\n"
                "# Add what one team's sandboxes did yesterday\n"
                "postern learn /var/log/postern.jsonl --label team=web --since 1d --into "
                "policy.yaml\n",
    .groups = groups,
    .operands_most = SIZE_MAX,
    .run = learn_run,
};

static int learn_child_run(const struct arguments *arguments)
{
    char *const *operands = arguments->operands;
    return learn_child_main(operands[0], operands[1], operands[2]);
}

const struct command command_learn_child = {
    .name = LEARN_CHILD_COMMAND,
    .operands = "POLICY LOG ID",
    .description = "The confined half of 'postern run --learn', which starts it.",
    .examples = "",
    .groups = (const struct flag_group[]){{0}},
    .operands_least = 3,
    .operands_most = 3,
    .run = learn_child_run,
};
