#include "tests/unit/properties.h"

PROPERTY_FUZZ_TARGET(property_placeholder)
