# The Makefile of the unpacked distribution, where there is nothing to build. Without make, call scripts/run itself.

.PHONY: demo test test-gpu bench

demo test test-gpu bench:
	scripts/run $@
