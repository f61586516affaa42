#include "cli/help.h"

#include "base/text.h"
#include "cli/commands.h"

#define WIDTH 80
#define FLAG_COLUMN 28

/* Word-wraps `text`, starting at `column`. A blank line separates paragraphs. */
static void print_filled(const char *text, size_t column, size_t indent)
{
    for (struct text rest = text_trim(text_of(text)); rest.length;) {
        size_t end = size_min(text_find(rest, ' '), text_find(rest, '\n'));
        if (end && column > indent && column + 1 + end > WIDTH) {
            putchar('\n');
            column = 0;
        }
        size_t gap = column < indent ? indent - column : column > indent;
        if (end) {
            printf("%*s%.*s", (int)gap, "", TEXT_ARGUMENTS(text_head(rest, end)));
            column += gap + end;
        }
        if (text_starts(text_skip(rest, end), TEXT("\n\n"))) {
            printf("\n\n");
            column = 0;
        }
        rest = text_skip(rest, end + 1);
    }
    putchar('\n');
}

static void print_flag(const struct flag *flag)
{
    int column = printf("  --%s%s%s%s", flag->name, flag->value ? " " : "",
                        flag->value ? flag->value : "", flag->repeats ? " ..." : "");
    if (column < 0 || column > FLAG_COLUMN - 2) {
        putchar('\n');
        column = 0;
    }
    print_filled(flag->help, (size_t)column, FLAG_COLUMN);
}

void help_command(const struct command *command)
{
    const char *operands = command->operands ? command->operands : "";
    printf("Usage: postern %s%s%s%s\n\n", command->name, command->groups ? " [FLAGS]" : "",
           *operands ? " " : "", operands);
    print_filled(command->description ? command->description : command->summary, 0, 0);
    for (const struct flag_group *group = command->groups; group && group->title; group++) {
        printf("\n%s:\n", group->title);
        for (const struct flag *flag = group->flags; flag->name; flag++)
            print_flag(flag);
    }
    printf("\nExamples:\n");
    for (struct text rest = text_of(command->examples); rest.length;) {
        struct text line = text_split(&rest, '\n');
        printf("  %.*s\n", TEXT_ARGUMENTS(line));
    }
}

void help_overview(FILE *out)
{
    (void)fputs(HELP_PURPOSE "\n\nUsage: postern COMMAND [FLAGS] ...\n\nCommands:\n", out);
    for (const struct command *const *command = commands; *command; command++)
        if ((*command)->summary)
            (void)fprintf(out, "  %-9s %s\n", (*command)->name, (*command)->summary);
    (void)fputs("\nExample:\n  " HELP_EXAMPLE "\n"
                "\n'postern COMMAND --help' describes one command; 'postern --version' gives the "
                "version.\n",
                out);
}
