/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_TEST_SMC_NETLINK_H
#define RPCDP_TEST_SMC_NETLINK_H

/* What smc-tools would ask of Linux. Debian 12 does not have them. */

void kernel_add_eid(const char *name);
/* Each prints a line of JSON. The first is for sock_describe(). */
void kernel_describe_socket(int fd);
void kernel_describe_groups(void);

#endif
