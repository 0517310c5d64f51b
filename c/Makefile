# Builds what extensions need into $(OUT): include/, lib/ and share/cmake/torch/. The top Makefile calls it with
# LUA_HEADERS, LUA_VERSION and PACKAGES.

INCLUDE := $(OUT)/include
LIB := $(OUT)/lib
CMAKE := $(OUT)/share/cmake/torch

# The rows are thousands of small functions that only pass their arguments on, and are not worth optimising further.
FLAGS := -std=gnu11 -O1 -Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers -fPIC -shared -s \
    -fno-strict-aliasing -fno-semantic-interposition -I$(INCLUDE) -Isrc -Wl,-rpath,'$$ORIGIN'
STAMP := $(OUT)/cflags-$(firstword $(shell printenv CFLAGS | cksum))
SHARED := $(INCLUDE)/lua.h $(wildcard src/*.h) Makefile $(STAMP)

.PHONY: all lint
.DELETE_ON_ERROR:

all: $(addprefix $(LIB)/,libTH.so libTHC.so libluaT.so libluajit.a liblua$(LUA_VERSION).a) $(CMAKE)/TorchConfig.cmake
	printf '%s\n' $(PACKAGES) > $(CMAKE)/packages.txt

lint: $(INCLUDE)/lua.h
	$(CC) $(FLAGS) -Werror -fsyntax-only src/*.c

$(INCLUDE)/lua.h: $(shell find include -type f) headers $(CMAKE)/lua-$(LUA_VERSION).txt
	rm -rf $(INCLUDE)
	cp -R include $(INCLUDE)
	./headers "$(LUA_HEADERS)" $(INCLUDE)

# Its name tells TorchConfig.cmake, and the rule above, which Lua all this is for.
$(CMAKE)/lua-$(LUA_VERSION).txt:
	mkdir -p $(CMAKE) $(LIB)
	rm -f $(CMAKE)/lua-*.txt
	echo $(LUA_VERSION) > $@

# So that other flags build the libraries anew.
$(STAMP):
	rm -f $(OUT)/cflags-*
	touch $@

$(LIB)/libTH.so: src/general.c src/host.c $(SHARED)
	$(CC) $(FLAGS) $(CFLAGS) -Wl,-soname,$(@F) -o $@ src/general.c src/host.c -lm

$(LIB)/libTHC.so: src/device.c $(LIB)/libTH.so
$(LIB)/libluaT.so: src/luaT.c $(LIB)/libTH.so
$(LIB)/libTHC.so $(LIB)/libluaT.so:
	$(CC) $(FLAGS) $(CFLAGS) -Wl,-soname,$(@F) -o $@ $< -L$(LIB) -lTH -lm

# Empty, for builds that link Lua and for luarocks, which looks for it. The interpreter has those functions.
$(LIB)/liblua%.a: $(CMAKE)/lua-$(LUA_VERSION).txt
	echo '!<arch>' > $@

$(CMAKE)/TorchConfig.cmake: $(wildcard cmake/*) $(CMAKE)/lua-$(LUA_VERSION).txt
	cp cmake/* $(CMAKE)
