#include "base/buffer.h"
#include "cli/api_client.h"
#include "cli/commands.h"
#include "supervisor/json_util.h"

#include <stdlib.h>

#define FINDING_MAX 8192

static const struct flag flags[] = {
    {"json", NULL, false, "print one object, with sound and findings"},
    CONTROL_FLAG,
    {0},
};

static void print_findings(const char *name, const json_t *findings)
{
    if (json_array_size(findings) == 0)
        printf("%s: the links, routes and ruleset are as they should be\n", name);
    for (size_t i = 0; i < json_array_size(findings); i++) {
        CLEANUP(buffer_free) struct buffer line = BUFFER(FINDING_MAX);
        buffer_add_printable(&line, text_of(json_string_value(json_array_get(findings, i))));
        printf("%s: %.*s\n", name, TEXT_ARGUMENTS(buffer_text(&line)));
    }
}

static int run(const struct arguments *arguments)
{
    struct error error;
    struct control_call call = {"GET", arguments->operands[0], "/verify", NULL};
    CLEANUP(json_release) json_t *verdict = api_ask(arguments, &call, &error);
    if (!verdict)
        return api_failed(&error);
    if (!arguments_has(arguments, "json"))
        print_findings(call.name, json_object_get(verdict, "findings"));
    else if (api_print(verdict) != EXIT_SUCCESS)
        return EXIT_FAILURE;
    return json_is_true(json_object_get(verdict, "sound")) ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command command_verify = {
    .name = "verify",
    .operands = "NAME",
    .summary = "check a live sandbox's links, routes and ruleset",
    .description =
        "Reads them from the kernel and sends no packet. Prints each difference from what "
        "should be there, and exits 1 if there is one.",
    .examples = "postern verify job-7",
    .groups = (const struct flag_group[]){{"Flags", flags}, {0}},
    .operands_least = 1,
    .operands_most = 1,
    .run = run,
};
