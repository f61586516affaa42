#include "cli/command.h"

#include "base/file.h"
#include "base/text.h"
#include "cli/help.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXIT_WRAPPER_FAILED 125

const char *arguments_next(const struct arguments *arguments, const char *name, size_t *position)
{
    while (*position < arguments->given_count) {
        const struct argument *given = &arguments->given[(*position)++];
        if (strcmp(given->flag->name, name) == 0)
            return given->value;
    }
    return NULL;
}

const char *arguments_value(const struct arguments *arguments, const char *name)
{
    size_t position = 0;
    return arguments_next(arguments, name, &position);
}

bool arguments_has(const struct arguments *arguments, const char *name)
{
    return arguments_value(arguments, name) != NULL;
}

int arguments_misuse(const struct arguments *arguments, const char *format, ...)
{
    char message[2048];
    va_list values;
    va_start(values, format);
    (void)vsnprintf(message, sizeof message, format, values);
    va_end(values);
    warn_user("%s\nSee 'postern %s --help'.", message, arguments->command->name);
    return arguments->command->wraps ? EXIT_WRAPPER_FAILED : EXIT_USAGE;
}

#define FLAGS_MAX 64

static const struct flag *flag_find(const struct command *command, struct text word,
                                    struct error *error)
{
    struct text name = text_skip(word, text_starts(word, TEXT("--")) ? 2 : 1);
    const char *names[FLAGS_MAX];
    size_t count = 0;
    for (const struct flag_group *group = command->groups; group && group->title; group++) {
        for (const struct flag *flag = group->flags; flag->name; flag++) {
            if (text_starts(word, TEXT("--")) && text_equal(name, text_of(flag->name)))
                return flag;
            INVARIANT(count < FLAGS_MAX);
            names[count++] = flag->name;
        }
    }
    error_set(error, "%s has no flag %.*s", command->name, TEXT_ARGUMENTS(word));
    const char *nearest = text_nearest(name, names, count);
    if (nearest)
        error_remedy(error, "did you mean --%s?", nearest);
    return NULL;
}

/* Takes the flag at words[*at], and its value, which may be the next word. */
static bool take_flag(struct arguments *arguments, char **words, int *at, struct error *error)
{
    const char *word = words[*at];
    const char *equals = strchr(word, '=');
    struct text spelled = text_of(word);
    const struct flag *flag = flag_find(arguments->command, text_split(&spelled, '='), error);
    if (!flag)
        return false;
    if (!flag->value && equals)
        return error_set(error, "--%s takes no value", flag->name);
    if (flag->value && !flag->repeats && arguments_has(arguments, flag->name))
        return error_set(error, "--%s is given twice; give it once", flag->name);
    const char *value = !flag->value ? "" : equals ? equals + 1 : words[++*at];
    if (!value || (!equals && strncmp(value, "--", 2) == 0))
        return error_set(error, "--%s needs a value: --%s %s", flag->name, flag->name, flag->value);
    arguments->given[arguments->given_count++] = (struct argument){flag, value};
    return true;
}

static bool check_operands(const struct arguments *arguments, struct error *error)
{
    const struct command *command = arguments->command;
    if (arguments->operand_count < command->operands_least)
        return error_set(error, "%s needs more: postern %s %s", command->name, command->name,
                         command->operands);
    if (arguments->operand_count > command->operands_most)
        return error_set(error, "%s does not expect '%s'", command->name,
                         arguments->operands[command->operands_most]);
    return true;
}

static int parse_and_run(struct arguments arguments, int count, char **words)
{
    const struct command *command = arguments.command;
    struct error error;
    bool flags_ended = false;
    for (int at = 0; at < count; at++) {
        char *word = words[at];
        if (flags_ended || word[0] != '-' || word[1] == '\0') {
            arguments.operands[arguments.operand_count++] = word;
            flags_ended |= command->wraps;
        } else if (strcmp(word, "--") == 0) {
            flags_ended = true;
        } else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0) {
            help_command(command);
            return EXIT_SUCCESS;
        } else if (!take_flag(&arguments, words, &at, &error)) {
            return arguments_misuse(&arguments, "%s", error.message);
        }
    }
    if (!check_operands(&arguments, &error))
        return arguments_misuse(&arguments, "%s", error.message);
    return command->run(&arguments);
}

int command_line_run(const struct command *command, int count, char **words)
{
    struct argument *given = calloc((size_t)count + 1, sizeof *given);
    char **operands = calloc((size_t)count + 1, sizeof *operands);
    struct arguments arguments = {.command = command, .given = given, .operands = operands};
    int status = given && operands ? parse_and_run(arguments, count, words)
                                   : arguments_misuse(&arguments, "out of memory");
    free(given);
    free(operands);
    return status;
}

bool output_write(const struct buffer *answer)
{
    struct error error;
    if (answer->failed)
        error_memory(&error);
    else if (!file_write_fd(STDOUT_FILENO, buffer_text(answer)))
        error_system(&error, "cannot write to standard output");
    else
        return true;
    warn_user("%s", error.message);
    return false;
}
