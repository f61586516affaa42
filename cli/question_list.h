/* The pending questions of the daemon and of every run, as `postern ask` gathers and shows them. */
#pragma once

#include "cli/api_client.h"

/* Zero it but for `arguments`. */
struct question_list {
    const struct arguments *arguments;
    struct api_visitor visitor;
    struct question_source *sources;
    size_t source_count;
};

void question_list_free(struct question_list *list);
/*
 * Asks every socket, and returns the questions, oldest first, each with its socket as `control`. A
 * socket that takes longer than `wait_ms` keeps its earlier questions, and is not asked again
 * until it has replied. NULL, having said so, for want of memory.
 */
MUST_USE json_t *question_list_refresh(struct question_list *list, int wait_ms);
/* Reports each socket that did not give its questions. */
MUST_USE bool question_list_check_complete(const struct question_list *list);

/* NULL if it is not there. */
json_t *question_find(const json_t *questions, const char *id);
/* Several indented lines of printable ASCII. */
void question_format(const json_t *question, struct buffer *out);
/* Returns the API's reply. */
MUST_USE json_t *question_answer(const json_t *question, const char *answer, struct error *error);
