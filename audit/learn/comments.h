/* The comments that give a learnt line's evidence. */
#pragma once

#include "audit/learn/observed.h"
#include "audit/learn/proposal.h"

#define NOTE_LENGTH_MAX 2048

/* "3 connections, 1.2 KiB out, 4.0 MiB in" */
void note_traffic(const struct traffic *traffic, struct buffer *note);
/* What in the traffic a reviewer should look at, or NULL. */
const char *traffic_concern(const struct traffic *traffic);
/* Adds the concern, unless it is NULL, and counts it. */
void note_concern(const char *concern, struct proposal *proposal, struct buffer *note);
