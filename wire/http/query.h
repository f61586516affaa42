/* The parameters of a target's query, wherever some server would find one. */
#pragma once

#include "wire/http/message.h"

/* What follows the first question mark. */
struct text query_of(struct text target);
/* Takes the next parameter, still escaped. Both & and ; end one. False when there are no more. */
MUST_USE bool query_next(struct text *query, struct field *parameter);
/* Takes one byte, or the escape that stands for one. `rest` is not empty. */
char query_take_byte(struct text *rest);
