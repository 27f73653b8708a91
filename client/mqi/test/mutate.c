// A seeded driver for fuzz.c that needs only a C compiler: mutate COUNT SEED_FILE...
#include <stdint.h>

#include "check.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static size_t below(size_t n) { return (size_t)random() % n; }

static size_t mutate(uint8_t *data, size_t size) {
	static const uint8_t edges[] = {0, 1, 0x7f, 0x80, 0xff, '<', '>', '/', '&', '"', '\\', '{', '['};
	size_t at = 1 + below(size - 1);
	size_t from = 1 + below(size - 1);
	switch (below(5)) {
	case 0:
		data[at] = edges[below(sizeof(edges))];
		break;
	case 1:
		data[at] = (uint8_t)(data[at] + below(9) - 4);
		break;
	case 2:
		data[at] = (uint8_t)below(256);
		break;
	case 3:
		memmove(data + at, data + from, below(size - (at > from ? at : from) + 1) % 16);
		break;
	default:
		return below(4) == 0 ? at + 1 : size;
	}
	return size;
}

int main(int argc, char **argv) {
	CHECK(argc > 2);
	for (int file = 2; file < argc; file++) {
		uint8_t seed[4096];
		uint8_t changed[sizeof(seed)];
		FILE *f = fopen(argv[file], "rb");
		CHECK(f != NULL);
		size_t seed_size = fread(seed, 1, sizeof(seed), f);
		fclose(f);
		CHECK(seed_size > 1);
		for (long round = atol(argv[1]); round > 0; round--) {
			size_t size = seed_size;
			memcpy(changed, seed, size);
			for (size_t changes = below(5); changes > 0; changes--) {
				size = mutate(changed, size);
			}
			uint8_t *exact = malloc(size); // so that a read past its end is caught
			CHECK(exact != NULL);
			LLVMFuzzerTestOneInput(memcpy(exact, changed, size), size);
			free(exact);
		}
	}
	return 0;
}
