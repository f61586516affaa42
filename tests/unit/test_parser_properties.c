/* Checks properties.h on the fuzzers' seeds, each changed at random, the same way in every run. */
#include "base/file.h"
#include "tests/unit/expect.h"
#include "tests/unit/properties.h"
#include "tests/unit/properties_ipc.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>

#define ROUNDS 1500
#define INPUT_MAX 4096

static size_t pick(size_t count)
{
    static unsigned short seed[3] = {1, 2, 3};
    return (size_t)nrand48(seed) % count;
}

/* Replaces a few bytes, or none, with a byte that parsers care about or a piece of the seed. */
static void mutate(struct buffer *input, struct text seed)
{
    const struct text bytes = TEXT("\0\1\3\t\n\r \"#%,.019:;=?@A_a\x7f\xc0\xff");
    struct text old = buffer_text(input);
    struct buffer changed = BUFFER(INPUT_MAX);
    size_t at = pick(old.length + 1);
    buffer_add(&changed, text_head(old, at));
    buffer_add(&changed, pick(3) ? text_head(text_skip(bytes, pick(bytes.length)), 1)
                                 : text_head(text_skip(seed, pick(seed.length)), pick(40)));
    buffer_add(&changed, text_skip(old, at + pick(3)));
    buffer_free(input);
    *input = changed;
}

static size_t count_accepted(const char *path, bool (*property)(struct text))
{
    CLEANUP(buffer_free) struct buffer seed = BUFFER(INPUT_MAX);
    assert_true(file_read(path, &seed, &(struct error){0}));
    size_t accepted = 0;
    for (size_t round = 0; round < ROUNDS; round++) {
        CLEANUP(buffer_free) struct buffer input = BUFFER(INPUT_MAX);
        buffer_add(&input, buffer_text(&seed));
        for (size_t changes = round % 4; changes; changes--)
            mutate(&input, buffer_text(&seed));
        accepted += property(buffer_text(&input));
    }
    return accepted;
}

static void check(const char *name, bool (*property)(struct text))
{
    char pattern[64];
    glob_t seeds;
    (void)snprintf(pattern, sizeof pattern, "tests/fuzz/seeds/%s/*", name);
    assert_int_equal(glob(pattern, 0, NULL, &seeds), 0);
    size_t accepted = 0, tried = seeds.gl_pathc * ROUNDS;
    for (size_t i = 0; i < seeds.gl_pathc; i++)
        accepted += count_accepted(seeds.gl_pathv[i], property);
    globfree(&seeds);
    /* The properties say little unless both outcomes are common. */
    assert_in_range(accepted, tried / 10, tried - tried / 100);
}

static void http1_is_forwarded_as_judged_however_it_is_cut(void **state UNUSED)
{
    check("http1_request", property_http1_request);
    check("http1_response", property_http1_response);
    check("http1_chunks", property_http1_chunks);
}

static void http2_is_forwarded_as_judged(void **state UNUSED)
{
    check("http2_to_http1", property_http2_to_http1);
}

static void cutting_a_hello_or_a_socks_request_changes_nothing(void **state UNUSED)
{
    check("hello", property_hello);
    check("socks5", property_socks5);
}

static void names_are_read_faithfully(void **state UNUSED)
{
    check("dns", property_dns);
    check("hosts", property_hosts);
    check("placeholder", property_placeholder);
}

static void bodies_are_read_in_one_way_only(void **state UNUSED)
{
    check("git_push", property_git_push);
    check("strict_json", property_strict_json);
    check("mcp", property_mcp);
    check("inference", property_inference);
    check("content_coding", property_content_coding);
}

static void the_messages_of_parents_the_kernel_and_our_processes_stay_in_bounds(void **state UNUSED)
{
    check("parent_proxy", property_parent_proxy);
    check("netlink_attr", property_netlink_attr);
    check("ipc_datagram", property_ipc_datagram);
    check("ledger_names", property_ledger_names);
}

static void a_value_is_masked_however_the_stream_is_cut(void **state UNUSED)
{
    check("scrub", property_scrub);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(http1_is_forwarded_as_judged_however_it_is_cut),
        cmocka_unit_test(http2_is_forwarded_as_judged),
        cmocka_unit_test(cutting_a_hello_or_a_socks_request_changes_nothing),
        cmocka_unit_test(names_are_read_faithfully),
        cmocka_unit_test(bodies_are_read_in_one_way_only),
        cmocka_unit_test(the_messages_of_parents_the_kernel_and_our_processes_stay_in_bounds),
        cmocka_unit_test(a_value_is_masked_however_the_stream_is_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
