# test-slow  checks against real outside programs (test/slow); SLOW_TESTS=test/slow/slurm.bats picks files

SLOW_TESTS ?= $(sort $(wildcard test/slow/*.bats))

.PHONY: test-slow

test-slow:
	contrib/packages install build run test slow
	test/slow/tools fetch
	$(MAKE) $(JOBS) all
	test/run --only $(BUILD) $(SLOW_TESTS)
