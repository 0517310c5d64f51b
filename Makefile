# `make` stages a working tree in build/, laid out as every installation is:
#   bin/th   lib/lua/5.1/torch7rs.so   share/lua/5.1/<packages>
# and for extensions, include/, lib/libTH.so and its kin, and share/cmake/torch/.

# The rockspec names the interpreter that it builds for.
LUA_VERSION := $(if $(ROCK_LUA),$(shell "$(ROCK_LUA)" -e 'io.write(_VERSION:sub(5))'),5.1)
LATER_LUAS ?= 5.2 5.3 5.4
LUAROCKS ?= luarocks

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib/lua/$(LUA_VERSION)
LUADIR ?= $(PREFIX)/share/lua/$(LUA_VERSION)
# What extensions are built with. It has Lua's headers, which must not hide those of the system.
SDKDIR ?= $(LIBDIR)/torch7rs
TESTDIR ?= $(LUADIR)/torch
DISTDIR ?= dist
WHEELDIR ?= build/wheels
FUZZ_SECONDS ?= 1200
FUZZ_SANITIZER ?= none

# PORTABLE=1 builds for glibc 2.28 and not for this machine's, as what is packed for other machines must be.
export PORTABLE ?= $(if $(filter dist binary-rock,$(MAKECMDGOALS)),1,0)
ifeq ($(PORTABLE),1)
GLIBC := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/torch7-rs/glibc-2.28
export CARGO_TARGET_DIR := $(CURDIR)/target/portable
# This machine's libgcc_s refers to this machine's glibc, but is only linked against.
export CFLAGS := --sysroot=$(GLIBC) -B$(GLIBC)/usr/lib64 -Wl,--allow-shlib-undefined
export RUSTFLAGS := $(addprefix -Clink-arg=,$(CFLAGS))
endif

