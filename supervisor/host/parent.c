#include "supervisor/host/parent.h"

#include "base/base64.h"
#include "supervisor/host/secrets.h"

#include <stdlib.h>
#include <string.h>

#define CREDENTIALS_MAX 4096

struct credentials_place parent_credentials_place(const struct parent_settings *settings)
{
    const char *given = settings->credentials;
    if (!given)
        return (struct credentials_place){SECRET_FROM_ENVIRONMENT, PARENT_CREDENTIALS_VARIABLE};
    if (text_starts(text_of(given), TEXT("env:")))
        return (struct credentials_place){SECRET_FROM_ENVIRONMENT, given + strlen("env:")};
    bool prefixed = text_starts(text_of(given), TEXT("file:"));
    return (struct credentials_place){SECRET_FROM_FILE, given + (prefixed ? strlen("file:") : 0)};
}

/* No message quotes the URL before it is known to hold no password. */
static bool parse_url(const char *url, struct host *host, uint16_t *port, struct error *error)
{
    struct text rest = text_trim(text_of(url));
    if (text_has(rest, '@'))
        return error_set(error, "--parent-proxy holds a password, which every user of this machine "
                                "could read; put USER:PASSWORD in $" PARENT_CREDENTIALS_VARIABLE
                                ", or in a file named by --parent-credentials");
    if (text_starts_nocase(rest, TEXT("http://")))
        rest = text_skip(rest, strlen("http://"));
    struct text authority = text_split(&rest, '/');
    if (rest.length == 0 && host_parse_authority(authority, 80, host, port))
        return true;
    return error_set(error, "--parent-proxy %s is not an HTTP proxy's URL; write http://HOST:PORT",
                     url);
}

/* Appends the canonical spelling of a name, .name, *.name, address or range. */
static bool add_exception(struct buffer *list, struct text given, struct error *error)
{
    struct address_range range;
    struct host host;
    size_t prefix = text_starts(given, TEXT("*.")) ? 2 : text_starts(given, TEXT("."));
    if (range_parse(given, &range))
        buffer_format(list, "%s,", range_format(&range).text);
    else if (host_parse(text_skip(given, prefix), &host) && !(prefix && host.address.version))
        buffer_format(list, "%.*s%s,", (int)prefix, given.data, host.text);
    else
        return error_set(error,
                         "--no-parent %.*s makes no sense; write a name, .name, *.name or CIDR",
                         TEXT_ARGUMENTS(given));
    return true;
}

static bool parse_exceptions(const char *const *given, struct buffer *list, struct error *error)
{
    for (size_t count = 0; *given; given++) {
        struct text rest = text_of(*given);
        while (rest.length) {
            struct text item = text_trim(text_split(&rest, ','));
            if (item.length && !add_exception(list, item, error))
                return false;
            if (item.length && ++count > PARENT_EXCEPTIONS_MAX)
                return error_set(error, "more than %d --no-parent exceptions; use .name or a range",
                                 PARENT_EXCEPTIONS_MAX);
        }
    }
    return true;
}

static bool read_credentials(const struct parent_settings *settings, json_t **credentials,
                             struct error *error)
{
    struct credentials_place place = parent_credentials_place(settings);
    if (!settings->credentials && text_of(getenv(place.location)).length == 0)
        return true;
    *credentials = secret_read(place.source, place.location, error);
    if (!*credentials)
        return error_prefix(error, "cannot read the parent proxy's credentials");
    struct text value = text_of(json_string_value(*credentials));
    return (text_has(value, ':') && value.length <= CREDENTIALS_MAX) ||
           error_set(error,
                     "the parent proxy's credentials in %s must be USER:PASSWORD, of at most "
                     "%d bytes",
                     place.location, CREDENTIALS_MAX);
}

static bool parse_dial(const char *given, enum parent_dial *dial, struct error *error)
{
    if (!given || strcmp(given, "address") == 0)
        *dial = PARENT_ADDRESS;
    else if (strcmp(given, "name") == 0)
        *dial = PARENT_NAME;
    else if (strcmp(given, "unresolved") == 0)
        *dial = PARENT_UNRESOLVED;
    else
        return error_set(error, "there is no --parent-dial %s; choose address, name or unresolved",
                         given);
    return true;
}

bool parent_load(struct parent_config *config, const struct parent_settings *settings,
                 struct parent_command *command, struct error *error)
{
    config->authorization = config->exceptions = BUFFER(CHANNEL_MESSAGE_MAX);
    if (!parse_dial(settings->dial, &command->dial, error) ||
        !parse_url(settings->url, &command->host, &command->port, error) ||
        !parse_exceptions(settings->exceptions, &config->exceptions, error) ||
        !read_credentials(settings, &config->credentials, error))
        return false;
    if (config->credentials) {
        buffer_add(&config->authorization, TEXT("Proxy-Authorization: Basic "));
        base64_encode(&config->authorization, text_of(json_string_value(config->credentials)));
        buffer_add(&config->authorization, (struct text){"\r\n", sizeof "\r\n"});
    }
    buffer_add_byte(&config->exceptions, '\0');
    command->authorization = buffer_text(&config->authorization).length
                                 ? buffer_text(&config->authorization).data
                                 : NULL;
    command->exceptions = buffer_text(&config->exceptions).data;
    return !(config->authorization.failed || config->exceptions.failed) || error_memory(error);
}

void parent_free(struct parent_config *config)
{
    json_decref(config->credentials);
    buffer_free(&config->authorization);
    buffer_free(&config->exceptions);
}
