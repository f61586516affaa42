/* The last step: becoming the command. */
#pragma once

#include "base/error.h"
#include "base/text.h"

/* Returns only if nothing was run, with the exit status; that is 0 if the launch has no command. */
MUST_USE int execute_launch(struct text launch, struct error *error);
