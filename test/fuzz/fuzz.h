/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_FUZZ_FUZZ_H
#define RPCDP_FUZZ_FUZZ_H

#include <stdlib.h>
#include <string.h>

#include "core/util.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(condition) ((condition) ? (void)0 : abort())

#endif
