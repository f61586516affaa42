/* What learning would add to a policy. */
#pragma once

#include "audit/learn/observed.h"
#include "base/buffer.h"

#define PROPOSAL_COMMENTS_MAX 500

/* Each line is a value, a tab, a note and a newline. Values and notes are printable ASCII. */
struct proposal_list {
    struct buffer lines;
    uint64_t count;
};

struct proposal {
    struct proposal_list presets, rules;
    struct proposal_list commented; /* only PROPOSAL_COMMENTS_MAX get a line */
    uint64_t to_review;             /* presets and rules whose note asks for it */
};

struct proposal proposal_empty(void);
void proposal_free(struct proposal *proposal);
/* Did any list run out of memory or reach its limit? */
bool proposal_failed(const struct proposal *proposal);
/* If `value` or `note` has failed, so does the list. */
void proposal_add(struct proposal_list *list, const struct buffer *value,
                  const struct buffer *note);
void proposal_add_comment(struct proposal *proposal, const struct buffer *rule,
                          const struct buffer *note);
/* Takes the first line off `lines`. */
MUST_USE bool proposal_next(struct text *lines, struct text *value, struct text *note);

/* The rest compose the note that gives a line's evidence. */

#define NOTE_LENGTH_MAX 2048
#define REVIEW_MARK "; REVIEW: "

/* "3 connections, 1.2 KiB out, 4.0 MiB in" */
void note_traffic(const struct observed_traffic *traffic, struct buffer *note);
/* "; used by curl, started by sh", or nothing. */
void note_programs(const struct program_set *programs, struct buffer *note);
/* The reason to review this traffic, or NULL. */
const char *traffic_concern(const struct observed_traffic *traffic);
/* Adds the concern, unless it is NULL, and counts it. */
void note_concern(const char *concern, struct proposal *proposal, struct buffer *note);
