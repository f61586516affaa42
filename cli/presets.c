#include "cli/command.h"
#include "rules/agent.h"
#include "rules/preset.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXAMPLE_URL "https://registry.example"

static void add_summary(const struct preset_summary *preset, struct buffer *out)
{
    char form[96];
    const char *url = preset->needs_url ? "@URL" : "[@URL]";
    bool narrows = preset->narrowing[0];
    if (preset->has_inference)
        (void)snprintf(form, sizeof form, "%s[:inference[@URL]]", preset->name);
    else
        (void)snprintf(form, sizeof form, "%s%s%s%s%s", preset->name, narrows ? "[:" : "",
                       preset->narrowing, narrows ? "]" : "", preset->takes_url ? url : "");
    buffer_format(out, "%-27s %s\n", form, preset->description);
}

static bool add_rules(const char *asked, struct buffer *out, struct error *error)
{
    CLEANUP(policy_cleanup) struct policy *policy = policy_from_preset(text_of(asked), error);
    size_t position = 0;
    for (struct rule_summary rule; policy && policy_next_rule(policy, &position, &rule);)
        buffer_format(out, "%s%s\n", rule.denies ? "# but --deny " : "", rule.text);
    return policy != NULL;
}

/*
 * If `asked` is NULL, adds one line for each preset. Otherwise adds that preset's rules, in the
 * format of --allow-file.
 */
static bool add_answer(const char *asked, struct buffer *out, struct error *error)
{
    char example[64];
    for (size_t i = 0; i < preset_count(); i++) {
        struct preset_summary preset;
        if (!preset_describe(i, &preset, error))
            return false;
        if (!asked)
            add_summary(&preset, out);
        if (!asked || strcmp(asked, preset.name) != 0)
            continue;
        buffer_add(out, TEXT("# "));
        add_summary(&preset, out);
        if (preset.needs_url) {
            buffer_format(out, "# Shown for %s. This prints yours: %s\n", EXAMPLE_URL,
                          preset.url_command);
            (void)snprintf(example, sizeof example, "%s@%s", preset.name, EXAMPLE_URL);
            return add_rules(example, out, error);
        }
    }
    return !asked || add_rules(asked, out, error);
}

static void add_agents(struct buffer *out)
{
    const struct agent_profile *profile;
    for (size_t i = 0; (profile = agent_profile_at(i)); i++)
        buffer_format(out, "--agent %-19s %.*s\n", profile->name,
                      TEXT_ARGUMENTS(agent_profile_description(profile)));
}

static int presets_run(const struct arguments *arguments)
{
    struct error error;
    CLEANUP(buffer_free) struct buffer out = BUFFER(POLICY_TEXT_MAX);
    const char *asked = arguments->operands[0];
    const struct agent_profile *profile = agent_profile_named(text_of(asked));
    if (profile) {
        buffer_add(&out, text_of(profile->text));
    } else if (!add_answer(asked, &out, &error)) {
        warn_user("%s", error.message);
        return EXIT_FAILURE;
    }
    if (!asked)
        add_agents(&out);
    return output_write(&out) ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command command_presets = {
    .name = "presets",
    .operands = "[NAME]",
    .summary = "list the built-in presets and agent profiles, or show one",
    .description = "NAME may be narrowed and aimed at a mirror, just as after --preset. The host "
                   "lists were not checked against the live services.",
    .examples = "postern presets\n"
                "postern presets claude-code\n"
                "postern presets github:acme/widgets\n"
                "postern presets pypi:requests@https://mirror.corp.example/",
    .operands_most = 1,
    .run = presets_run,
};
