/* Defining secrets. No message here quotes what might be a secret's value, typed by mistake. */
#include "rules/builder.h"
#include "rules/method.h"

#include "base/utf8.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define WORD_LENGTH_MAX 128

static bool is_word(struct text text, const char *punctuation)
{
    for (size_t i = 0; i < text.length; i++) {
        char byte = text.data[i];
        if (!ascii_is_letter(byte) && !ascii_is_digit(byte) &&
            !text_has(text_of(punctuation), byte))
            return false;
    }
    return text.length > 0 && text.length <= WORD_LENGTH_MAX;
}

static bool variable_check(struct text name, struct error *error)
{
    return (is_word(name, "_") && !ascii_is_digit(name.data[0])) ||
           error_set(error,
                     "this is not a variable's name; write up to %d letters, digits and _, "
                     "with no $, as in GITHUB_TOKEN",
                     WORD_LENGTH_MAX);
}

struct layer_secret *builder_secret_named(struct policy_builder *builder, struct text name,
                                          struct error *error)
{
    struct layer *layer = builder->layer;
    if (!variable_check(name, error))
        return NULL;
    for (size_t i = 0; i < layer->secret_count; i++) {
        if (text_equal(name, text_of(layer->secrets[i].name)))
            return &layer->secrets[i];
    }
    if (layer->secret_count == SECRETS_MAX) {
        error_set(error, "the policy has more than %d secrets; remove some", SECRETS_MAX);
        return NULL;
    }
    const char *kept = layer_keep(layer, name, error);
    struct layer_secret *secrets =
        kept ? reallocarray(layer->secrets, layer->secret_count + 1, sizeof *secrets) : NULL;
    if (!secrets) {
        error_memory(error);
        return NULL;
    }
    layer->secrets = secrets;
    secrets[layer->secret_count] = (struct layer_secret){.name = kept, .location = kept};
    return &secrets[layer->secret_count++];
}

static bool anchor_path(const char *policy_path, struct text path, struct buffer *out,
                        struct error *error)
{
    const char *slash = policy_path ? strrchr(policy_path, '/') : NULL;
    if (text_starts(path, TEXT("~/"))) {
        const char *home = getenv("HOME");
        if (!home || home[0] != '/')
            return error_set(error, "HOME does not say where ~ is; write the whole path");
        buffer_add(out, text_of(home));
        path = text_skip(path, 1);
    } else if (slash && !text_starts(path, TEXT("/"))) {
        buffer_add(out, (struct text){policy_path, (size_t)(slash - policy_path) + 1});
    }
    buffer_add(out, path);
    if (path.length == 0 || out->failed || text_has(path, '\0') || !utf8_valid(buffer_text(out)))
        return error_set(error, "the path is empty, too long or not UTF-8; write file:PATH");
    return true;
}

bool builder_secret_from(struct policy_builder *builder, struct layer_secret *secret,
                         struct text from, struct error *error)
{
    CLEANUP(buffer_free) struct buffer path = BUFFER(PATH_MAX);
    struct text kind = text_trim(text_split(&from, ':'));
    struct text location = text_trim(from);
    if (text_equal_nocase(kind, TEXT("file"))) {
        if (!anchor_path(builder->origin.name, location, &path, error))
            return false;
        secret->source = SECRET_FROM_FILE;
        location = buffer_text(&path);
    } else if (!text_equal_nocase(kind, TEXT("env"))) {
        return error_set(error, "a policy never holds a secret's value; write env:NAME or "
                                "file:PATH to say where it is");
    } else if (!variable_check(location, error)) {
        return false;
    }
    secret->location = layer_keep(builder->layer, location, error);
    return secret->location != NULL;
}

bool builder_secret_to(struct policy_builder *builder, struct layer_secret *secret,
                       struct text rule, struct error *error)
{
    struct rule *parsed = rule_parse(rule, error);
    if (!builder_add(builder, &secret->to, parsed, error))
        return false;
    return parsed->port == 0 || parsed->protocol == PROTOCOL_TLS ||
           error_set(error,
                     "rule '%s': a secret is sent only over TLS; write https:// before "
                     "the host",
                     parsed->text);
}

bool builder_secret_header(struct policy_builder *builder, struct layer_secret *secret,
                           struct text header, struct error *error)
{
    header = text_trim(header);
    if (!is_word(header, "-_."))
        return error_set(error, "this is not a header's name; write the name alone, as in "
                                "Authorization");
    if (methods_have(TEXT("host,content-length,transfer-encoding,connection,upgrade,te"), header))
        return error_set(error, "this header frames or routes the request; name another");
    char *lower = layer_keep(builder->layer, header, error);
    if (!lower)
        return false;
    for (char *byte = lower; *byte; byte++)
        *byte = ascii_lower(*byte);
    const char **slot = secret->headers;
    while (*slot && strcmp(*slot, lower) < 0)
        slot++;
    if (*slot && strcmp(*slot, lower) == 0)
        return true;
    if (secret->headers[SECRET_HEADERS_MAX - 1])
        return error_set(error, "a secret has more than %d headers; remove some",
                         SECRET_HEADERS_MAX);
    for (const char *moving = lower; moving; slot++) {
        const char *displaced = *slot;
        *slot = moving;
        moving = displaced;
    }
    return true;
}

bool builder_secret(struct policy_builder *builder, struct text assignment, struct error *error)
{
    if (!text_has(assignment, '='))
        return error_set(error, "the rule is missing; write VAR=RULE, as in "
                                "GITHUB_TOKEN=api.github.com");
    struct layer_secret *secret =
        builder_secret_named(builder, text_trim(text_split(&assignment, '=')), error);
    return secret && builder_secret_to(builder, secret, assignment, error);
}
