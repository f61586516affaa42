#include "cli/output.h"

#include "base/file.h"

#include <unistd.h>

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
