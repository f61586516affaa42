#include "cli/question_list.h"

#include "audit/process_info.h"
#include "base/clock.h"
#include "supervisor/json_util.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

/* A longer path would push the destination off the screen. */
#define SHOWN_MAX 400

struct question_source {
    struct path socket;
    int fd;            /* while a reply is awaited, else -1 */
    json_t *questions; /* from its last reply */
    bool is_present;   /* it was found in this refresh */
    bool has_failed;
    struct error error;
};

static const struct control_call list_call = {"GET", NULL, "/questions", NULL};

static void source_free(struct question_source *source)
{
    fd_close(&source->fd);
    json_release(&source->questions);
}

void question_list_free(struct question_list *list)
{
    for (size_t i = 0; i < list->source_count; i++)
        source_free(&list->sources[i]);
    free(list->sources);
}

static struct question_source *source_for(struct question_list *list, const struct path *socket)
{
    for (size_t i = 0; i < list->source_count; i++)
        if (strcmp(list->sources[i].socket.text, socket->text) == 0)
            return &list->sources[i];
    struct question_source *grown =
        reallocarray(list->sources, list->source_count + 1, sizeof *grown);
    if (!grown)
        return NULL;
    list->sources = grown;
    grown[list->source_count] = (struct question_source){.socket = *socket, .fd = -1};
    return &grown[list->source_count++];
}

/* Calls to a suspended run would fill its socket's backlog, so each has one call at a time. */
static bool send_call(struct api_visitor *visitor, const struct path *socket, struct error *error)
{
    struct question_source *source =
        source_for(CONTAINER_OF(visitor, struct question_list, visitor), socket);
    if (!source)
        return error_memory(error);
    if (source->fd < 0)
        source->fd = control_send(socket, &list_call, error);
    if (source->fd < 0 && (error->number == ENOENT || error->number == ECONNREFUSED))
        return false;
    source->is_present = true;
    if ((source->has_failed = source->fd < 0))
        source->error = *error;
    return true;
}

static void receive(struct question_source *source, uint64_t deadline_ms)
{
    uint64_t now_ms = clock_monotonic_us() / 1000;
    if (source->fd < 0 || poll(&(struct pollfd){source->fd, POLLIN, 0}, 1,
                               deadline_ms > now_ms ? (int)(deadline_ms - now_ms) : 0) <= 0)
        return;
    CLEANUP(json_release)
    json_t *reply = control_receive(source->fd, &source->socket, &list_call, &source->error);
    fd_close(&source->fd);
    /* An older Postern has no such route, and a run that has just ended gives no reply. */
    source->has_failed = !reply && source->error.number != ESRCH && source->error.number != EAGAIN;
    json_replace(&source->questions, json_incref(json_object_get(reply, "questions")));
}

static const char *time_of(const json_t *question)
{
    const char *time = json_member_string(question, "time");
    return time ? time : "";
}

/* Each source's are in order already. */
static bool merge_by_time(json_t *all, const struct question_source *source)
{
    size_t at = 0;
    for (size_t i = 0; i < json_array_size(source->questions); i++) {
        json_t *question = json_array_get(source->questions, i);
        while (at < json_array_size(all) &&
               strcmp(time_of(json_array_get(all, at)), time_of(question)) <= 0)
            at++;
        if (json_object_set_new(question, "control", json_path(source->socket)) != 0 ||
            json_array_insert(all, at++, question) != 0)
            return false;
    }
    return true;
}

json_t *question_list_refresh(struct question_list *list, int wait_ms)
{
    for (size_t i = 0; i < list->source_count; i++)
        list->sources[i].is_present = false;
    list->visitor = (struct api_visitor){
        .visit = send_call, .may_find_none = !arguments_has(list->arguments, "control")};
    api_visit_all(list->arguments, &list->visitor);
    uint64_t deadline_ms = clock_monotonic_us() / 1000 + (uint64_t)wait_ms;
    json_t *all = json_array();
    size_t kept = 0;
    for (size_t i = 0; i < list->source_count; i++) {
        struct question_source *source = &list->sources[i];
        if (!source->is_present) {
            source_free(source);
            continue;
        }
        receive(source, deadline_ms);
        if (!merge_by_time(all, source))
            json_release(&all);
        list->sources[kept++] = *source;
    }
    list->source_count = kept;
    if (!all)
        warn_user("out of memory");
    if (list->visitor.failed)
        json_release(&all);
    return all;
}

