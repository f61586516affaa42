#include "audit/log_event.h"

static const char *const names[EVENT_COUNT] = {
    [EVENT_START] = "start",     [EVENT_STOP] = "stop",         [EVENT_DNS] = "dns",
    [EVENT_CONNECT] = "connect", [EVENT_REQUEST] = "request",   [EVENT_RESPONSE] = "response",
    [EVENT_PACKET] = "packet",   [EVENT_CLOSE] = "close",       [EVENT_POLICY] = "policy",
    [EVENT_LOST] = "lost",       [EVENT_QUESTION] = "question", [EVENT_ANSWER] = "answer",
    [EVENT_REDIAL] = "redial",
};

const char *log_event_name(enum log_event event)
{
    INVARIANT(event > EVENT_OTHER && event < EVENT_COUNT);
    return names[event];
}

enum log_event log_event_parse(struct text name)
{
    for (enum log_event event = EVENT_START; event < EVENT_COUNT; event++)
        if (text_equal(name, text_of(names[event])))
            return event;
    return EVENT_OTHER;
}
