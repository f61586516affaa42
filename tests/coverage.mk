.PHONY: coverage
coverage:
	@tests/install-packages build lab tests coverage
	@MAKE='$(MAKE) -j$(JOBS)' tests/coverage
