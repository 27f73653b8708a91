# The MQI library. `make mqm`, at the top of the repository, is the usual way to build it.
INC ?= ../../mqm/inc
OUT ?= ../../mqm/lib64
CFLAGS ?= -O2 -D_FORTIFY_SOURCE=2 -fstack-protector-strong

SOURCES := $(filter-out src/cobol.c,$(wildcard src/*.c))
HEADERS := $(wildcard src/*.h) $(INC)/cmqc.h
LANGUAGE := -std=gnu17 -D_GNU_SOURCE -I$(INC) -Isrc
WARNINGS := -Wall -Wextra -Wshadow -Wconversion -Wformat=2 -Wundef -Wvla -Wstrict-prototypes -Wmissing-prototypes
COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) $(CFLAGS) -pthread
# It cannot be unloaded, since it has a thread and watches forks. The verbs of two libraries share their
# names, so each binds to its own functions.
SHARED := -shared -fPIC -fvisibility=hidden -Wl,-z,nodelete,-z,relro,-z,now,-Bsymbolic-functions

.PHONY: libraries lint

libraries: $(addprefix $(OUT)/,libmqm.so libmqm_r.so libmqic.so libmqic_r.so libmqmcb.so libmqmcb_r.so libmqicb.so libmqicb_r.so)

$(OUT)/libmqm.so: $(SOURCES) $(HEADERS)
	mkdir -p $(@D)
	$(COMPILE) $(SHARED) $(LDFLAGS) -o $@ $(SOURCES) -ldl

$(OUT)/libmqmcb.so: src/cobol.c $(OUT)/libmqm.so
	$(COMPILE) $(SHARED) $(LDFLAGS) -o $@ $< -L$(OUT) -lmqm '-Wl,-rpath,$$ORIGIN'

$(addprefix $(OUT)/,libmqm_r.so libmqic.so libmqic_r.so): | $(OUT)/libmqm.so
	ln -sf libmqm.so $@

$(addprefix $(OUT)/,libmqmcb_r.so libmqicb.so libmqicb_r.so): | $(OUT)/libmqmcb.so
	ln -sf libmqmcb.so $@

lint: $(addprefix analyse-,$(wildcard src/*.c))
	$(COMPILE) -Werror -fsyntax-only test/*.c

analyse-src/%.c:
	$(COMPILE) -Werror -fanalyzer -c -o /dev/null src/$*.c

# Runs for FUZZTIME seconds, with clang's libFuzzer.
FUZZTIME ?= 60
.PHONY: fuzz
fuzz:
	mkdir -p $(OUT)
	clang $(LANGUAGE) -O1 -g -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -o $(OUT)/fuzz test/fuzz.c $(SOURCES)
	$(OUT)/fuzz -max_total_time=$(FUZZTIME) -artifact_prefix=$(OUT)/ $(CORPUS)
