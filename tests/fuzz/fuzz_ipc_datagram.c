#include "tests/unit/properties.h"
#include "tests/unit/properties_ipc.h"

PROPERTY_FUZZ_TARGET(property_ipc_datagram)
