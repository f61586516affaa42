/* Whole-file reading and writing. These block, and every descriptor is close-on-exec. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <sys/types.h>

/* Both append to `content`; more than its ceiling is an error. */
MUST_USE bool file_read(const char *path, struct buffer *content, struct error *error);
MUST_USE bool file_read_fd(int fd, struct buffer *content, struct error *error);
/* Leaves errno set on failure. */
MUST_USE bool file_write_fd(int fd, struct text content);
/* Readers see the old content or the new, never a part. `durable` also waits for the disk. */
MUST_USE bool file_replace(const char *path, struct text content, mode_t mode, bool durable,
                           struct error *error);
/* flock(2), but waits 2 s at most, since the holder may be suspended. Leaves errno set on failure.
 */
bool file_lock(int fd, int operation);
/* Makes the folder and any missing parents. */
MUST_USE bool dir_make(const char *path, mode_t mode, struct error *error);

/* A blob is a sealed memfd, for passing large data between processes. Returns -1 on failure. */
MUST_USE int blob_make(struct text content, struct error *error);
/* Reads from the start without moving the shared offset. */
MUST_USE bool blob_read(int fd, struct buffer *content, struct error *error);
/* Maps a blob read-only, so that its pages are shared. The mapping outlives the descriptor. */
MUST_USE bool blob_map(int fd, struct text *content, struct error *error);
void blob_unmap(struct text *content);
