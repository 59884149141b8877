# The BPF object, embedded through bpftool's skeleton, and the audit library, embedded as bytes.

BPF_ARCH := $(if $(filter aarch64,$(ARCH)),arm64,x86)
# The kernel's and libbpf's headers are the same for every target, so the host's do.
BPF_FLAGS = -target bpf -mcpu=v3 -std=gnu11 -D__TARGET_ARCH_$(BPF_ARCH) -Ibpf -Ivmlinux \
	-idirafter /usr/include/$(shell uname -m)-linux-gnu -Wall $(WERROR)

$(BUILD)/generated/gputrace.bpf.o: bpf/gputrace.bpf.c $(wildcard bpf/*.h vmlinux/*.h)
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -O2 -g -c -o $(@:.o=.full.o) $<
	$(BPFTOOL) gen object $@ $(@:.o=.full.o)

$(BUILD)/generated/gputrace.skel.h: $(BUILD)/generated/gputrace.bpf.o
	$(BPFTOOL) gen skeleton $< name gputrace > $@

$(BUILD)/generated/hold.so: user/agent/hold.c user/agent/hold_protocol.h
	@mkdir -p $(@D)
	$(CC) -std=gnu11 $(WARNINGS) -D_GNU_SOURCE -Iuser -O2 -U_FORTIFY_SOURCE -fPIC -ffreestanding \
		-fno-stack-protector -nostdlib -shared -s \
		-Wl,-z,defs,-z,noexecstack -o $@ $<

$(BUILD)/user/capture/programs.o: $(BUILD)/generated/gputrace.skel.h
$(BUILD)/user/capture/embedded.o: $(BUILD)/generated/hold.so
INCLUDES += -DEMBEDDED_FOLDER='"$(BUILD)/generated"'

LIBRARIES := -lpfm $(LIBRARIES)
