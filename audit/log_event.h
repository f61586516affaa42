/* The `event` field of a log record, shared by the log's writer and its readers. */
#pragma once

#include "base/text.h"

/* The `decision` of a `dns` record that neither allows nor denies. */
#define LOG_DECISION_DEFERRED "ask"

enum log_event {
    EVENT_OTHER, /* never written: how a reader sees an event of a later version */
    EVENT_START,
    EVENT_STOP,
    EVENT_DNS,
    EVENT_CONNECT,
    EVENT_REQUEST,
    EVENT_RESPONSE,
    EVENT_PACKET,
    EVENT_CLOSE,
    EVENT_POLICY,
    EVENT_LOST,
    EVENT_QUESTION,
    EVENT_ANSWER,
    EVENT_REDIAL,
    EVENT_COUNT,
};

const char *log_event_name(enum log_event event);
/* EVENT_OTHER if the name is unknown. */
enum log_event log_event_parse(struct text name);
