#include "cli/log_flags.h"

#include "audit/rfc3339.h"
#include "base/clock.h"

#include <stdlib.h>
#include <string.h>

const struct flag log_flags[] = {
    {"sandbox", "NAME", true, "only sandboxes with this name or id"},
    {"label", "K=V", true, "only sandboxes with this label"},
    {"since", "TIME", false, "from this time on: 2026-01-05, 2026-01-05T10:00Z, or 2h for ago"},
    {"until", "TIME", false, "before this time"},
    {0},
};

static bool read_terms(const struct arguments *arguments, const char *flag, const char **terms,
                       size_t *count, struct error *error)
{
    size_t position = 0;
    for (const char *term; (term = arguments_next(arguments, flag, &position));) {
        if (*count == FILTER_TERMS_MAX)
            return error_set(error, "--%s can be given %d times at most", flag, FILTER_TERMS_MAX);
        terms[(*count)++] = term;
    }
    return true;
}

static bool read_time(const struct arguments *arguments, const char *flag, uint64_t *time_ms,
                      struct error *error)
{
    const char *value = arguments_value(arguments, flag);
    if (!value)
        return true;
    if (!rfc3339_parse_relative(text_of(value), clock_wall_ms(), time_ms))
        return error_set(error,
                         "--%s: '%s' is not a time; write 2026-01-05, 2026-01-05T10:00Z, "
                         "or a span before now, such as 30m, 2h or 7d",
                         flag, value);
    /* Zero would mean that the flag was not given. */
    *time_ms += *time_ms == 0;
    return true;
}

static bool read_filter(const struct arguments *arguments, struct log_filter *filter,
                        struct error *error)
{
    if (!read_terms(arguments, "sandbox", filter->sandboxes, &filter->sandbox_count, error) ||
        !read_terms(arguments, "label", filter->labels, &filter->label_count, error) ||
        !read_time(arguments, "since", &filter->since, error) ||
        !read_time(arguments, "until", &filter->until, error))
        return false;
    for (size_t i = 0; i < filter->label_count; i++)
        if (!strchr(filter->labels[i], '='))
            return error_set(error, "--label: write KEY=VALUE, not '%s'", filter->labels[i]);
    return !filter->until || filter->since < filter->until ||
           error_set(error, "--since must be earlier than --until");
}

int log_flags_read(const struct arguments *arguments, struct log_input *input)
{
    struct error error;
    *input = (struct log_input){.paths = (const char *const *)arguments->operands,
                                .path_count = arguments->operand_count,
                                .progress = true};
    return read_filter(arguments, &input->filter, &error)
               ? 0
               : arguments_misuse(arguments, "%s", error.message);
}

int log_flags_choose(const struct arguments *arguments, struct log_choice *choice)
{
    struct error error;
    int status = log_flags_read(arguments, &choice->input);
    if (status || choice->input.path_count ||
        runs_choose_latest(&choice->runs, &choice->input, &error))
        return status;
    warn_user("%s", error.message);
    return EXIT_FAILURE;
}
