#include "tests/unit/exchange_model.h"
#include "tests/unit/properties.h"

PROPERTY_FUZZ_TARGET(property_exchange)
