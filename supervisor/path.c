#include "supervisor/path.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

bool path_format(struct path *path, struct error *error, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    int length = vsnprintf(path->text, sizeof path->text, format, values);
    va_end(values);
    return (length >= 0 && length < PATH_MAX) ||
           error_set(error, "the path %.80s... is too long; choose a shorter one", path->text);
}

bool path_absolute(struct path *path, const char *given, struct error *error)
{
    if (given[0] == '\0')
        return error_set(error, "an empty path names no file");
    if (given[0] == '/')
        return path_format(path, error, "%s", given);
    struct path here;
    if (!getcwd(here.text, sizeof here.text))
        return error_system(error, "cannot find the working folder, which %s is in", given);
    return path_format(path, error, "%s/%s", here.text, given);
}

bool path_beside_program(struct path *path, const char *name, struct error *error)
{
    struct path self = {""};
    if (readlink("/proc/self/exe", self.text, sizeof self.text - 1) <= 0)
        return error_system(error, "cannot find Postern's own program in /proc");
    *strrchr(self.text, '/') = '\0';
    return path_format(path, error, "%s/%s", self.text, name);
}

struct path path_parent(const struct path *path)
{
    struct path parent = *path;
    char *slash = strrchr(parent.text, '/');
    INVARIANT(slash);
    slash[slash == parent.text] = '\0';
    return parent;
}

bool name_check(const char *name, struct error *error)
{
    struct text text = text_of(name);
    bool plain = text.length > 0 && text.length <= SANDBOX_NAME_MAX;
    for (size_t i = 0; plain && i < text.length; i++)
        plain = ascii_is_letter(name[i]) || ascii_is_digit(name[i]) ||
                (i > 0 && strchr("._-", name[i]));
    return plain ||
           error_set(error,
                     "'%.*s' cannot be a sandbox's name; use up to %d letters, digits, "
                     "'.', '_' and '-', starting with a letter or digit",
                     TEXT_ARGUMENTS(text_head(text, SANDBOX_NAME_MAX + 1)), SANDBOX_NAME_MAX);
}
