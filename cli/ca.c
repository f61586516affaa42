#include "cli/command.h"
#include "supervisor/certs_loader.h"

#include <stdlib.h>
#include <string.h>

static int ca_run(const struct arguments *arguments)
{
    const char *action = arguments->operands[0], *folder = arguments->operands[1];
    if (strcmp(action, "init") != 0)
        return arguments_misuse(arguments, "\"%s\" is not an action; the only one is init", action);
    struct error error;
    const struct certs_module *certs = certs_load(&error);
    struct ca *authority = certs ? certs->ca_create(folder, &error) : NULL;
    if (!authority) {
        warn_user("%s", error.message);
        return EXIT_FAILURE;
    }
    certs->ca_free(authority);
    warn_user("made a CA, valid for ten years; use it with --ca %s", folder);
    return EXIT_SUCCESS;
}

const struct command command_ca = {
    .name = "ca",
    .operands = "init DIR",
    .summary = "make a lasting certificate authority for inspection",
    .description =
        "Writes a new P-256 key to DIR/" CA_KEY_FILE " and its certificate to "
        "DIR/" CA_CERTIFICATE_FILE ", and never replaces either. Without --ca, Postern makes "
        "a CA of its own when it needs one; a lasting one is for clients that must be told of it "
        "ahead, such as a browser profile or a VM image. To use your organisation's intermediate "
        "instead, save its key and its chain under those two names.",
    .examples = "postern ca init ~/.config/postern/ca\n"
                "postern run --ca ~/.config/postern/ca --allow 'GET example.com/docs/**' -- agent",
    .operands_least = 2,
    .operands_most = 2,
    .run = ca_run,
};
