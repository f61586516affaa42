#include "base/random.h"

#include "base/common.h"

#include <errno.h>
#include <sys/random.h>

void random_bytes(void *bytes, size_t count)
{
    for (size_t done = 0; done < count;) {
        ssize_t got = getrandom((char *)bytes + done, count - done, 0);
        INVARIANT(got > 0 || errno == EINTR);
        done += got > 0 ? (size_t)got : 0;
    }
}

void random_hex(char *hex, size_t size)
{
    random_bytes(hex, size);
    for (size_t i = 0; i < size; i++)
        hex[i] = "0123456789abcdef"[hex[i] & 15];
    hex[size - 1] = '\0';
}
