/* The addresses that stand for names inside one sandbox. Each keeps its meaning for good. */
#pragma once

#include "base/error.h"
#include "rules/host.h"

/* Reads the names that the ledger already has. Owns `ledger_fd`, also when it fails with NULL. */
MUST_USE struct stand_ins *stand_ins_open(int ledger_fd, const struct address_range *range,
                                          struct error *error);
void stand_ins_free(struct stand_ins *stand_ins);
/* The name's address, a new one if need be. False if none is left or the ledger takes no more. */
MUST_USE bool stand_ins_assign(struct stand_ins *stand_ins, const struct host *name,
                               struct address *address);
MUST_USE bool stand_ins_find(const struct stand_ins *stand_ins, const struct address *address,
                             struct host *name);
