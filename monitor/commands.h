/* Carries out the supervisor's commands, which ipc/command.h describes. */
#pragma once

#include "monitor/sandbox.h"

/* A handler for the channel; `owner` is the monitor. */
bool commands_on_message(void *owner, struct channel_message *message);
/* Copies a sandbox's counters to its ledger's file. Call it within monitor_begin_writing. */
void commands_save_ledger(struct monitor_sandbox *sandbox);
/* Writes every sandbox's last records, and frees it. */
void commands_finish(struct monitor *monitor);
