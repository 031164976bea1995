/* Runs an int8 `tile` kernel on an exported bundle, as a board without Python would.
 *
 *     conformance golden export --impl examples/board_limits.py --format raw --out bundle
 *     cc -O2 -o board_runner examples/board_runner.c
 *     mkdir -p outputs/tile && ./board_runner bundle outputs
 *     conformance golden check --bundle bundle --outputs outputs
 *
 * index.json has one case per line, so a search for each key is enough for one op. */

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_RANK = 4, MAX_ELEMENTS = 4096 };

/* Returns the number of output elements. */
static long tile(const int8_t *x, int rank, const long *shape, const long *multiples, int8_t *out) {
    long count = 1;
    for (int axis = 0; axis < rank; axis++) count *= shape[axis] * multiples[axis];
    for (long i = 0; i < count; i++) {
        long rest = i, offset = 0, stride = 1;
        for (int axis = rank - 1; axis >= 0; axis--) {
            offset += rest % shape[axis] * stride;
            rest /= shape[axis] * multiples[axis];
            stride *= shape[axis];
        }
        out[i] = x[offset];
    }
    return count;
}

/* Parses the list that follows the first `key` in `line`, and returns its length. */
static int parse_list(const char *line, const char *key, long *values) {
    const char *text = strstr(line, key) + strlen(key);
    int count = 0;
    for (char *end; *text != ']' && count < MAX_RANK; text = end + (*end == ','))
        values[count++] = strtol(text, &end, 10);
    return count;
}

static FILE *open_file(const char *directory, const char *name, const char *suffix, const char *mode) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s%s", directory, name, suffix);
    FILE *file = fopen(path, mode);
    if (!file) {
        perror(path);
        exit(1);
    }
    return file;
}

int main(int argc, char **argv) {
    static char line[1 << 14], name[64];
    static int8_t x[MAX_ELEMENTS], out[MAX_ELEMENTS];
    if (argc != 3) {
        fputs("usage: board_runner BUNDLE OUTPUTS\n", stderr);
        return 2;
    }
    FILE *index = open_file(argv[1], "index", ".json", "r");
    while (fgets(line, sizeof line, index)) {
        if (sscanf(line, "{\"name\": \"%63[^\"]", name) != 1) continue;
        long shape[MAX_RANK], multiples[MAX_RANK];
        int rank = parse_list(line, "\"shape\": [", shape);
        parse_list(line, "\"multiples\": [", multiples);

        FILE *input = open_file(argv[1], name, "/x.bin", "rb");
        if (!fread(x, 1, sizeof x, input) && ferror(input)) return 1;
        fclose(input);
        FILE *output = open_file(argv[2], name, ".bin", "wb");
        fwrite(out, 1, tile(x, rank, shape, multiples, out), output);
        if (fclose(output)) return 1;
    }
    return fclose(index);
}
