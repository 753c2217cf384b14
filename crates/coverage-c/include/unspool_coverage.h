/* Edge coverage for fuzzers, from Intel PT and Arm CoreSight traces. Link with -lunspool_cov.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0
 */

#ifndef UNSPOOL_COVERAGE_H
#define UNSPOOL_COVERAGE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A decoder, with its cache and the results of its last trace. One thread at a time may use it. */
typedef struct unspool_coverage unspool_coverage;

/* Errors are negative. */
enum unspool_status {
    UNSPOOL_OK = 0,
    UNSPOOL_MISSING_CODE = 1, /* Some code was not given: see unspool_coverage_missing_code. */
    UNSPOOL_GAPS = 2,         /* Flow was lost for another cause, such as an overflow. */
    UNSPOOL_NULL = -1,
    UNSPOOL_BAD_CPU = -2,
    UNSPOOL_BAD_REGISTER = -3,
    UNSPOOL_BAD_FLAGS = -4,
    UNSPOOL_INTERNAL = -5 /* A bug in unspool. The decoder can then only be freed. */
};

enum unspool_flag {
    UNSPOOL_PT_NO_RETURN_COMPRESSION = 1, /* The trace was recorded with DisRETC. Optional, and faster. */
    UNSPOOL_CORESIGHT_FRAMES = 2          /* The buffer has 16-byte frames, as an ETR stores them. */
};

/* Addresses from first to last, both included. */
struct unspool_range {
    uint64_t first, last;
};

/* The branch at `from`, taken or not, led to `to` so many times. */
struct unspool_edge {
    uint64_t from, to, count;
};

/* Copies up to `size` bytes of code from `address` on, and returns how many: 0 if it has none. No request
 * crosses a boundary of 4 KB. It must return normally, and must not call the decoder that called it. */
typedef size_t unspool_read_code(void *context, uint64_t address, uint8_t *buffer, size_t size);

/* Makes a decoder for Intel PT. `cpu` is "FAMILY/MODEL[/STEPPING]" in decimal and chooses errata; `traced` lists
 * the address filters. Either may be NULL. */
int unspool_coverage_new_pt(unspool_coverage **coverage, const char *cpu, const struct unspool_range *traced,
                            size_t traced_count, unsigned flags);

/* Makes a decoder for the trace unit of a core such as "cortex-a53". `registers` is NULL, or a list that ends
 * in NULL of assignments such as "TRCCONFIGR=0x1001". With frames, TRCTRACEIDR chooses the source. */
int unspool_coverage_new_coresight(unspool_coverage **coverage, const char *core, const char *const *registers,
                                   unsigned flags);

/* Frees a decoder, or does nothing for NULL. */
void unspool_coverage_free(unspool_coverage *coverage);

/* Decodes the whole trace of one run. Its results replace those of the last, so a retry counts nothing twice. */
int unspool_coverage_decode(unspool_coverage *coverage, const uint8_t *trace, size_t size,
                            unspool_read_code *read, void *context);

/* Adds the edges of the last trace to an AFL-style map of any size. A byte stops at 255. */
int unspool_coverage_add_to_map(unspool_coverage *coverage, uint8_t *map, size_t size);

/* Stores up to `capacity` edges of the last trace, in no order. Returns how many there are, or an error. */
ptrdiff_t unspool_coverage_edges(unspool_coverage *coverage, struct unspool_edge *edges, size_t capacity);

/* The same for addresses whose code the last trace lacked: one for each page of 4 KB, and 64 at most. */
ptrdiff_t unspool_coverage_missing_code(unspool_coverage *coverage, uint64_t *addresses, size_t capacity);

/* Says that the code from `first` to `last`, both included, has changed or gone. */
int unspool_coverage_invalidate(unspool_coverage *coverage, uint64_t first, uint64_t last);

/* Empties the cache, and lets it grow to about `bytes` rather than 96 MiB. */
int unspool_coverage_set_cache_limit(unspool_coverage *coverage, size_t bytes);

/* Explains a status. The text is never freed. */
const char *unspool_coverage_status_text(int status);

#ifdef __cplusplus
}
#endif

#endif
