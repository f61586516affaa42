/* The control API up to where it acts: the same request must come out however the input is cut. */
#include "rules/policy.h"
#include "supervisor/control/request.h"
#include "supervisor/host/secrets.h"
#include "supervisor/json_util.h"

#define BODY_MAX 4096

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static enum parse_result feed(struct request *request, struct text input, size_t step)
{
    enum parse_result result = PARSE_MORE;
    request_init(request, BODY_MAX);
    while (input.length && result == PARSE_MORE) {
        struct text piece = text_head(input, size_min(step, buffer_room(&request->input)));
        INVARIANT(piece.length > 0);
        buffer_add(&request->input, piece);
        input = text_skip(input, piece.length);
        result = request_advance(request);
    }
    return result;
}

/* `sources` are left alone, since they name files to read. */
static void take_body(const json_t *body)
{
    struct error error;
    CLEANUP(policy_cleanup)
    struct policy *policy = policy_parse(text_of(json_member_string(body, "policy")), &error);
    json_t *secrets =
        policy ? secrets_choose(policy, json_object_get(body, "secrets"), NULL, &error) : NULL;
    INVARIANT(!secrets || json_object_size(secrets) == policy_secret_count(policy));
    json_decref(secrets);
    struct text name = text_of(json_member_string(body, "name"));
    if (name.length && name_check(name.data, &error))
        INVARIANT(!text_has(name, '/') && name.data[0] != '.');
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct text input = {(const char *)data, size};
    CLEANUP(request_free) struct request whole;
    CLEANUP(request_free) struct request cut;
    bool done = feed(&whole, input, SIZE_MAX) == PARSE_DONE;
    INVARIANT(done == (feed(&cut, input, 1 + size % 7) == PARSE_DONE));
    if (!done)
        return 0;
    INVARIANT(text_equal(whole.head.target, cut.head.target));
    INVARIANT(text_equal(buffer_text(&whole.body), buffer_text(&cut.body)));
    struct route route;
    struct error error;
    unsigned status = route_find(&whole.head, &route, &error);
    if (!status && !route_read_body(&route, buffer_text(&whole.body), &error))
        status = 400;
    INVARIANT(status == 0 ? json_is_object(route.body) : !route.body && error.message[0]);
    take_body(route.body);
    json_decref(route.body);
    return 0;
}
