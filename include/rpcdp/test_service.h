/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_TEST_SERVICE_H
#define RPCDP_TEST_SERVICE_H

/**
 * @file
 * The RPC program that rpcdp-app serves by default and that rpcdp-gen calls. It takes AUTH_NONE and
 * AUTH_SYS. `data` is eligible for direct placement in ECHO, READ and WRITE.
 */

#include <rpcdp/rds.h>
#include <rpcdp/rpc_server.h>
#include <rpcdp/smc.h>

#define RPCDP_TEST_PROGRAM UINT32_C(0x20004450)
#define RPCDP_TEST_VERSION UINT32_C(1)

/** Byte i of what READ returns is (seed + i) mod this. */
#define RPCDP_TEST_PERIOD UINT32_C(251)

enum rpcdp_test_procedure {
	RPCDP_TEST_NULL,
	/** `opaque data<>` gives `opaque data<>`. */
	RPCDP_TEST_ECHO,
	/** `unsigned length; unsigned seed` gives `opaque data<>`. */
	RPCDP_TEST_READ,
	/** `bool sum; opaque data<>` gives `unsigned length; unsigned crc32c`, 0 unless `sum`. */
	RPCDP_TEST_WRITE,
	/** `opaque data<>` gives what ECHO returns when called back, or SYSTEM_ERR if that fails.
	 */
	RPCDP_TEST_CALLBACK,
};

/**
 * The whole program, for rpcdp_listen(). It uses the events and each connection's context, so
 * change only `service_workers`. Any thread.
 */
RPCDP_API struct rpcdp_service rpcdp_test_service(void);

/**
 * Only NULL and ECHO, for a client that calls CALLBACK to give to rpcdp_connect(). The events and
 * the contexts are yours. Any thread.
 */
RPCDP_API struct rpcdp_service rpcdp_test_service_for_client(void);

/** Writes what READ returns for @p length and @p seed. Any thread. */
RPCDP_API void rpcdp_test_pattern_fill(void *memory, size_t length, uint32_t seed);

/** A write to the RDS service starts with these 7 bytes, and one that says whether to sum the rest.
 */
#define RPCDP_TEST_WRITE_MARK "\xffwrite\xff"
#define RPCDP_TEST_WRITE_HEAD 8

/**
 * A socket that echoes each datagram. But a write is answered by two XDR words: its whole length,
 * and the CRC32C of the rest or 0. As rpcdp_rds_bind().
 */
RPCDP_API struct rpcdp_rds *rpcdp_test_service_rds(struct rpcdp_worker *worker, const char *url,
						   struct rpcdp_error *error);

/**
 * A listener whose connections echo. But one that begins with the head of a write, sent in one
 * piece, carries writes: each is a length as an XDR word and then that many bytes, and is answered
 * by the length and the CRC32C or 0. As rpcdp_smc_listen().
 */
RPCDP_API struct rpcdp_smc *rpcdp_test_service_smc(struct rpcdp_worker *worker, const char *url,
						   struct rpcdp_error *error);

#endif
