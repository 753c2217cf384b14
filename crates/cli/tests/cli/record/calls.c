/* Makes a known number of calls, for a trigger to count. */

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static volatile int sink;

__attribute__((noipa)) void step(void) {
    sink++;
}

static void *work(void *unused) {
    for (int i = 0; i < 5; i++)
        step();
    return unused;
}

static int compare(const void *a, const void *b) {
    return *(const int *)a - *(const int *)b;
}

int main(void) {
    pthread_t other;
    int numbers[] = {2, 1};
    pthread_create(&other, NULL, work, NULL);
    work(NULL);
    pthread_join(other, NULL);
    qsort(numbers, 2, sizeof *numbers, compare);
    return fclose(fopen("ended", "w"));
}
