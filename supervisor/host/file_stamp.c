#include "supervisor/host/file_stamp.h"

#include <string.h>
#include <sys/stat.h>

bool file_stamp_update(struct file_stamp *stamp, const char *path)
{
    struct stat status;
    struct file_stamp now = {0};
    if (stat(path, &status) == 0)
        now =
            (struct file_stamp){status.st_dev, status.st_ino, (uint64_t)status.st_size,
                                (uint64_t)status.st_ctim.tv_sec, (uint64_t)status.st_ctim.tv_nsec};
    bool changed = memcmp(&now, stamp, sizeof now) != 0;
    *stamp = now;
    return changed;
}
