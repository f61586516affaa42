#include "cli/files_flags.h"

#include "cli/flag_values.h"

#include <stdlib.h>

const struct flag files_flags[] = {
    {"write", "PATH", true, "let the command change this; all else is read-only, and ~ is empty"},
    {"read", "PATH", true, "let the command read this; otherwise as --write"},
    {"hide", "PATH", true, "keep the command from reading this"},
    {"home", "DIR", false, "keep the command's home folder here, from one run to the next"},
    {0},
};

bool files_flags_read(const struct arguments *arguments, struct files_request *request,
                      struct error *error)
{
    request->home = arguments_value(arguments, "home");
    for (size_t i = 0; i < FILE_ACCESS_COUNT; i++)
        if (!(request->paths[i] = flag_values(arguments, file_access_names[i], error)))
            return false;
    return true;
}

void files_flags_free(struct files_request *request)
{
    for (size_t i = 0; i < FILE_ACCESS_COUNT; i++)
        free(request->paths[i]);
}
