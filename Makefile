# `make` stages a working tree in build/, laid out as every installation is:
#   bin/th   lib/lua/5.1/torch7rs.so   share/lua/5.1/<packages>

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib/lua/5.1
LUADIR ?= $(PREFIX)/share/lua/5.1
DISTDIR ?= dist
WHEELDIR ?= build/wheels

NAME := torch7-rs-$(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
RELEASE := $(or $(CARGO_TARGET_DIR),target)/release
STAGE := build/dist/$(NAME)
PYTHON_SOURCES := $(wildcard bench/*.py bench/*/*.py examples/*.py examples/*/*.py scripts/*.py)

# Where scripts/setup puts Rust.
export PATH := $(or $(CARGO_HOME),$(HOME)/.cargo)/bin:$(PATH)

# luarocks always passes CC, and Cargo would build LuaJIT anew for it. Name a compiler in the environment instead.
ifeq ($(origin CC),command line)
unexport CC
endif

.PHONY: build install dist demo test test-gpu check-symbols bench lint setup clean

build:
	cargo build --release --locked
	install -CD "$(RELEASE)/th" build/bin/th
	install -CD "$(RELEASE)/libtorch7rs.so" build/lib/lua/5.1/torch7rs.so
	mkdir -p build/share/lua
	ln -sfn ../../../lua build/share/lua/5.1

install: build
	install -D build/bin/th "$(BINDIR)/th"
	install -D build/lib/lua/5.1/torch7rs.so "$(LIBDIR)/torch7rs.so"
	mkdir -p "$(LUADIR)"
	cp -R lua/. "$(LUADIR)"
	cp -R tests "$(LUADIR)/torch"

dist:
	rm -rf $(STAGE)
	$(MAKE) install BINDIR=$(STAGE)/bin LIBDIR=$(STAGE)/lib/lua/5.1 LUADIR=$(STAGE)/share/lua/5.1
	cp -R --parents examples tests bench docs scripts/run README.md LICENSE $(STAGE)
	cp scripts/dist.mk $(STAGE)/Makefile
	scripts/notices > $(STAGE)/NOTICES
	mkdir -p "$(DISTDIR)"
	tar -czf "$(DISTDIR)/$(NAME).tar.gz" --owner=0 --group=0 --exclude=__pycache__ -C build/dist $(NAME)

demo test-gpu bench: build
	TH=build/bin/th scripts/run $@

test: build
	cargo test --release --locked
	TH=build/bin/th scripts/run $@

check-symbols:
	python3 scripts/check_symbols.py "$(WHEELDIR)"

lint:
	cargo fmt --all --check
	cargo clippy --release --locked --all-targets -- -D warnings
	luacheck -q . --include-files 'crates/*/src/*.lua'
	ruff check --no-cache $(PYTHON_SOURCES)
	mypy --strict --cache-dir build/mypy $(PYTHON_SOURCES)

setup:
	scripts/setup

clean:
	cargo clean
	rm -rf build dist
