/* SPDX-License-Identifier: BSD-3-Clause */

/* Prints Linux's link groups as JSON. */

#include "netlink.h"

int main(void)
{
	kernel_describe_groups();
	return 0;
}
