/*
 * The KEY=VALUE words that end a rule about a request's body, and the actions that they cover:
 *
 *   PUSH URL ref=PATTERN,... [delete=true]
 *   MCP URL [tool=PATTERN,...] [method=PATTERN,...]
 *   POST URL tool=PATTERN,...
 *
 * PUSH and MCP with no condition are plain HTTP methods, as any word in capitals is.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "rules/action.h"
#include "rules/budget.h"

#define CONDITION_PATTERNS_MAX 128

/* Each list has commas between its patterns, which are percent-encoded as paths are. */
struct conditions {
    enum request_api api;
    bool deletes;
    struct text names;       /* of refs for API_GIT, else of tools */
    struct text rpc_methods; /* API_MCP only */
};

/* The offset of the space before a rule's first KEY=VALUE word, or the text's length. */
size_t conditions_find(struct text rule);
/* The API that conditions refer to after this method, in any case; or API_NONE. */
enum request_api conditions_api(struct text method);
/* "PUSH", "MCP" or "POST". */
const char *conditions_method(enum request_api api);
/*
 * Appends the canonical form of `typed`, with a space before each word. The lists in `parsed` point
 * into `out`, until that is next written to.
 */
MUST_USE bool conditions_parse(enum request_api api, struct text typed, struct buffer *out,
                               struct conditions *parsed, struct error *error);

/* The action must be valid, and of the conditions' API. */
bool conditions_allow(const struct conditions *conditions, struct action action,
                      struct budget *budget);
/* Ignores ASCII case. With `deletes`, it covers only deletions. */
bool conditions_deny(const struct conditions *conditions, struct action action,
                     struct budget *budget);
/* Does `wide` allow all that `narrow` does? It may miss that, but is never wrongly true. */
bool conditions_include(const struct conditions *wide, const struct conditions *narrow,
                        struct budget *budget);

/* Appends the conditions that name just this action, in printable ASCII: " ref=main". */
void conditions_format_action(struct action action, struct buffer *out);
/* The reverse, for one pattern: appends the name that it spells. False for a wildcard. */
MUST_USE bool conditions_literal(enum request_api api, struct text pattern, struct buffer *name);
