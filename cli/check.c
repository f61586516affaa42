#include "cli/command.h"
#include "cli/policy_flags.h"
#include "cli/workload_flags.h"
#include "rules/describe.h"
#include "rules/lint.h"
#include "rules/secret.h"

#include <stdlib.h>

static void print_warning(UNUSED void *context, const char *warning)
{
    warn_user("warning: %s", warning);
}

static bool summarize(const struct policy *policy, size_t warnings, struct buffer *out)
{
    size_t counts[2] = {0}, position = 0;
    for (struct rule_summary rule; policy_next_rule(policy, &position, &rule);)
        counts[rule.denies]++;
    struct digest digest;
    if (!policy_digest(policy, &digest))
        return false;
    buffer_format(out, "valid: mode %s, allow rules %zu, deny rules %zu, ",
                  policy_mode_name(policy_mode(policy)), counts[0], counts[1]);
    if (policy_ask_rule_count(policy))
        buffer_format(out, "ask rules %zu, ", policy_ask_rule_count(policy));
    buffer_format(out, "secrets %zu, warnings %zu\nsha256: %s\n", policy_secret_count(policy),
                  warnings, digest.hex);
    return true;
}

static struct policy *load(const struct arguments *arguments, struct error *error)
{
    json_auto_t *sources = policy_flags_sources(arguments, error);
    return sources && workload_flags_add_sources(arguments, sources, error)
               ? policy_from_sources(sources, error)
               : NULL;
}

static int check_run(const struct arguments *arguments)
{
    if (arguments->operand_count > 0)
        return arguments_misuse(arguments, "name the file with a flag: --policy %s",
                                arguments->operands[0]);
    if (arguments_has(arguments, "print") && arguments_has(arguments, "describe"))
        return arguments_misuse(arguments, "give --print or --describe, not both");
    struct error error;
    CLEANUP(policy_cleanup) struct policy *policy = load(arguments, &error);
    if (!policy) {
        warn_user("%s", error.message);
        return EXIT_FAILURE;
    }
    size_t warnings = policy_lint(policy, print_warning, NULL);
    CLEANUP(buffer_free) struct buffer out = BUFFER(POLICY_TEXT_MAX);
    if (arguments_has(arguments, "print"))
        policy_serialize(policy, &out);
    else if (arguments_has(arguments, "describe"))
        policy_describe(policy, &out);
    else if (!summarize(policy, warnings, &out))
        out.failed = true;
    if (!output_write(&out))
        return EXIT_FAILURE;
    return warnings > 0 && arguments_has(arguments, "strict") ? EXIT_FAILURE : EXIT_SUCCESS;
}

static const struct flag flags[] = {
    {"strict", NULL, false, "exit 1 on warnings too"},
    {"print", NULL, false, "print the policy as one canonical file, with presets expanded"},
    {"describe", NULL, false,
     "print five lines on a run's runtime, files, egress, credentials and risk"},
    {NULL, NULL, false, NULL},
};

static const struct flag_group groups[] = {{"Policy", policy_flags},
                                           {"The command", workload_flags},
                                           {"Files", files_flags},
                                           {"Check", flags},
                                           {NULL, NULL}};

const struct command command_check = {
    .name = "check",
    .operands = "",
    .summary = "check a policy, and warn of rules that are void or wider than they look",
    .description = "Exits 1 if the policy is invalid. Warnings go to standard error. It reads no "
                   "secret and touches no network.",
    .examples = "postern check --policy policy.yaml --strict\n"
                "postern check --agent claude-code --preset pypi --describe\n"
                "# Turn flags into a file.\n"
                "postern check --preset pypi --allow api.anthropic.com --print > policy.yaml",
    .groups = groups,
    .operands_most = 1, /* check_run refuses it with advice */
    .run = check_run,
};
