/*
 * Masks secrets' values in one reply from a secret's host. It also changes the request, so that the
 * reply can be searched: no compression, and a margin around a range (wire/http/range.h).
 */
#pragma once

#include "proxy/exchange/secrets.h"

struct reply_filter;

/*
 * Leaves *filter NULL if no secret is scrubbed at `to`, or at `named`, the host that the request
 * names. *secrets is read again at each use, so a long reply is also searched for later values.
 * False if there is no memory.
 */
MUST_USE bool reply_filter_new(struct reply_filter **filter, struct secrets *const *secrets,
                               const struct destination *to, const struct host *named);
/* Takes NULL. */
void reply_filter_free(struct reply_filter *filter);

/* `head` borrows from the filter afterwards. */
void reply_filter_request(struct reply_filter *filter, struct outgoing_head *head);
/* For an interim or final head, or trailers. */
void reply_filter_fields(struct reply_filter *filter, struct message *message);
/*
 * Changes the origin's final head to describe the content that the filter will give. Fails if that
 * content cannot be searched.
 */
MUST_USE bool reply_filter_start(struct reply_filter *filter, struct message *response,
                                 struct error *error);

/*
 * Appends the filtered content to `out`. Compressed input is decoded only until `out` holds
 * CONN_WINDOW bytes; call again with no input once it holds less. `ended` says that no more input
 * will come. False if the content cannot be searched, or there is no memory.
 */
MUST_USE bool reply_filter_add(struct reply_filter *filter, struct text input, bool ended,
                               struct buffer *out);
/* The bytes of input that wait to be decoded. */
size_t reply_filter_backlog(const struct reply_filter *filter);
/* Was the reply ended because it could not be searched? */
bool reply_filter_has_refused(const struct reply_filter *filter);
/* The names of the secrets that were masked, with commas between; NULL for none. */
const char *reply_filter_scrubbed(struct reply_filter *filter);
