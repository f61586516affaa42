/*
 * `postern ask` on a terminal. One question is shown at a time, and stays until it is answered,
 * skipped or gone. Keys count only once a question has been shown for a while with no key pressed,
 * so that a key that was meant for one question, or is held down, cannot answer the next.
 */
#pragma once

#include "cli/question_list.h"

/* Returns the exit status. */
int ask_terminal_run(struct question_list *list);
