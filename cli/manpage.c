/* Man pages, from the commands' own descriptions. */
#include "base/text.h"
#include "cli/commands.h"
#include "cli/help.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Text that roff shows as it is, and that can be pasted into a shell. */
static void print_literal(struct text text)
{
    static const char *const escapes[128] = {
        ['\\'] = "\\e",  ['-'] = "\\-",   ['\''] = "\\(aq", ['"'] = "\\(dq",
        ['`'] = "\\(ga", ['~'] = "\\(ti", ['^'] = "\\(ha",
    };
    if (text_starts(text, TEXT(".")))
        printf("\\&");
    for (size_t i = 0; i < text.length; i++) {
        unsigned char byte = (unsigned char)text.data[i];
        if (byte < ARRAY_LENGTH(escapes) && escapes[byte])
            printf("%s", escapes[byte]);
        else
            putchar(byte);
    }
}

static void print_lines(const char *text)
{
    for (struct text rest = text_of(text); rest.length;) {
        struct text line = text_split(&rest, '\n');
        if (line.length)
            print_literal(line);
        else
            printf(".sp");
        putchar('\n');
    }
}

static void print_head(const char *command, const char *summary)
{
    printf(".TH POSTERN%s", *command ? "\\-" : "");
    for (const char *letter = command; *letter; letter++)
        putchar(toupper((unsigned char)*letter));
    printf(" 1 \"\" \"Postern " POSTERN_VERSION "\"\n.nh\n.ad l\n");
    printf(".SH NAME\npostern%s%s \\- ", *command ? "\\-" : "", command);
    print_lines(summary);
}

static void print_flags(const struct flag_group *group)
{
    printf(".SS %s\n", group->title);
    for (const struct flag *flag = group->flags; flag->name; flag++) {
        printf(".TP\n\\fB\\-\\-");
        print_literal(text_of(flag->name));
        printf("\\fI%s", flag->value ? " " : "");
        print_literal(text_of(flag->value));
        printf("\\fR%s\n", flag->repeats ? " (may be repeated)" : "");
        print_lines(flag->help);
    }
}

static void print_examples(const char *examples)
{
    puts(".SH EXAMPLES");
    /* Filled, with a hanging indent, because a command may be wider than the terminal. */
    for (struct text rest = text_of(examples); rest.length;) {
        struct text line = text_split(&rest, '\n');
        printf(".in +4n\n.ti -4n\n%s", text_starts(line, TEXT("#")) ? "" : "\\fB");
        print_literal(line);
        puts("\\fR\n.in");
    }
}

static void print_command(const struct command *command)
{
    print_head(command->name, command->summary);
    printf(".SH SYNOPSIS\n.B postern %s\n%s", command->name, command->groups ? "[FLAGS]\n" : "");
    print_lines(command->operands);
    puts(".SH DESCRIPTION");
    print_lines(command->description ? command->description : command->summary);
    if (command->groups)
        puts(".SH OPTIONS");
    for (const struct flag_group *group = command->groups; group && group->title; group++)
        print_flags(group);
    print_examples(command->examples);
    puts(".SH SEE ALSO\n.BR postern (1)");
}

static void print_overview(void)
{
    print_head("", "egress gateway for sandboxes that run untrusted code");
    puts(".SH SYNOPSIS\n.B postern\nCOMMAND [FLAGS] ...\n.SH DESCRIPTION");
    print_lines(HELP_PURPOSE);
    puts(".SH COMMANDS");
    for (const struct command *const *command = commands; *command; command++) {
        if (!(*command)->summary)
            continue;
        printf(".TP\n.BR postern\\-%s (1)\n", (*command)->name);
        print_lines((*command)->summary);
    }
    print_examples(HELP_EXAMPLE);
    puts(".SH SEE ALSO\nThe manual, which also covers policies and the log, is in\n"
         ".I share/doc/postern\nunder the installation\\(aqs prefix.");
}

static int run(const struct arguments *arguments)
{
    const char *page = arguments->operands[0];
    if (page && strcmp(page, "postern") == 0) {
        print_overview();
        return EXIT_SUCCESS;
    }
    if (!page)
        puts("postern");
    for (const struct command *const *command = commands; *command; command++) {
        char name[64];
        (void)snprintf(name, sizeof name, "postern-%s", (*command)->name);
        if ((*command)->summary && !page) {
            puts(name);
        } else if ((*command)->summary && strcmp(page, name) == 0) {
            print_command(*command);
            return EXIT_SUCCESS;
        }
    }
    return page ? arguments_misuse(arguments, "there is no page '%s'", page) : EXIT_SUCCESS;
}

const struct command command_manual = {
    .name = "manual",
    .operands = "[PAGE]",
    .description = "Prints a man page, or lists them. 'make install' calls this.",
    .examples = "postern manual postern-run | man -l -",
    .operands_most = 1,
    .run = run,
};
