#include "tests/unit/properties.h"
#include "tests/unit/properties_log.h"

PROPERTY_FUZZ_TARGET(property_log)
