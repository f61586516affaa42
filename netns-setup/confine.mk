# Confined processes need leave to write gcov's counts, and the compiler defines no macro for it.
ALL_CPPFLAGS += $(if $(filter --coverage -fprofile-arcs,$(ALL_CFLAGS)),-DPOSTERN_COVERAGE)
