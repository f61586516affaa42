/*
 * The logic of the shell completions in packaging/completions/. It is given the words that follow
 * `postern`, up to the one being typed, and its first line says what may stand there:
 *
 *   words                       those on the following lines, each "WORD<tab>DESCRIPTION"
 *   files, folders, sandboxes   which the shell looks up
 *   command N                   another program's command line, which began N words earlier
 */
#include "base/text.h"
#include "cli/commands.h"
#include "rules/agent.h"
#include "rules/preset.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void offer_commands(void)
{
    puts("words");
    for (const struct command *const *command = commands; *command; command++)
        if ((*command)->summary)
            printf("%s\t%s\n", (*command)->name, (*command)->summary);
    puts("--help\tdescribe Postern, or one command\n--version\tprint the version");
}

static void offer_flags(const struct command *command)
{
    puts("words");
    for (const struct flag_group *group = command->groups; group && group->title; group++)
        for (const struct flag *flag = group->flags; flag->name; flag++)
            printf("--%s\t%s\n", flag->name, flag->help);
    puts("--help\tdescribe this command");
}

static void offer_presets(void)
{
    struct preset_summary summary;
    struct error error;
    puts("words");
    for (size_t i = 0; i < preset_count() && preset_describe(i, &summary, &error); i++)
        printf("%s\t%s\n", summary.name, summary.description);
}

static void offer_agents(void)
{
    puts("words");
    for (size_t i = 0; agent_profile_at(i); i++)
        printf("%s\t%.*s\n", agent_profile_at(i)->name,
               TEXT_ARGUMENTS(agent_profile_description(agent_profile_at(i))));
}

static void offer_values(const struct flag *flag)
{
    if (strcmp(flag->name, "preset") == 0)
        offer_presets();
    else if (strcmp(flag->name, "agent") == 0)
        offer_agents();
    else if (strcmp(flag->value, "DIR") == 0)
        puts("folders");
    else if (strstr(flag->value, "FILE") || !strcmp(flag->value, "PATH") ||
             !strcmp(flag->value, "SOCKET"))
        puts("files");
    else
        puts("words");
}

static void offer_operand(const struct command *command, size_t position)
{
    const char *operands = command->operands ? command->operands : "";
    if (position >= command->operands_most)
        offer_flags(command);
    else if (strstr(operands, "LOG"))
        puts("files");
    else if (strcmp(command->name, "ca") == 0)
        puts(position ? "folders" : "words\ninit\tmake a CA");
    else if (strcmp(command->name, "presets") == 0)
        offer_presets();
    else if (position == 0 && strstr(operands, "NAME") && strcmp(command->name, "attach") != 0)
        puts("sandboxes");
    else
        puts("words");
}

/* The flag that `word` names, with or without "=VALUE", if it takes a value. */
static const struct flag *valued_flag(const struct command *command, const char *word)
{
    struct text rest = text_of(word);
    struct text name = text_skip(text_split(&rest, '='), 2);
    for (const struct flag_group *group = command->groups; group && group->title; group++)
        for (const struct flag *flag = group->flags; flag->name; flag++)
            if (flag->value && text_equal(name, text_of(flag->name)))
                return flag;
    return NULL;
}

/* words[last] is being typed. Earlier mistakes are ignored, since the command reports them. */
static void offer(const struct command *command, char *const *words, size_t last)
{
    size_t operands = 0;
    for (size_t at = 0; at <= last; at++) {
        bool is_flag = words[at][0] == '-';
        bool flags_ended = at > 0 && strcmp(words[at - 1], "--") == 0;
        if (command->wraps && (flags_ended || !is_flag)) {
            printf("command %zu\n", last - at);
            return;
        }
        const struct flag *flag = is_flag ? valued_flag(command, words[at]) : NULL;
        at += flag && !strchr(words[at], '=');
        if (flag && at == last) {
            offer_values(flag);
            return;
        }
        operands += !is_flag && at < last;
    }
    if (words[last][0] == '-')
        offer_flags(command);
    else
        offer_operand(command, operands);
}

static int run(const struct arguments *arguments)
{
    char *const *words = arguments->operands;
    size_t count = arguments->operand_count;
    if (count == 1 || (count == 2 && (!strcmp(words[0], "--help") || !strcmp(words[0], "help"))))
        offer_commands();
    for (const struct command *const *command = commands; count > 1 && *command; command++)
        if (strcmp((*command)->name, words[0]) == 0)
            offer(*command, words + 1, count - 2);
    return EXIT_SUCCESS;
}

const struct command command_complete = {
    .name = "complete",
    .operands = "-- WORD...",
    .description = "Says what the last word could become. The shells' completions call this.",
    .examples = "postern complete -- run --pre",
    .operands_least = 1,
    .operands_most = SIZE_MAX,
    .run = run,
};
