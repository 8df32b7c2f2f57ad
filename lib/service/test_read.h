/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_SERVICE_TEST_READ_H
#define RPCDP_SERVICE_TEST_READ_H

/* The test program's READ, which lends its results from patterns that are written once. */

#include <rpcdp/rpc_server.h>

void test_read_handle(struct rpcdp_request *request, struct rpcdp_xdr *args, void *context);

/* Gives up the pattern that is the connection's @context, if it has one. Owner only. */
void test_read_forget(rpcdp_conn_t conn, void *context);

#endif
