/* SPDX-License-Identifier: BSD-3-Clause */

typedef opaque echo_bytes<>;

program ECHO_PROGRAM {
	version ECHO_VERSION {
		echo_bytes ECHO(echo_bytes) = 1;
	} = 1;
} = 0x20000002;

#ifdef RPC_HDR
%/* rpcgen -m writes the dispatch function, but does not declare it. */
%void echo_program_1(struct svc_req *request, SVCXPRT *transport);
#endif
