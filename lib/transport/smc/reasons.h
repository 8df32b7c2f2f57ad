/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_SMC_REASONS_H
#define RPCDP_SMC_REASONS_H

/* Why a connection is on TCP: a name, and the diagnosis that a Decline carries, as Linux numbers
 * them. */

#include "core/util.h"

#define SMC_REASONS(X)                                                                             \
	X(forced_tcp, 0x03060000)                                                                  \
	X(peer_not_smc, 0x03010000)                                                                \
	X(no_tcp_option, 0x03010000)                                                               \
	X(peer_declined, 0x05000000)                                                               \
	X(other_user, 0x03000000)                                                                  \
	X(too_many_handshakes, 0x01010000)                                                         \
	X(ipsec, 0x03020000)                                                                       \
	X(no_memory, 0x01010000)                                                                   \
	X(no_device, 0x03030002)                                                                   \
	X(mode_mismatch, 0x03040000)                                                               \
	X(version_mismatch, 0x030c0000)                                                            \
	X(eid_mismatch, 0x03030008)                                                                \
	X(different_subnet, 0x03070000)                                                            \
	X(bad_limits, 0x0303000a)                                                                  \
	X(unusable_buffer, 0x03050000)                                                             \
	X(out_of_step, 0x04000000)                                                                 \
	X(link_failed, 0x02010000)                                                                 \
	X(key_refused, 0x09990001)

enum smc_reason {
	REASON_NONE,
#define REASON_VALUE(name, code) REASON_##name,
	SMC_REASONS(REASON_VALUE)
#undef REASON_VALUE
		REASON_COUNT
};

static inline const char *reason_name(enum smc_reason reason)
{
#define REASON_NAME(name, code) #name,
	static const char *const names[] = {NULL, SMC_REASONS(REASON_NAME)};
#undef REASON_NAME

	return names[reason];
}

static inline uint32_t reason_code(enum smc_reason reason)
{
#define REASON_CODE(name, code) code,
	static const uint32_t codes[] = {0, SMC_REASONS(REASON_CODE)};
#undef REASON_CODE

	return codes[reason];
}

#endif
