/* A worker's confinement. */
#pragma once

#include "netns-setup/confine.h"

MUST_USE bool confine_worker(int channel_fd, struct error *error);
