/* Carries out the supervisor's messages, which protocol.h describes. */
#pragma once

#include "proxy/worker.h"

void orders_obey(struct worker *worker, struct channel_message *message);
