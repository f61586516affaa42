/*
 * The step between a request's head and its verdict, where a rule is about what the body does. The
 * body stays in the exchange's upload, unchanged, until it has been read and each of its actions
 * has passed. Nothing is sent to the origin before that, not even the head.
 */
#pragma once

#include "proxy/exchange/authorize.h"
#include "proxy/exchange/body.h"

#define HELD_BODY_SECONDS 30
#define HELD_BODY_JUDGING_SECONDS 2

void held_body_free(struct held_body *held);

/*
 * For a request whose head passes. Call it again after PARSE_MORE, when more of the body may have
 * come or a second has passed. PARSE_DONE: the body is read or need not be, and if `request->held`
 * is set the request must be judged again. PARSE_BAD: it must be denied for *fault.
 */
MUST_USE enum parse_result held_body_advance(struct http_session *session,
                                             struct http_request *request, struct body *upload,
                                             struct http_fault *fault);
/*
 * As policy_judge_request, for each action that has been read. Returns the least permissive
 * verdict, and leaves its action in `request->info`.
 */
MUST_USE struct verdict held_body_judge(const struct http_session *session,
                                        struct http_request *request);
/* After a change of policy: does a rule now need the body read in a way that it was not? */
bool held_body_is_stale(const struct http_session *session, const struct http_request *request);

/*
 * Each action has a record. This turns `record` into that of the next action that is not the one
 * in `request->info`; if the request is denied, the next that is denied too. False at the end.
 */
bool held_body_next_record(const struct http_session *session, struct http_request *request,
                           struct log_decision *record);
/* As local_reply_compose, but in the form of the request's API, if its client expects one. */
MUST_USE bool held_body_compose_reply(const struct http_session *session,
                                      const struct http_request *request,
                                      const struct log_decision *record, unsigned status,
                                      struct message *reply, struct body *body);
