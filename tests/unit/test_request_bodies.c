/* What the readers in wire/body/ find in a body, and what they refuse. */
#include "rules/conditions.h"
#include "tests/unit/expect.h"
#include "wire/body/request_body.h"
#include "wire/body/strict_json.h"

#include <string.h>
#include <zlib.h>
#include <zstd.h>

#define OWNED_BUFFER CLEANUP(buffer_free) struct buffer
#define OID "1234567890123456789012345678901234567890"
#define ZERO "0000000000000000000000000000000000000000"
#define CALL "{'id':1,'method':'tools/call','params':{'name':'a'}}"

/* `expected` is the actions, as conditions, or "!" and a part of the fault. */
static void expect_bytes(enum request_api api, const char *header, struct text body,
                         const char *expected)
{
    CLEANUP(reading_free) struct body_reading reading;
    CLEANUP(message_free) struct message head = {.framing = FRAMING_STREAM};
    OWNED_BUFFER found = BUFFER(4096);
    for (struct text rest = text_of(header); rest.length > 0;) {
        struct text name = text_split(&rest, ':');
        assert_true(message_add(&head, name, text_split(&rest, '\n')));
    }
    reading_start(&reading, api);
    bool is_read = request_body_read(&reading, &head, body, true) == PARSE_DONE;
    struct action action;
    for (size_t position = 0; is_read && reading_next_action(&reading, &position, &action);)
        conditions_format_action(action, &found);
    struct text got = is_read ? text_skip(buffer_text(&found), 1) : text_of(reading.fault.detail);
    if (expected[0] == '!' ? is_read || !contains(got, text_of(expected + 1))
                           : !is_read || !text_equal(got, text_of(expected)))
        fail_msg("%.*s: \"%.*s\", not \"%s\"", TEXT_ARGUMENTS(text_head(body, 300)),
                 TEXT_ARGUMENTS(got), expected);
}

/* In `json`, ' stands for a double quote. */
static void expect_json(enum request_api api, const char *header, const char *json,
                        const char *expected)
{
    OWNED_BUFFER body = BUFFER(2 * BODY_SIZE_MAX);
    for (; *json; json++)
        buffer_add_byte(&body, *json == '\'' ? '"' : (uint8_t)*json);
    expect_bytes(api, header, buffer_text(&body), expected);
}

static void expect_each(enum request_api api, const char *const (*cases)[2], size_t count)
{
    for (size_t i = 0; i < count; i++)
        expect_json(api, NULL, cases[i][0], cases[i][1]);
}

/* In `packets`, | ends a packet, an empty packet is a flush, and ~ is a NUL. */
static void expect_push(const char *packets, const char *expected)
{
    OWNED_BUFFER body = BUFFER(4096);
    struct text rest = text_of(packets);
    while (text_has(rest, '|')) {
        struct text line = text_split(&rest, '|');
        buffer_format(&body, "%04zx", line.length ? line.length + 4 : 0);
        for (size_t i = 0; i < line.length; i++)
            buffer_add_byte(&body, line.data[i] == '~' ? 0 : (uint8_t)line.data[i]);
    }
    buffer_add(&body, rest);
    expect_bytes(API_GIT, NULL, buffer_text(&body), expected);
}

