/* Reading a request's body as one of the APIs of rules/action.h, whatever its Content-Type says. */
#pragma once

#include "wire/body/reading.h"

/*
 * `bytes` is all of the body that has arrived, and `ended` says that no more will. Call it again
 * after PARSE_MORE. PARSE_DONE comes before the end only for a push that is not compressed. With
 * PARSE_BAD, the reading has a fault.
 */
MUST_USE enum parse_result request_body_read(struct body_reading *reading,
                                             const struct message *head, struct text bytes,
                                             bool ended);
/* Is the whole body held before it is judged? */
bool request_body_is_held_whole(enum request_api api, const struct message *head);
/*
 * Gives the request the API's own Content-Type, unless it has that. An origin that went by another
 * would read the same bytes as a form, or as UTF-7. False for want of memory.
 */
MUST_USE bool request_body_set_type(enum request_api api, struct message *head);

/* Is it the GET with which git starts a push? */
bool request_is_push_discovery(const struct message *head);
/* The API that a POST seems to belong to, or API_NONE. No verdict may rest on this. */
enum request_api request_guess_api(const struct message *head);
