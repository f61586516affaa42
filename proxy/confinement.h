#pragma once

#include "base/error.h"

/* As confine_process, with the system calls that a proxy needs. Keeps only its two channels. */
MUST_USE bool confine_proxy(struct error *error);
