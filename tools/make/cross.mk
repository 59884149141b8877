# Building for a named architecture, with what Debian's packages lack built from its sources.
# Only the static and kernel targets download anything. See docs/kernels.md.

ARCHITECTURES := x86_64 aarch64
FOREIGN := $(filter-out $(ARCH),$(ARCHITECTURES))
DEBIAN_CACHE := $(BUILD)/debian
DEBIAN := tools/cross/debian $(DEBIAN_CACHE)

# The C library comes with the cross compiler, so these packages' dependencies are left out.
SYSROOT_PACKAGES := libbpf-dev libelf-dev libdw-dev liblzma-dev libbz2-dev libzstd-dev zlib1g-dev \
	libiberty-dev libpfm4-dev
SYSROOT_PACKAGES_x86_64 := libzydis-dev libzycore-dev

# Functions of an architecture. All but the first are empty for this machine's own.
sysroot = $(DEBIAN_CACHE)/sysroot-$1
is_foreign = $(filter $(FOREIGN),$1)
toolchain = $(if $(is_foreign),CC=$1-linux-gnu-gcc CXX=$1-linux-gnu-g++ AR=$1-linux-gnu-ar)
sysroot_unpacked = $(if $(is_foreign),$(sysroot)/.unpacked)
sysroot_includes = $(if $(is_foreign),\
	$(addprefix -isystem ,$(abspath $(sysroot)/usr/include $(sysroot)/usr/include/$1-linux-gnu)))
sysroot_libraries = $(if $(is_foreign),-L$(sysroot)/usr/lib/$1-linux-gnu)

# Fresh times, so that whatever was built from older packages is built again.
$(DEBIAN_CACHE)/sysroot-%/.unpacked: tools/make/cross.mk
	$(RM) -r $(@D)
	$(DEBIAN) $* unpack $(@D) $(SYSROOT_PACKAGES) $(SYSROOT_PACKAGES_$*)
	find $(@D) -type f -exec touch {} +
	touch $@

$(DEBIAN_CACHE)/source-%/.unpacked:
	$(DEBIAN) $(ARCH) source $(@D) $*
	touch $@

# Debian ships Zydis only as a shared library. Of Zycore, Zydis needs just the headers.
STATIC_ZYDIS := $(DEBIAN_CACHE)/source-zydis/libZydis.a
$(STATIC_ZYDIS): $(DEBIAN_CACHE)/source-zydis/.unpacked $(call sysroot_unpacked,x86_64)
	cd $(@D) && x86_64-linux-gnu-gcc -O2 -DNDEBUG -DZYDIS_STATIC_BUILD -DZYCORE_STATIC_BUILD \
		-Iinclude -Isrc $(call sysroot_includes,x86_64) -c src/*.c
	x86_64-linux-gnu-ar rcs $@ $(@D)/*.o

# Debian builds the Level Zero loader only for x86-64. -O2 gives it the same tail calls.
ARM_LEVEL_ZERO := $(DEBIAN_CACHE)/source-level-zero/build/lib/libze_loader.so.1
$(ARM_LEVEL_ZERO): $(DEBIAN_CACHE)/source-level-zero/.unpacked
	cmake -S $(<D) -B $(<D)/build --log-level=ERROR -DCMAKE_SYSTEM_NAME=Linux \
		-DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc \
		-DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ -DCMAKE_BUILD_TYPE=None \
		-DCMAKE_C_FLAGS= -DCMAKE_CXX_FLAGS='-O2 -w' -DCMAKE_RULE_MESSAGES=OFF
	$(MAKE) -s -C $(<D)/build ze_loader
