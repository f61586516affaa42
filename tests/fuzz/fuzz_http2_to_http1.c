#include "tests/unit/properties.h"

PROPERTY_FUZZ_TARGET(property_http2_to_http1)
