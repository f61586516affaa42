/* The ways in which a request can ask a server for another method than its own. */
#pragma once

#include "wire/http/message.h"

/* Has it a method-override header, in any spelling that a server reads, or a _method parameter? */
bool message_overrides_method(const struct message *request);
/* Might a server take it for TRACE or TRACK, and so send its headers back? */
bool request_is_trace(const struct message *request);
