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

struct secret_draft *builder_secret_named(struct policy_builder *builder, struct text name,
                                          struct error *error)
{
    if (!variable_check(name, error))
        return NULL;
    for (size_t i = 0; i < builder->secret_count; i++) {
        if (text_equal(name, text_of(image_at(&builder->image, builder->secrets[i].name))))
            return &builder->secrets[i];
    }
    if (builder->secret_count == SECRETS_MAX) {
        error_set(error, "the policy has more than %d secrets; remove some", SECRETS_MAX);
        return NULL;
    }
    uint32_t kept = builder_keep(builder, name, error);
    if (!kept)
        return NULL;
    struct secret_draft *secret = &builder->secrets[builder->secret_count++];
    *secret = (struct secret_draft){.name = kept, .location = kept, .to = BUFFER(IMAGE_SIZE_MAX)};
    return secret;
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

bool builder_secret_from(struct policy_builder *builder, struct secret_draft *secret,
                         struct text from, struct error *error)
{
    CLEANUP(buffer_free) struct buffer path = BUFFER(PATH_MAX);
    struct text kind = text_trim(text_split(&from, ':'));
    struct text location = text_trim(from);
    if (text_equal_nocase(kind, TEXT("file"))) {
        uint32_t origin = builder->origin.name;
        if (!anchor_path(origin ? image_at(&builder->image, origin) : NULL, location, &path, error))
            return false;
        secret->source = SECRET_FROM_FILE;
        location = buffer_text(&path);
    } else if (!text_equal_nocase(kind, TEXT("env"))) {
        return error_set(error, "a policy never holds a secret's value; write env:NAME or "
                                "file:PATH to say where it is");
    } else if (!variable_check(location, error)) {
        return false;
    }
    secret->location = builder_keep(builder, location, error);
    return secret->location != 0;
}

bool builder_secret_to(struct policy_builder *builder, struct secret_draft *secret,
                       struct text rule, struct error *error)
{
    const struct rule *parsed = builder_add(builder, &secret->to, rule, NULL, error);
    if (!parsed)
        return false;
    return !rule_names_ports(parsed) || parsed->protocol == PROTOCOL_TLS ||
           error_set(error,
                     "rule '%s': a secret is sent only over TLS; write https:// before "
                     "the host",
                     parsed->text);
}

bool builder_secret_header(struct policy_builder *builder, struct secret_draft *secret,
                           struct text header, struct error *error)
{
    header = text_trim(header);
    if (!is_word(header, "-_."))
        return error_set(error, "this is not a header's name; write the name alone, as in "
                                "Authorization");
    if (methods_have(TEXT("host,content-length,transfer-encoding,connection,upgrade,te"), header))
        return error_set(error, "this header frames or routes the request; name another");
    uint32_t kept = builder_keep(builder, header, error);
    if (!kept)
        return false;
    char *lower = image_at(&builder->image, kept);
    for (char *byte = lower; *byte; byte++)
        *byte = ascii_lower(*byte);
    uint32_t *slot = secret->headers;
    while (*slot && strcmp(image_at(&builder->image, *slot), lower) < 0)
        slot++;
    if (*slot && strcmp(image_at(&builder->image, *slot), lower) == 0)
        return true;
    if (secret->headers[SECRET_HEADERS_MAX - 1])
        return error_set(error, "a secret has more than %d headers; remove some",
                         SECRET_HEADERS_MAX);
    memmove(slot + 1, slot, (size_t)(&secret->headers[SECRET_HEADERS_MAX] - slot) * sizeof *slot);
    *slot = kept;
    return true;
}

bool builder_secret(struct policy_builder *builder, struct text assignment, struct error *error)
{
    if (!text_has(assignment, '='))
        return error_set(error, "the rule is missing; write VAR=RULE, as in "
                                "GITHUB_TOKEN=api.github.com");
    struct secret_draft *secret =
        builder_secret_named(builder, text_trim(text_split(&assignment, '=')), error);
    return secret && builder_secret_to(builder, secret, assignment, error);
}
