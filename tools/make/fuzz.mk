# `make fuzz` runs each tests/fuzz/fuzz_NAME.c under libFuzzer, ASan and UBSan; `make fuzz-NAME`
# runs one. Any fragment can give a fuzzer its first inputs as prerequisites:
#   seeds-NAME: FILE...

FUZZ_SECONDS ?= 20
FUZZ_NAMES := $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZERS := $(FUZZ_NAMES:%=$(BUILD)/tests/fuzz/fuzz_%)
FUZZ_MAKE = $(MAKE) BUILD=$(BUILD)/fuzz CC=$(CLANG) \
	CFLAGS='-O1 -g -fsanitize=fuzzer-no-link $(SANITIZERS)'

.PHONY: fuzz $(foreach step,fuzz run-fuzzer seeds,$(FUZZ_NAMES:%=$(step)-%))

fuzz:
	+$(FUZZ_MAKE) $(FUZZ_NAMES:%=run-fuzzer-%)

$(FUZZ_NAMES:%=fuzz-%): fuzz-%:
	+$(FUZZ_MAKE) run-fuzzer-$*

# The corpus grows from run to run. An input that fails is left beside it.
$(FUZZ_NAMES:%=run-fuzzer-%): run-fuzzer-%: $(BUILD)/tests/fuzz/fuzz_% seeds-%
	$< -max_total_time=$(FUZZ_SECONDS) -timeout=10 -verbosity=0 -print_funcs=0 -print_final_stats=1 \
		-artifact_prefix=$(BUILD)/$*- $(BUILD)/corpus/$*

$(FUZZ_NAMES:%=seeds-%): seeds-%:
	@mkdir -p $(BUILD)/corpus/$*
	$(if $^,cp $^ $(BUILD)/corpus/$*)

$(FUZZERS): %: %.o $(BUILD)/libgputrace.a
	$(CC) $(CFLAGS) -fsanitize=fuzzer $(LDFLAGS) -o $@ $^ $(LIBRARIES)

-include $(FUZZERS:=.d)
