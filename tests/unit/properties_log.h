/* What must hold of the log readers for any input at all; a breach ends the process. */
#pragma once

#include "base/text.h"

/*
 * Learning from `log` into `existing` gives a valid policy that, once its comments are made rules,
 * allows the log. Without them it opens no address, and learning again adds nothing. Returns how
 * many records were checked against it.
 */
size_t property_learnt_policy(struct text log, struct text existing);
/* That, and: the reader agrees with jansson, and all that is printed is harmless ASCII. */
bool property_log(struct text log);
