/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_TEXT_H
#define RPCDP_TEXT_H

/**
 * @file
 * Quantities as people type them, in any letter case. Any thread.
 * Each parser fails with -EINVAL and a message that quotes the text.
 */

#include <rpcdp/base.h>

/** "4096", "4k", "4KiB", "1.5M": powers of 1024. */
RPCDP_API int rpcdp_parse_size(const char *text, uint64_t *bytes, struct rpcdp_error *error);

/** "200", "50k", "2M": powers of 1000, for counts and rates. */
RPCDP_API int rpcdp_parse_count(const char *text, uint64_t *count, struct rpcdp_error *error);

/** "500ms", "5s", "2min"; a bare number is seconds. */
RPCDP_API int rpcdp_parse_time(const char *text, uint64_t *ns, struct rpcdp_error *error);

/** The entry of @p names, which ends with NULL, that is spelt most like @p word. */
RPCDP_API const char *rpcdp_nearest_name(const char *word, const char *const *names);

#endif
