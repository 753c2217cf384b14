/* Runs a long list of operations, nearly all of one kind. Only a profile can tell a compiler so. */

#include <stdio.h>

typedef unsigned (*operation)(unsigned);

static unsigned add(unsigned value) {
    return value + 7;
}

static unsigned scramble(unsigned value) {
    for (int i = 0; i < 8; i++)
        value = value % 1021 * 33 + i;
    return value;
}

operation operations[256];

__attribute__((noinline)) unsigned run(unsigned value) {
    for (int i = 0; i < 256; i++) {
        value = operations[i](value);
        if (value % 512 == 511)
            value = scramble(value);
    }
    return value;
}

int main(void) {
    unsigned value = 1;
    for (int i = 0; i < 256; i++)
        operations[i] = i % 100 == 99 ? scramble : add;
    for (int round = 0; round < 100; round++)
        value = run(value);
    printf("%u\n", value);
    return 0;
}
