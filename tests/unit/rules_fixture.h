/* Policies and attempts written as text, for the tests of rules/. */
#pragma once

#include "rules/gates.h"
#include "rules/load.h"
#include "rules/url.h"
#include "tests/unit/expect.h"

#include <stdlib.h>
#include <string.h>

#define OWNED_POLICY CLEANUP(policy_cleanup) struct policy *
#define OWNED_BUFFER CLEANUP(buffer_free) struct buffer

static inline struct policy *policy_of(const char *yaml)
{
    struct error error;
    struct policy *policy = policy_parse(text_of(yaml), &error);
    if (!policy)
        fail_msg("%s\n%s", error.message, yaml);
    return policy;
}

static inline void expect_message(const char *message, const char *part)
{
    if (!strstr(message, part))
        fail_msg("\"%s\" does not say \"%s\"", message, part);
}

struct attempt {
    struct url url;
    struct request_info request;
    struct address address;
};

/* "[METHOD ]URL[ body| override| ADDRESS]". The path is kept just as it is written. */
static inline void attempt_parse(const char *line, struct attempt *attempt)
{
    struct error error;
    struct text rest = text_of(line);
    bool has_method = text_find(rest, ' ') < text_find(rest, ':');
    struct text method = has_method ? text_split(&rest, ' ') : TEXT("GET");
    struct text target = text_split(&rest, ' ');
    *attempt = (struct attempt){0};
    if (!url_parse(target, &attempt->url, &error))
        fail_msg("%s: %s", line, error.message);
    struct text after_scheme = text_skip(target, text_find_text(target, TEXT("://")) + 3);
    struct text path = text_skip(after_scheme, text_find(after_scheme, '/'));
    attempt->request = (struct request_info){
        .method = method,
        .path = path.length > 0 ? path : TEXT("/"),
        .websocket = attempt->url.websocket,
        .has_body = text_equal(rest, TEXT("body")),
        .overrides_method = text_equal(rest, TEXT("override")),
    };
    if (rest.length > 0 && !attempt->request.has_body && !attempt->request.overrides_method)
        assert_true(address_parse(rest, &attempt->address));
}

static inline struct gates_result attempt_try(const struct policy *policy,
                                              const struct attempt *attempt)
{
    const struct destination *to = &attempt->url.to;
    struct gates_input input = {
        .to = to,
        .request = to->protocol == PROTOCOL_TCP ? NULL : &attempt->request,
        .address = attempt->address.version ? &attempt->address : NULL,
    };
    return gates_judge(policy, &input);
}

/* `expected` is "allow", "audit", or the reason for a denial. */
static inline void expect_verdict(const struct policy *policy, const char *line,
                                  const char *expected)
{
    struct attempt attempt;
    attempt_parse(line, &attempt);
    struct verdict verdict = attempt_try(policy, &attempt).verdict;
    const char *got =
        verdict_passes(verdict) ? decision_name(verdict.decision) : reason_name(verdict.reason);
    if (strcmp(got, expected) != 0)
        fail_msg("%.200s: %s, not %s (rule %s)", line, got, expected,
                 verdict.rule ? verdict.rule : "none");
}

/* Each line of `table` is "EXPECTED ATTEMPT". */
static inline void expect_verdicts(const char *yaml, const char *table)
{
    OWNED_POLICY policy = policy_of(yaml);
    for (struct text rest = text_of(table); rest.length > 0;) {
        CLEANUP(pointer_free) char *line = text_copy(text_split(&rest, '\n'));
        char *space = strchr(line, ' ');
        *space = '\0';
        expect_verdict(policy, space + 1, line);
    }
}
