/*
 * What a verdict costs under 10 rules and under 100,000, and how long the larger policy takes to
 * load. Prints one JSON object of medians, in CPU time.
 *
 * A verdict is all that one new connection and its first request ask. Each policy is asked about
 * the same number of destinations, half of them allowed: ten that repeat, as in a real job, and
 * ("scattered") 4,096 from all over the policy, which measures the processor's caches too.
 */
#include "rules/eval.h"
#include "rules/policy.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define FEW 10
#define MANY 100000
#define SCATTERED 4096
#define VERDICTS 100000
#define PASSES 9

struct question {
    struct destination to;
    char path[64];
};

static double cpu_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* Names, wildcards, ports, and paths that all share one host. */
static struct policy *load(size_t count, double *seconds)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER(POLICY_TEXT_MAX);
    buffer_add(&text, TEXT("deny: [private.example.com]\nallow:\n"));
    static const char *const forms[][2] = {
        {"h", ".example.com"},
        {"h", ".example.com"},
        {"*.h", ".example.com"},
        {"h", ".example.com:443"},
        {"GET https://api.example.com/repos/r", "/**"},
    };
    for (size_t i = 0; i < count; i++)
        buffer_format(&text, "  - \"%s%06zu%s\"\n", forms[i % 5][0], i, forms[i % 5][1]);
    struct error error;
    double start = cpu_seconds();
    struct policy *policy = policy_parse(buffer_text(&text), &error);
    *seconds = cpu_seconds() - start;
    INVARIANT(policy && !text.failed);
    return policy;
}

static void question_make(size_t rule, bool allowed, struct question *question)
{
    char name[64] = "api.example.com";
    size_t number = allowed ? rule : rule + MANY;
    if (rule % 5 != 4)
        (void)snprintf(name, sizeof name, "%sh%06zu.example.com", rule % 5 == 2 ? "x." : "",
                       number);
    (void)snprintf(question->path, sizeof question->path, "/repos/r%06zu/contents/a", number);
    question->to = (struct destination){.port = 443, .protocol = PROTOCOL_TLS};
    INVARIANT(host_parse(text_of(name), &question->to.host));
}

static double verdict_nanoseconds(const struct policy *policy, size_t rules, size_t distinct)
{
    static struct question questions[SCATTERED];
    for (size_t i = 0; i < distinct; i++)
        question_make(i * 7921 % rules, i % 2 == 0, &questions[i]);
    size_t passed = 0;
    double start = cpu_seconds();
    for (size_t i = 0; i < VERDICTS; i++) {
        const struct question *question = &questions[i % distinct];
        struct request_info request = {.method = TEXT("GET"), .path = text_of(question->path)};
        passed += verdict_passes(policy_judge_name(policy, &question->to.host)) &&
                  verdict_passes(policy_judge_connection(policy, &question->to)) &&
                  verdict_passes(policy_judge_request(policy, &question->to, &request));
    }
    INVARIANT(passed == VERDICTS / 2);
    return (cpu_seconds() - start) * 1e9 / VERDICTS;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(void)
{
    static const char *const names[] = {"load_seconds", "few_ns", "many_ns", "few_scattered_ns",
                                        "many_scattered_ns"};
    double figures[ARRAY_LENGTH(names)][PASSES], ignored;
    for (size_t pass = 0; pass < PASSES; pass++) {
        CLEANUP(policy_cleanup) struct policy *few = load(FEW, &ignored);
        CLEANUP(policy_cleanup) struct policy *many = load(MANY, &figures[0][pass]);
        figures[1][pass] = verdict_nanoseconds(few, FEW, FEW);
        figures[2][pass] = verdict_nanoseconds(many, MANY, FEW);
        figures[3][pass] = verdict_nanoseconds(few, FEW, SCATTERED);
        figures[4][pass] = verdict_nanoseconds(many, MANY, SCATTERED);
    }
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
        qsort(figures[i], PASSES, sizeof(double), ascending);
        printf("%s\"%s\": %.3f", i ? ", " : "{", names[i], figures[i][PASSES / 2]);
    }
    puts("}");
    return 0;
}
