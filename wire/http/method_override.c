#include "wire/http/method_override.h"

#include "wire/http/syntax.h"

#define PARAMETER_NAME_MAX 64

/* PHP reads ".method", "+_method" and "_method%00x" as _method; "_method[x]" is an array of it. */
static bool parameter_overrides_method(struct text name)
{
    char letters[PARAMETER_NAME_MAX];
    struct text word = {letters, 0};
    bool marked = false;
    while (name.length && word.length < sizeof letters) {
        char byte = query_take_byte(&name);
        if (ascii_is_letter(byte) || ascii_is_digit(byte))
            letters[word.length++] = byte;
        else if (word.length == 0)
            marked = true;
        else if (byte == '[' || byte == '\0')
            break;
    }
    return (marked && (text_equal_nocase(word, TEXT("method")) ||
                       text_equal_nocase(word, TEXT("httpmethod")))) ||
           field_role_of(word) == FIELD_METHOD_OVERRIDE;
}

static bool has_override(const struct message *request, bool (*counts)(struct text method))
{
    for (size_t i = 0; i < request->field_count; i++)
        if (field_role_of(request->fields[i].name) == FIELD_METHOD_OVERRIDE &&
            counts(request->fields[i].value))
            return true;
    struct text query = query_of(request->target);
    for (struct text name, value; query_next(&query, &name, &value);)
        if (parameter_overrides_method(name) && counts(value))
            return true;
    return false;
}

static bool is_any(struct text method UNUSED)
{
    return true;
}

bool message_overrides_method(const struct message *request)
{
    return has_override(request, is_any);
}

/* Anywhere in the text, since a server may trim it or read it as a list. */
static bool names_trace(struct text method)
{
    const struct text stem = TEXT("trac");
    size_t matched = 0;
    while (method.length && matched < stem.length) {
        char byte = ascii_lower(query_take_byte(&method));
        matched = byte == stem.data[matched] ? matched + 1 : byte == stem.data[0];
    }
    return matched == stem.length;
}

bool request_is_trace(const struct message *request)
{
    return names_trace(request->method) || has_override(request, names_trace);
}