NAME := torch7-rs-$(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
RELEASE := $(or $(CARGO_TARGET_DIR),target)/release
ROCKSPEC := rockspecs/torch7-rs-scm-1.rockspec
PACKAGES := $(notdir $(wildcard lua/*))
STAGE := build/dist/$(NAME)
LUAJIT_HEADERS := $$(realpath "$(RELEASE)"/build/launcher-*/out/include | head -n 1)
OF_C := -sC c OUT=../build LUA_VERSION=$(LUA_VERSION) PACKAGES='$(PACKAGES)' \
    LUA_HEADERS="$(if $(filter 5.1,$(LUA_VERSION)),$(LUAJIT_HEADERS),$(ROCK_LUA_INCDIR))"
# What torch.test(), the like of other packages, and `make test-gpu` run, with what that needs.
SELF_TESTS := tests/run.lua tests/device tests/gpu tests/c examples \
    $(filter-out $(addprefix tests/lib/,%.py fake_cuda% installing.lua),$(wildcard tests/lib/*)) \
    $(patsubst %,tests/suites/%.lua,apply class cmdline codecs files image layers linalg module printing properties \
        random serialize storage tester timer)
PYTHON_SOURCES := $(wildcard bench/*.py bench/*/*.py examples/*.py examples/*/*.py scripts/*.py)

# Where scripts/setup puts Rust.
export PATH := $(or $(CARGO_HOME),$(HOME)/.cargo)/bin:$(PATH)

# luarocks always passes CC, and Cargo would build LuaJIT anew for it. Name a compiler in the environment instead.
ifeq ($(origin CC),command line)
unexport CC
endif

.PHONY: build install dist rockspec source-rock binary-rock
.PHONY: demo test test-gpu test-long test-luas fuzz check-symbols bench docs lint setup clean

build: | $(GLIBC)
	cargo build --release --locked --no-default-features --features luat/lua$(subst .,,$(LUA_VERSION))
	install -CD "$(RELEASE)/th" build/bin/th
	install -CD -t build/bin scripts/qlua scripts/th-upscale
	install -CD "$(RELEASE)/libtorch7rs.so" build/lib/lua/$(LUA_VERSION)/torch7rs.so
	mkdir -p build/share/lua
	ln -sfn ../../../lua build/share/lua/$(LUA_VERSION)
	$(MAKE) $(OF_C)
	$(if $(GLIBC),scripts/check-glibc $(GLIBC) build/bin build/lib/lua/$(LUA_VERSION) build/lib/lib*)

%/glibc-2.28:
	scripts/old-glibc $@

install: build
	install -D build/lib/lua/$(LUA_VERSION)/torch7rs.so "$(LIBDIR)/torch7rs.so"
	mkdir -p "$(LUADIR)" "$(SDKDIR)"
	(cd build && tar -cf - include lib/lib* share/cmake) | tar -xf - -C "$(SDKDIR)" --no-same-owner
	cp -RL lua/. "$(LUADIR)"
	cp -R --parents $(SELF_TESTS) "$(TESTDIR)"
	install -D -t "$(BINDIR)" scripts/qlua scripts/th-upscale
ifeq ($(LUA_VERSION),5.1)
	install -D build/bin/th "$(BINDIR)/th"
else
	cp crates/launcher/src/th.lua "$(LUADIR)/trepl"
	{ echo '#!$(ROCK_LUA)'; cat scripts/th.lua; } | install -D /dev/stdin "$(BINDIR)/th"
endif

dist:
	rm -rf $(STAGE)
	$(MAKE) install BINDIR=$(STAGE)/bin LIBDIR=$(STAGE)/lib/lua/5.1 LUADIR=$(STAGE)/share/lua/5.1 \
	    SDKDIR=$(STAGE) TESTDIR=$(STAGE)
	cp -R --parents bench docs scripts/run README.md CHANGELOG.md CONTRIBUTING.md LICENSE $(STAGE)
	cp scripts/dist.mk $(STAGE)/Makefile
	scripts/notices > $(STAGE)/NOTICES
	scripts/bundle $(STAGE)/bundled >> $(STAGE)/NOTICES
	$(if $(GLIBC),scripts/check-glibc $(GLIBC) $(STAGE))
	mkdir -p "$(DISTDIR)"
	tar -czf "$(DISTDIR)/$(NAME).tar.gz" --owner=0 --group=0 --exclude=__pycache__ -C build/dist $(NAME)

rockspec:
	mkdir -p "$(DISTDIR)"
	scripts/rockspec "$${URL:?give the repository: make rockspec URL=...}" > "$(DISTDIR)/$(notdir $(ROCKSPEC))"

# It holds the last commit.
source-rock:
	$(MAKE) rockspec URL=.
	cd "$(DISTDIR)" && $(LUAROCKS) pack $(notdir $(ROCKSPEC))

# Not by `make --pack-binary-rock`, with which luarocks 3.8 installs into one tree and packs another.
binary-rock:
	rm -rf build/rock
	$(LUAROCKS) --tree build/rock make $(ROCKSPEC)
	mkdir -p "$(DISTDIR)"
	cd "$(DISTDIR)" && $(LUAROCKS) --tree "$(CURDIR)/build/rock" pack torch7-rs

demo test-gpu bench: build
	TH=build/bin/th scripts/run $@

test: build
	cargo test --release --locked $(if $(CUTORCH_TEST_NVRTC),-- --include-ignored)
	TH=build/bin/th scripts/run $@

test-long: build
	CUTORCH_DEVICE=cpu:2 build/bin/th tests/run.lua tests/long/*.lua

test-luas: $(addprefix test-lua,$(LATER_LUAS))

# One at a time, since each builds the library anew.
.NOTPARALLEL:
test-lua5.%:
	luarocks --lua-version 5.$* make --tree build/lua5.$* $(ROCKSPEC)
	eval "$$(luarocks --lua-version 5.$* --tree build/lua5.$* path)" && TH=build/lua5.$*/bin/th scripts/run test

fuzz: build
	build/bin/th fuzz/seeds.lua fuzz/corpus/t7
	for target in t7 matcher; do \
	    cargo +nightly fuzz run --sanitizer $(FUZZ_SANITIZER) --codegen-units 16 $$target -- \
	        -max_total_time=$(FUZZ_SECONDS) -rss_limit_mb=1024 -malloc_limit_mb=64 -timeout=10 || exit; \
	done

check-symbols:
	python3 scripts/check_symbols.py "$(WHEELDIR)"

docs: build
	LUA_PATH='tests/?.lua;;' build/bin/th -e "require('lib.reference').rewrite('docs/torch.md')"

lint: | $(GLIBC)
	cargo fmt --all --check
	rustfmt --check --edition 2024 fuzz/targets/*.rs
	cargo clippy --release --locked --all-targets -- -D warnings
	$(MAKE) $(OF_C) lint
	luacheck -q . --include-files 'crates/*/src/*.lua'
	ruff check --no-cache $(PYTHON_SOURCES) $(wildcard tests/*/*.py)
	mypy --strict --cache-dir build/mypy $(PYTHON_SOURCES)

setup:
	scripts/setup

clean:
	cargo clean
	rm -rf build dist
