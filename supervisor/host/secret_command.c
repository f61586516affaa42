#include "supervisor/host/secret_command.h"

#include "audit/rfc3339.h"
#include "base/clock.h"
#include "base/json.h"
#include "supervisor/host/secrets.h"
#include "supervisor/host/user_command.h"
#include "supervisor/json_util.h"

/* The year 5138 in seconds, so a larger number is in another unit. */
#define UNIX_SECONDS_MAX 1e11

static bool run(const struct secret_command *command, struct buffer *output, struct error *error)
{
    CLEANUP(user_free) struct workload_user user;
    const struct user_command shell = {.argv =
                                           (const char *[]){"/bin/sh", "-c", command->text, NULL},
                                       .variables = command->variables,
                                       .user = &user,
                                       .attended = command->attended};
    return user_choose(&user, NULL, error) &&
           user_command_run(&shell, SECRET_COMMAND_SECONDS * 1000, command->cancel_fd, output,
                            error);
}

static bool read_expiry(const json_t *given, uint64_t *expires_ms, struct error *error)
{
    double seconds = json_number_value(given);
    if (!given || json_is_null(given))
        return true;
    if (seconds > 0 && seconds < UNIX_SECONDS_MAX)
        *expires_ms = (uint64_t)(seconds * 1000);
    else if (!rfc3339_parse(text_of(json_string_value(given)), expires_ms))
        return error_set(error, "the command's `expires_at` is not a time; print one like "
                                "2026-01-05T10:00:00Z, or seconds since 1970");
    return *expires_ms > clock_wall_ms() ||
           error_set(error, "the command printed a token that expired at %s",
                     rfc3339_format(*expires_ms).text);
}

json_t *secret_command_run(const struct secret_command *command, uint64_t *expires_ms,
                           struct error *error)
{
    CLEANUP(buffer_wipe) struct buffer output = BUFFER(SECRET_COMMAND_OUTPUT_MAX + 1);
    *expires_ms = 0;
    secrets_forbid_core_files();
    if (!run(command, &output, error))
        return NULL;
    struct text text = text_trim(buffer_text(&output));
    CLEANUP(json_release) json_t *object = NULL;
    if (text_starts(text, TEXT("{"))) {
        object = json_from_text(text, 0, NULL);
        text = text_of(json_member_string(object, "token"));
        if (!text.length) {
            error_set(error, "the command's output is not JSON with a `token`; print that, or "
                             "the value alone");
            return NULL;
        }
        if (!read_expiry(json_object_get(object, "expires_at"), expires_ms, error))
            return NULL;
    }
    return secret_from_output(text, error);
}
