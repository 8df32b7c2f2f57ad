/* SPDX-License-Identifier: BSD-3-Clause */

/* What every driver says when a connection cannot be made. */

#include "core/driver.h"

#include "core/error.h"

int dial_explain(const char *peer, int code, struct rpcdp_error *error)
{
	if (code == -ECONNREFUSED || code == -ENOENT)
		return error_set(error, -ECONNREFUSED,
				 "nothing listens at %s: is the server running?", peer);
	if (code == -ETIMEDOUT)
		return error_set(
			error, code,
			"no answer from %s within handshake_timeout: is the server up, and "
			"reachable from here?",
			peer);
	return error_set_system(error, code, "cannot connect to %s", peer);
}

void handshake_note_failure(const struct qp_setup *setup, const char *peer, const char *cause)
{
	char address[ADDRESS_TEXT_MAX];

	address_format(setup->address, address);
	gauge_add(&setup->control->counters.handshakes_failed, 1);
	log_line(setup->control->log, RPCDP_LOG_WARNING, "%s: no handshake with %s: %s", address,
		 peer, cause);
}
