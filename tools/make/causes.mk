# The fixtures for counters, resources, samples and callers. Neither has frame pointers.

small-fixtures: $(BUILD)/fixtures/causes

$(BUILD)/fixtures/libcauses.so: $(addprefix tests/fixtures/causes/libcauses.,c h)
	@mkdir -p $(@D)
	$(CC) $(FIXTURE_FLAGS) -fomit-frame-pointer -fPIC -shared -Wl,-soname,$(@F) -o $@ $< $(FIXTURE_LINK)

$(BUILD)/fixtures/causes: tests/fixtures/causes/causes.c $(BUILD)/fixtures/steps.o \
		$(BUILD)/fixtures/libcauses.so
	$(CC) $(FIXTURE_FLAGS) -fomit-frame-pointer -o $@ $^ $(FIXTURE_LINK)
