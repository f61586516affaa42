#pragma once

#include "base/error.h"

/*
 * Overwrites the arguments and environment that this process was started with, which /proc shows,
 * and calls it `name`. Every pointer into either is then void.
 */
MUST_USE bool scrub_process(const char *name, struct error *error);
