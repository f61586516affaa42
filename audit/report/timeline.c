#include "audit/report/timeline.h"

#include "audit/humanize.h"

/* Each is a multiple of the one before, so that an old step falls wholly within a new one. */
static uint64_t next_width(uint64_t width)
{
    static const uint64_t widths[] = {100,     500,      1000,     5000,     10000,
                                      30000,   60000,    300000,   600000,   1800000,
                                      3600000, 10800000, 21600000, 43200000, 86400000};
    for (size_t i = 0; i < ARRAY_LENGTH(widths); i++)
        if (widths[i] > width)
            return widths[i];
    return width * 2;
}

static struct timeline_step *step_at(struct timeline *timeline, uint64_t moment)
{
    return &timeline->steps[(moment - timeline->steps[0].start) / timeline->width];
}

static void timeline_span(struct timeline *timeline, uint64_t first, uint64_t last)
{
    const struct timeline old = *timeline;
    uint64_t width = old.width ? old.width : next_width(0);
    while (last / width - first / width >= TIMELINE_STEPS)
        width = next_width(width);
    *timeline = (struct timeline){.width = width, .length = last / width - first / width + 1};
    for (size_t i = 0; i < timeline->length; i++)
        timeline->steps[i].start = (first / width + i) * width;
    for (size_t i = 0; i < old.length; i++)
        for (size_t d = 0; d <= DECISION_AUDIT; d++)
            amount_add(&step_at(timeline, old.steps[i].start)->decisions[d],
                       old.steps[i].decisions[d]);
}

void timeline_add(struct timeline *timeline, uint64_t moment, enum decision decision,
                  uint64_t count)
{
    if (timeline->length == 0)
        timeline_span(timeline, moment, moment);
    uint64_t first = timeline->steps[0].start;
    uint64_t last = timeline->steps[timeline->length - 1].start;
    if (moment < first)
        timeline_span(timeline, moment, last);
    else if (moment >= last + timeline->width)
        timeline_span(timeline, first, moment);
    amount_add(&step_at(timeline, moment)->decisions[decision], count);
}
