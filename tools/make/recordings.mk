# The recording fuzzer starts from the records of a run of the `plain` fixture. Its description is a
# few lines that hand out roles, since parsing a real library's would take most of each try.

$(BUILD)/tests/fuzz/seed.stream: tests/fuzz/seed.gputrace tests/e2e/recordings.py
	@mkdir -p $(@D)
	$(PYTHON) tests/e2e/recordings.py $< $@

seeds-recording: $(BUILD)/tests/fuzz/seed.stream
