/* Prints, as JSON, the CPU milliseconds that reading and judging a 1 MiB conversation takes. */
#include "rules/eval.h"
#include "rules/preset.h"
#include "wire/body/request_body.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <zstd.h>

#define CONVERSATION_SIZE ((size_t)1024 * 1024)
#define PASSES 31
#define CODE_LINE "    if (!parse(\\\"caf\xc3\xa9\\\", &result, error))\\n\\treturn 0;\\n"

static void add_turn(struct buffer *out, size_t number, size_t result_size)
{
    buffer_format(out,
                  "{\"role\":\"assistant\",\"content\":[{\"type\":\"text\",\"text\":\"I will read "
                  "the file.\"},{\"type\":\"tool_use\",\"id\":\"toolu_%024zu\",\"name\":\"Read\","
                  "\"input\":{\"file_path\":\"/src/file%zu.c\"}}]},{\"role\":\"user\",\"content\":"
                  "[{\"type\":\"tool_result\",\"tool_use_id\":\"toolu_%024zu\",\"content\":\"",
                  number, number, number);
    for (size_t end = buffer_length(out) + result_size; buffer_length(out) < end;)
        buffer_format(out, "%zu" CODE_LINE, buffer_length(out));
    buffer_add(out, TEXT("\"}]},"));
}

/* The hosted tool comes last, so that finding it shows that all was read. */
static struct buffer conversation(size_t result_size)
{
    struct buffer out = BUFFER(2 * CONVERSATION_SIZE);
    buffer_add(&out, TEXT("{\"model\":\"m\",\"messages\":["));
    for (size_t number = 0; buffer_length(&out) < CONVERSATION_SIZE; number++)
        add_turn(&out, number, result_size);
    buffer_add(&out, TEXT("{}],\"tools\":[{\"type\":\"web_fetch_20250910\"}]}"));
    INVARIANT(!out.failed);
    return out;
}

static double cpu_milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static void judge(const struct policy *policy, const struct message *head, struct text body)
{
    CLEANUP(reading_free) struct body_reading reading;
    struct destination to = {.port = PORT_HTTPS, .protocol = PROTOCOL_TLS};
    struct request_info request = {
        .method = TEXT("POST"), .path = TEXT("/v1/messages"), .has_body = true};
    INVARIANT(host_parse(TEXT("api.anthropic.com"), &to.host));
    request.api = policy_body_api(policy, &to, &request);
    reading_start(&reading, request.api);
    INVARIANT(request_body_read(&reading, head, body, true) == PARSE_DONE);
    INVARIANT(reading_next_action(&reading, &(size_t){0}, &request.action));
    INVARIANT(policy_judge_request(policy, &to, &request).reason == REASON_PROVIDER_FETCH);
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(const struct policy *policy, const struct message *head, struct text body)
{
    double times[PASSES];
    for (size_t pass = 0; pass < PASSES; pass++) {
        double start = cpu_milliseconds();
        judge(policy, head, body);
        times[pass] = cpu_milliseconds() - start;
    }
    qsort(times, PASSES, sizeof times[0], ascending);
    return times[PASSES / 2];
}

int main(void)
{
    static char packed[CONVERSATION_SIZE];
    struct error error;
    CLEANUP(policy_cleanup)
    struct policy *policy = policy_from_preset(TEXT("anthropic:inference"), &error);
    CLEANUP(buffer_free) struct buffer usual = conversation(2500);
    CLEANUP(buffer_free) struct buffer short_turns = conversation(250);
    CLEANUP(message_free) struct message zstd_head = {0};
    size_t size = ZSTD_compress(packed, sizeof packed, usual.data, buffer_length(&usual), 3);
    INVARIANT(policy && !ZSTD_isError(size) &&
              message_add(&zstd_head, TEXT("Content-Encoding"), TEXT("zstd")));
    printf("{\"plain\": %.3f, \"zstd\": %.3f, \"short turns\": %.3f}\n",
           median(policy, &(struct message){0}, buffer_text(&usual)),
           median(policy, &zstd_head, (struct text){packed, size}),
           median(policy, &(struct message){0}, buffer_text(&short_turns)));
    return 0;
}
