#include "base/json.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/commands.h"
#include "cli/help.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define COMMANDS_MAX 32

/*
 * If descriptor 0, 1 or 2 were closed, the log or a socket would get its number, and the workload
 * would inherit it.
 */
static bool standard_descriptors_open(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return false;
    return true;
}

static const struct command *command_find(const char *name)
{
    const char *names[COMMANDS_MAX];
    size_t count = 0;
    for (const struct command *const *command = commands; *command; command++) {
        if (strcmp((*command)->name, name) == 0)
            return *command;
        INVARIANT(count < COMMANDS_MAX);
        if ((*command)->summary)
            names[count++] = (*command)->name;
    }
    const char *nearest = text_nearest(text_of(name), names, count);
    if (nearest)
        warn_user("there is no command '%s'; did you mean '%s'?", name, nearest);
    else
        warn_user("there is no command '%s'; 'postern --help' lists them", name);
    return NULL;
}

static int dispatch(int count, char **words)
{
    if (count == 0) {
        help_overview(stderr);
        return EXIT_USAGE;
    }
    if (strcmp(words[0], "--version") == 0) {
        puts("postern " POSTERN_VERSION);
        return EXIT_SUCCESS;
    }
    bool help = !strcmp(words[0], "--help") || !strcmp(words[0], "-h") || !strcmp(words[0], "help");
    if (help && count == 1) {
        help_overview(stdout);
        return EXIT_SUCCESS;
    }
    const struct command *command = command_find(words[help]);
    if (!command)
        return EXIT_USAGE;
    if (!help)
        return command_line_run(command, count - 1, words + 1);
    help_command(command);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    if (argc < 1 || !standard_descriptors_open())
        return EXIT_USAGE;
    json_wipe_on_free();
    int status = dispatch(argc - 1, argv + 1);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == EXIT_SUCCESS) {
        warn_user("cannot write the output; check the disk or the pipe that it goes to");
        return EXIT_FAILURE;
    }
    return status;
}