static void a_push_yields_its_refs(void **state UNUSED)
{
#define COMMAND(ref) OID " " OID " refs/heads/" ref
#define CERTIFICATE(lines) "push-cert~ a|certificate version 0.1\n|nonce 1\n|\n|" lines
#define SIGNATURE "-----BEGIN PGP SIGNATURE-----\n|\n|abc\n|-----END PGP SIGNATURE-----\n|"
    static const char *const cases[][2] = {
        {"|", ""},
        {"shallow " OID "\n||", ""},
        {"shallow " OID "|" COMMAND("a~ b\n|") OID " " ZERO " refs/tags/v\n||PACK",
         "ref=a ref=refs/tags/v delete=true"},
        {CERTIFICATE(COMMAND("a\n|")) SIGNATURE "push-cert-end\n||", "ref=a"},
        {"", "!not a git push"},
        {"|" COMMAND("main||"), "!not a git push"},
        {COMMAND("a|"), "!not a git push"},
        {COMMAND("a|") "0001", "!not a git push"},
        {COMMAND("a|") "+000", "!not a git push"},
        {COMMAND("a\n" COMMAND("main||")), "!not a git push"},
        {COMMAND("a|") "shallow " OID "||", "!not a git push"},
        {COMMAND("a|" COMMAND("b~main||")), "!ref's name"},
        {COMMAND("a/../main||"), "!ref's name"},
        {COMMAND("a main||"), "!ref's name"},
        {COMMAND("a\xff||"), "!ref's name"},
        {OID " " OID " HEAD||", "!ref's name"},
        {OID " " OID "123456789012345678901234 refs/heads/a||", "!not a git push"},
        {"push-cert~|nonce 1\n\n" COMMAND("main\n|\n|" COMMAND("a\n|")) SIGNATURE
         "push-cert-end\n||",
         "!not a git push"},
        {CERTIFICATE(COMMAND("a|/b\n|")) SIGNATURE "push-cert-end\n||", "!not a git push"},
        {CERTIFICATE(COMMAND("a\n|")) SIGNATURE COMMAND("main\n|") SIGNATURE "push-cert-end\n||",
         "!not a git push"},
        {CERTIFICATE(COMMAND("a\n|")) SIGNATURE "push-cert-end\n|" COMMAND("main\n||"),
         "!not a git push"},
        {CERTIFICATE(COMMAND("a\n|")) "|", "!not a git push"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
        expect_push(cases[i][0], cases[i][1]);
}

static void mcp_yields_tools_and_methods(void **state UNUSED)
{
    static const char *const cases[][2] = {
        {CALL, "tool=a"},
        {"{'m\\u0065thod':'tools\\/"
         "call','params':{'name':'\\u0062','arguments':{'a':1,'A':'\\u0000',"
         "'é':18446744073709551616}}}",
         "tool=b"},
        {"[" CALL ",{'id':2,'result':{}},{'method':'ping'}," CALL "]", "tool=a method=ping"},
        {"[]", "!not a JSON-RPC"},
        {"[[" CALL "]]", "!not a JSON-RPC"},
        {"{'method':['ping']}", "!not a JSON-RPC"},
        {"{'result':1,'method':'tools/call','params':{'name':'a'}}", "!not a JSON-RPC"},
        {"{'method':'Tools/Call','params':{'name':'a'}}", "!another case"},
        {"{'method':'tools/call','params':['a']}", "!ASCII characters"},
        {"{'method':'tools/call','params':{'name':'a\\u0000b'}}", "!ASCII characters"},
        {"{'method':'tools/call','params':{'name':' a'}}", "!ASCII characters"},
        {"{'method':'ping','id':{}}", "!an id"},
        {"{'method':'ping','m\\u0065thod':'b'}", "!repeated key"},
        {"{'method':'ping','Method':'b'}", "!only in case"},
        {"{'result':1,'METHOD':'b'}", "!another case or style"},
        {"{'method':'ping','Xy':1,'xY':2}", "!only in case"},
        {"{'method':'tools/call','params':{'name':'a','Name':'b'}}", "!only in case"},
        {"{'method':'tools/call','params':{'name':'a'},'paramſ':{'name':'b'}}", "!not ASCII"},
        {"{'method':'ping'}{}", "!valid JSON"},
        {"\xef\xbb\xbf{'method':'ping'}", "!valid JSON"},
        {"{'method':'ping','a':'\xc0\xa2'}", "!valid JSON"},
        {"{'method':'ping','a':'\\ud800'}", "!valid JSON"},
        {"{'method':'ping',/**/'a':1}", "!valid JSON"},
        {"", "!valid JSON"},
    };
    expect_each(API_MCP, cases, ARRAY_LENGTH(cases));
    expect_bytes(API_MCP, NULL, TEXT("{\"result\":1\0}"), "!valid JSON");
    expect_json(API_MCP, "Mcp-Method:tools/call\nMcp-Name:a", CALL, "tool=a");
    expect_json(API_MCP, "Mcp-Name:b", CALL, "!differs from the body");
    expect_json(API_MCP, "Mcp-Method:tools/call", "{'method':'ping'}", "!differs from the body");
}

static void inference_yields_what_the_provider_would_connect_for(void **state UNUSED)
{
#define CONTENT(block) "{'messages':[{'content':[" block "]}]}"
#define BY_URL "'source':{'type':'url','url':'https://a.test'}"
    static const char *const cases[][2] = {
        {"{'tools':[{'name':'web_search','input_schema':{'tools':1,'a_url':'x','A':1,'a':1}},"
         "{'type':'bash_20250124'},{'type':'function','function':{'parameters':{" BY_URL "}}},"
         "{'type':'custom','format':{'definition':'start: x'}},{'type':'shell'}],"
         "'tool_choice':{'type':'auto'},'mcp_servers':[],'container':null,'prompt':'text'}",
         ""},
        {CONTENT("{'type':'text','text':'https://a.test'},{'type':'tool_use','input':{" BY_URL "}},"
                 "{'type':'image','source':{'type':'base64'}},{'image_url':{'url':'data:a'}},"
                 "{'type':'search_result','source':'https://a.test'},{'file_data':'QUJD'}"),
         ""},
        {"{'tools':[{'type':'web_fetch_20250910'},{'type':'new'},{'type':'Function'},{}]}",
         "tool=web_fetch_20250910 tool=new tool=Function tool=unknown"},
        {"{'tools':{'type':'function'}}", "tool=unknown"},
        {"{'tools':[{'type':'namespace','tools':[{'type':'mcp','server_url':'u'}]}]}", "tool=mcp"},
        {"{'tools':[{'type':'shell','environment':{'type':'container_auto'}}]}", "tool=shell"},
        {"{'tool_choice':{'type':'web_search_preview'}}", "tool=web_search_preview"},
        {"{'mcp_servers':[{'url':'u'}],'container':'c'}", "tool=mcp tool=code_execution"},
        {"{'web_search_options':{}}", "tool=web_search"},
        {"{'requests':[{'params':{'mcp_servers':[{'url':'u'}]}}]}", "tool=mcp"},
        {"{'extra_body':{'model':'gpt-4o-search-preview'}}", "tool=web_search"},
        {"{'model':'gpt-4o-Search-preview'}", "tool=web_search"},
        {"{'model':'a','models':['b','c:online']}", "tool=web_search"},
        {"{'input':[{'type':'additional_tools','tools':[{'type':'file_search'}]}]}",
         "tool=file_search"},
        {"{'input':[{'type':'mcp_approval_response'}]}", "tool=mcp"},
        {"{'type':'tool_use','input':{'file_url':'u'}}", "tool=file_url"},
        {"{'prompt':{'variables':{'schema':{'image_url':'u'}}}}",
         "tool=image_url tool=stored_prompt"},
        {CONTENT("{'type':'tool_addition','tool':{'definition':{'type':'web_fetch'}}}"),
         "tool=web_fetch"},
        {CONTENT("{'type':'tool_result','content':[{'type':'image'," BY_URL "}]}"),
         "tool=image_url"},
        {CONTENT("{'type':'document','source':{'type':'text','url':'u'}}"), "tool=file_url"},
        {CONTENT("{'image_url':{'url':' data:'}},{'file':{'file_id':'https://a'}}"),
         "tool=image_url tool=file_url"},
        {"{'Tools':[]}", "!another case or style"},
        {"{'mcpServers':[1]}", "!another case or style"},
        {"{'toolſ':[]}", "!not ASCII"},
        {"{'tools':[{'type':'function','TYPE':'mcp'}]}", "!only in case"},
        {"{'tools':[{'type':['function']}]}", "!ASCII characters"},
        {"[{}]", "!not a JSON object"},
    };
    expect_each(API_INFERENCE, cases, ARRAY_LENGTH(cases));
}

static void expect_repeated(const char *before, const char *piece, size_t count, const char *after,
                            const char *expected)
{
    OWNED_BUFFER body = repeated(before, piece, count, after);
    expect_json(API_MCP, NULL, buffer_string(&body), expected);
}

static void a_long_string_is_checked_to_its_end(void **state UNUSED)
{
    expect_repeated("{'result':'", "é\\n", 200, "'}", "");
    expect_repeated("{'result':'", "a", 200, "\xff'}", "!valid JSON");
    expect_repeated("{'result':'", "a", 200, "\\x'}", "!valid JSON");
    expect_repeated("{'result':'", "a", 200, "\n'}", "!valid JSON");
    expect_repeated("{'method':'", "\\u0061", 129, "'}", "!ASCII characters");
}

static void each_limit_is_named(void **state UNUSED)
{
    OWNED_BUFFER names = repeated("[", "", 0, "");
    for (int i = 0; i <= BODY_NAMES_MAX; i++)
        buffer_format(&names, "{'method':'m%d'}%c", i, i < BODY_NAMES_MAX ? ',' : ']');
    expect_json(API_MCP, NULL, buffer_string(&names), "!more than 100");
    expect_repeated("{'result':", "[", JSON_DEPTH_MAX, "", "!nested");
    expect_repeated("{'result':[", "0,", JSON_VALUES_MAX, "0]}", "!500,000");
    expect_repeated("[", CALL ",", 1000, CALL "]", "!1,000");
    expect_repeated("{'method':'ping','id':'", "a", ACTION_NAME_MAX, "'}", "method=ping");
    expect_repeated("{'method':'ping','id':'", "a", ACTION_NAME_MAX + 1, "'}", "!an id");
    OWNED_BUFFER model = repeated("{'model':'", "a", ACTION_NAME_MAX, "-search'}");
    expect_json(API_INFERENCE, NULL, buffer_string(&model), "!model's name");
    OWNED_BUFFER push = repeated(COMMAND(""), "a", ACTION_REF_MAX, "||");
    expect_push(buffer_string(&push), "!1024 bytes");
    OWNED_BUFFER blocks = repeated("\x78\x01", "", 0, "");
    for (int i = 0; i < 100000; i++)
        buffer_add(&blocks, TEXT("\0\0\0\xff\xff"));
    expect_bytes(API_MCP, "Content-Encoding:deflate", buffer_text(&blocks), "!too many blocks");
}

static void expect_compressed(const char *header, struct text content, struct text after,
                              const char *expected)
{
    static char packed[1 << 20];
    size_t size = sizeof packed - after.length;
    if (strstr(header, "zstd"))
        size = ZSTD_compress(packed, size, content.data, content.length, 1);
    else
        compress2((Bytef *)packed, &size, (const Bytef *)content.data, content.length, 1);
    assert_in_range(size, 1, sizeof packed - after.length - 1);
    memcpy(packed + size, after.data, after.length);
    expect_bytes(API_MCP, header, (struct text){packed, size + after.length}, expected);
}

static void a_compressed_body_is_one_stream_of_limited_size(void **state UNUSED)
{
    static const char *const headers[] = {"Content-Encoding:zstd", "content-encoding:Deflate"};
    const struct text ping = TEXT("{\"method\":\"ping\"}");
    OWNED_BUFFER large = repeated("", "                                ", BODY_SIZE_MAX / 32, " ");
    for (size_t i = 0; i < ARRAY_LENGTH(headers); i++) {
        expect_compressed(headers[i], ping, TEXT(""), "method=ping");
        expect_compressed(headers[i], ping, TEXT("\x28\xb5\x2f\xfd"), "!followed by other data");
        expect_compressed(headers[i], buffer_text(&large), TEXT(""), "!once decompressed");
        expect_bytes(API_MCP, headers[i], ping, "!damaged");
    }
    expect_bytes(API_MCP, NULL, buffer_text(&large), "!larger than 32 MiB");
    expect_compressed("Content-Encoding:zstd, zstd", ping, TEXT(""), "!Content-Encoding");
    expect_compressed("Content-Encoding:zstd\nContent-Encoding:identity", ping, TEXT(""),
                      "!Content-Encoding");
    expect_bytes(API_GIT, "Content-Encoding:br", TEXT("0000"), "!Content-Encoding");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_push_yields_its_refs),
        cmocka_unit_test(mcp_yields_tools_and_methods),
        cmocka_unit_test(inference_yields_what_the_provider_would_connect_for),
        cmocka_unit_test(a_long_string_is_checked_to_its_end),
        cmocka_unit_test(each_limit_is_named),
        cmocka_unit_test(a_compressed_body_is_one_stream_of_limited_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
