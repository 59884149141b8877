# Embeds each pair user/api/defs/NAME.gen.api and NAME.api in the binary.

API_DEFINITIONS := $(sort $(wildcard user/api/defs/*.api))
API_LIBRARIES := $(patsubst user/api/defs/%.gen.api,%,$(filter %.gen.api,$(API_DEFINITIONS)))

# The folder changes when a library is added or removed.
$(BUILD)/generated/api_builtins.inc: user/api/defs
	@mkdir -p $(@D)
	printf 'BUILTIN(%s)\n' $(API_LIBRARIES) > $@

$(BUILD)/user/api/builtins.o: $(BUILD)/generated/api_builtins.inc $(API_DEFINITIONS)
