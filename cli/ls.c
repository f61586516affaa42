#include "audit/humanize.h"
#include "base/clock.h"
#include "cli/api_client.h"
#include "cli/commands.h"
#include "supervisor/hold.h"
#include "supervisor/json_util.h"
#include "supervisor/run/sockets.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

static const struct flag flags[] = {
    {"json", NULL, false, "print an array, with labels, grants and exact counts"},
    CONTROL_FLAG,
    {0},
};

static const char *shown(const json_t *sandbox, const char *key)
{
    const char *value = json_member_string(sandbox, key);
    return value ? value : "-";
}

static void add_grant(const json_t *grant, struct buffer *out)
{
    const char *preset = json_member_string(grant, "preset");
    const char *ports = json_member_string(grant, "publish");
    uint64_t expires = json_member_number(grant, "expires_ms");
    uint64_t now = clock_wall_ms();
    buffer_add(out, preset ? TEXT("--preset ") : ports ? TEXT("--publish ") : TEXT(""));
    buffer_add_printable(out, text_of(preset ? preset : ports ? ports : shown(grant, "rule")));
    uint64_t seconds = expires > now ? (expires - now + 999) / 1000 : 0;
    if (seconds >= 120)
        buffer_format(out, " (%" PRIu64 " min left)", (seconds + 30) / 60);
    else if (expires)
        buffer_format(out, " (%" PRIu64 " s left)", seconds);
}

/*
 * On a terminal each grant has its own line. Otherwise grants end the sandbox's row, so a script
 * gets one line for each sandbox.
 */
static void print_grants(const json_t *grants)
{
    CLEANUP(buffer_free) struct buffer out = BUFFER(POLICY_TEXT_MAX);
    bool on_terminal = isatty(STDOUT_FILENO);
    for (size_t i = 0; i < json_array_size(grants); i++) {
        buffer_add(&out, on_terminal ? TEXT("\n  granted ") : i ? TEXT("; ") : TEXT("  granted "));
        add_grant(json_array_get(grants, i), &out);
    }
    printf("%.*s\n", TEXT_ARGUMENTS(buffer_text(&out)));
}

static void print_row(const json_t *sandbox, int name_width)
{
    const json_t *totals = json_object_get(sandbox, "totals");
    printf("%-*s  %-8s  %-7s  %-12.12s  %6zu  %6" PRIu64 "  %7" PRIu64 "  %10s  %10s  %7" PRIu64,
           name_width, shown(sandbox, "name"), shown(sandbox, "state"), shown(sandbox, "mode"),
           shown(sandbox, "policy_sha256"), json_array_size(json_object_get(sandbox, "grants")),
           json_member_number(sandbox, "flows_open"), json_member_number(totals, "flows"),
           humanize_bytes(json_member_number(totals, "bytes_out")).text,
           humanize_bytes(json_member_number(totals, "bytes_in")).text,
           json_member_number(totals, "denied"));
    print_grants(json_object_get(sandbox, "grants"));
}

static void print_table(const json_t *sandboxes)
{
    size_t width = TEXT("NAME").length;
    for (size_t i = 0; i < json_array_size(sandboxes); i++) {
        size_t length = text_of(shown(json_array_get(sandboxes, i), "name")).length;
        width = length > width ? length : width;
    }
    printf("%-*s  %-8s  %-7s  %-12s  %6s  %6s  %7s  %10s  %10s  %7s\n", (int)width, "NAME", "STATE",
           "MODE", "POLICY", "GRANTS", "OPEN", "FLOWS", "OUT", "IN", "DENIED");
    for (size_t i = 0; i < json_array_size(sandboxes); i++)
        print_row(json_array_get(sandboxes, i), (int)width);
}

static int run(const struct arguments *arguments)
{
    struct control_call call = {"GET", NULL, "/sandboxes", NULL};
    CLEANUP(api_list_free) struct api_list list = {.call = &call, .key = "sandboxes"};
    run_sockets_remove_dead();
    api_gather(arguments, &list);
    bool failed = list.visitor.failed;
    if (list.held || (!arguments_has(arguments, "control") && hold_is_saved_for_user()))
        warn_user(HOLD_WARNING);
    if (failed && json_array_size(list.items) == 0)
        return EXIT_FAILURE;
    if (arguments_has(arguments, "json"))
        failed |= api_print(list.items) != EXIT_SUCCESS;
    else
        print_table(list.items);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command command_ls = {
    .name = "ls",
    .summary = "list the daemon's sandboxes and the named runs",
    .examples = "postern ls\npostern ls --json",
    .groups = (const struct flag_group[]){{"Flags", flags}, {0}},
    .run = run,
};
