/* Finds and follows the logs of `postern run`, for a reader that was given no log. */
#pragma once

#include "audit/read/reader.h"
#include "audit/state_dir.h"

/* A killed run writes no `stop` record, so the oldest run makes room for one more. */
#define FOLLOWED_RUNS_MAX 256

/* What `input->paths` and `input->ids` point to. */
struct run_choice {
    struct run_note runs[FILTER_TERMS_MAX];
    const char *paths[FILTER_TERMS_MAX], *ids[FILTER_TERMS_MAX];
};

/*
 * Points `input` at the latest run that matches its filter's labels, for each sandbox that the
 * filter names; or, if there is none, at the latest run of all.
 */
MUST_USE bool runs_choose_latest(struct run_choice *choice, struct log_input *input,
                                 struct error *error);
/*
 * Follows the input's one log or, if it has none, the latest matching runs until they stop. With
 * `new_runs`, or if no run matches yet, it follows every later run too, and returns only on
 * failure.
 */
MUST_USE bool runs_follow(struct run_choice *choice, struct log_input *input, bool new_runs,
                          log_visitor *visit, void *context, struct error *error);