bool question_list_check_complete(const struct question_list *list)
{
    bool is_complete = true;
    for (size_t i = 0; i < list->source_count; i++) {
        const struct question_source *source = &list->sources[i];
        if (source->fd >= 0)
            warn_user("Postern at %s does not answer; it may be stopped", source->socket.text);
        else if (source->has_failed)
            warn_user("%s", source->error.message);
        is_complete &= source->fd < 0 && !source->has_failed;
    }
    return is_complete;
}

json_t *question_find(const json_t *questions, const char *id)
{
    for (size_t i = 0; i < json_array_size(questions); i++)
        if (text_equal(text_of(json_member_string(json_array_get(questions, i), "question")),
                       text_of(id)))
            return json_array_get(questions, i);
    return NULL;
}

static void add_member(struct buffer *out, const char *before, const json_t *question,
                       const char *key, const char *after)
{
    const char *value = json_member_string(question, key);
    if (!value)
        return;
    buffer_add(out, text_of(before));
    buffer_add_printable(out, text_head(text_of(value), SHOWN_MAX));
    if (strlen(value) > SHOWN_MAX)
        buffer_format(out, " ... and %zu more bytes", strlen(value) - SHOWN_MAX);
    buffer_add(out, text_of(after));
}

static void add_program(struct buffer *out, const json_t *question)
{
    const json_t *parents = json_object_get(question, "parents");
    struct process_info process = {0};
    const char *name = json_member_string(question, "program");
    if (!name)
        return;
    for (size_t i = 0; name && process_add_name(&process, text_of(name)); i++)
        name = json_string_value(json_array_get(parents, i));
    buffer_add(out, TEXT("  program      "));
    process_describe(text_of(process.names), out);
    buffer_add_byte(out, '\n');
}

void question_format(const json_t *question, struct buffer *out)
{
    uint64_t waiting = json_member_number(question, "waiting");
    bool is_ipv6 = text_has(text_of(json_member_string(question, "host")), ':');
    add_member(out, "  sandbox      ", question, "sandbox", "\n");
    add_program(out, question);
    buffer_add(out, TEXT("  destination  "));
    add_member(out, is_ipv6 ? "[" : "", question, "host", is_ipv6 ? "]" : "");
    buffer_format(out, ":%" PRIu64, json_member_number(question, "port"));
    add_member(out, " (", question, "proto", ")\n");
    add_member(out, "  request      ", question, "method", " ");
    add_member(out, "", question, "path", "\n");
    add_member(out, "  ask rule     ", question, "ask_rule", "\n");
    add_member(out, "  rule         ", question, "rule", "\n");
    add_member(out, "  policy file  ", question, "policy_file", "\n");
    if (waiting == 0)
        buffer_add(out, TEXT("  waiting      nothing now; a yes serves the retry\n"));
    else if (waiting > 1)
        buffer_format(out, "  waiting      %" PRIu64 " attempts\n", waiting);
}

json_t *question_answer(const json_t *question, const char *answer, struct error *error)
{
    const char *sandbox = json_member_string(question, "sandbox");
    CLEANUP(json_release)
    json_t *body =
        json_pack("{sO ss}", "question", json_object_get(question, "question"), "answer", answer);
    struct path socket;
    if (!body || !sandbox) {
        error_memory(error);
        return NULL;
    }
    if (!name_check(sandbox, error) ||
        !path_absolute(&socket, json_member_string(question, "control"), error))
        return NULL;
    return control_ask(&socket, &(struct control_call){"POST", sandbox, "/answer", body}, error);
}
