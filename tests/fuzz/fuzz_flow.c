#include "tests/unit/flow_model.h"
#include "tests/unit/properties.h"

PROPERTY_FUZZ_TARGET(property_flow)
