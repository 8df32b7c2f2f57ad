/* SPDX-License-Identifier: BSD-3-Clause */
#include "netlink.h"

#include <err.h>
#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <linux/genetlink.h>
#include <linux/rtnetlink.h>
#include <linux/smc.h>
#include <linux/smc_diag.h>
#include <linux/sock_diag.h>

struct request {
	struct nlmsghdr header;
	union {
		struct smc_diag_req diag;
		struct {
			struct genlmsghdr generic;
			struct rtattr attribute;
			char text[SMC_MAX_EID_LEN + 1];
		};
	};
};

/* Some attributes, or the value of one. */
struct span {
	const void *start;
	int length;
};

typedef void take_answer(struct span answer, void *context);

/* @request must be for a dump or for an acknowledgement. Returns 0 or a negative errno. */
static int ask(int protocol, const struct request *request, take_answer *take, void *context)
{
	static _Alignas(uint64_t) char answers[1 << 16];
	int fd = socket(AF_NETLINK, SOCK_RAW, protocol), left;

	if (fd < 0 || send(fd, request, request->header.nlmsg_len, 0) < 0)
		err(1, "netlink");
	while ((left = (int)recv(fd, answers, sizeof(answers), 0)) > 0) {
		for (struct nlmsghdr *one = (void *)answers; NLMSG_OK(one, (ssize_t)left);
		     one = NLMSG_NEXT(one, left)) {
			if (one->nlmsg_type == NLMSG_DONE || one->nlmsg_type == NLMSG_ERROR) {
				close(fd);
				return *(int *)NLMSG_DATA(one);
			}
			if (take)
				take((struct span){NLMSG_DATA(one), (int)NLMSG_PAYLOAD(one, 0)},
				     context);
		}
	}
	err(1, "netlink's answer");
}

/* The attribute of that @type, among those that follow a head of @skipped bytes. */
static struct span find(struct span span, size_t skipped, int type)
{
	int left = span.length - (int)skipped;

	for (const struct rtattr *one = (const void *)((const char *)span.start + skipped);
	     RTA_OK(one, left); one = RTA_NEXT(one, left))
		if ((one->rta_type & NLA_TYPE_MASK) == type)
			return (struct span){RTA_DATA(one), (int)RTA_PAYLOAD(one)};
	errx(1, "netlink's answer has no attribute %d", type);
}

/* A request with one attribute, or with no @text a dump. */
static struct request generic(uint16_t family, uint8_t command, uint16_t type, const char *text)
{
	struct request request = {{NLMSG_LENGTH(GENL_HDRLEN), family,
				   NLM_F_REQUEST | (text ? NLM_F_ACK : NLM_F_DUMP), 0, 0},
				  .generic = {command, 1, 0}};

	if (text) {
		snprintf(request.text, sizeof(request.text), "%s", text);
		request.attribute = (struct rtattr){RTA_LENGTH(strlen(request.text) + 1), type};
		request.header.nlmsg_len += request.attribute.rta_len;
	}
	return request;
}

static void take_family(struct span answer, void *family)
{
	memcpy(family, find(answer, GENL_HDRLEN, CTRL_ATTR_FAMILY_ID).start, sizeof(uint16_t));
}

static uint16_t smc_family(void)
{
	struct request request = generic(GENL_ID_CTRL, CTRL_CMD_GETFAMILY, CTRL_ATTR_FAMILY_NAME,
					 SMC_GENL_FAMILY_NAME);
	uint16_t family = 0;

	if (ask(NETLINK_GENERIC, &request, take_family, &family) < 0)
		errx(1, "the module smc is not loaded");
	return family;
}

void kernel_add_eid(const char *name)
{
	char padded[SMC_MAX_EID_LEN + 1];
	struct request request;
	int result;

	snprintf(padded, sizeof(padded), "%-*s", SMC_MAX_EID_LEN, name);
	request = generic(smc_family(), SMC_NETLINK_ADD_UEID, SMC_NLA_EID_TABLE_ENTRY, padded);
	result = ask(NETLINK_GENERIC, &request, NULL, NULL);
	if (result < 0 && result != -EEXIST)
		errx(1, "%s: %s", name, strerror(-result));
}

static void take_socket(struct span answer, void *context)
{
	const struct smc_diag_msg *socket = answer.start;
	const struct smc_diag_fallback *fallback =
		find(answer, sizeof(*socket), SMC_DIAG_FALLBACK).start;
	ino_t *wanted = context;

	if (socket->diag_inode != *wanted)
		return;
	printf("{\"mode\": \"%s\", \"reason\": %u, \"diagnosis\": %u}\n",
	       socket->diag_mode == SMC_DIAG_MODE_SMCR ? "rdma" : "tcp", fallback->reason,
	       fallback->peer_diagnosis);
	*wanted = (ino_t)-1;
}

void kernel_describe_socket(int fd)
{
	const struct request request = {{NLMSG_LENGTH(sizeof(request.diag)), SOCK_DIAG_BY_FAMILY,
					 NLM_F_REQUEST | NLM_F_DUMP, 0, 0},
					.diag.diag_family = AF_SMC};
	struct stat status;

	if (fstat(fd, &status) < 0 ||
	    ask(NETLINK_SOCK_DIAG, &request, take_socket, &status.st_ino) < 0 ||
	    status.st_ino != (ino_t)-1)
		errx(1, "smc_diag does not know the socket");
}

static void take_group(struct span answer, void *separator)
{
	struct span group = find(answer, GENL_HDRLEN, SMC_GEN_LGR_SMCR);
	struct span version_2 = find(group, 0, SMC_NLA_LGR_R_V2_COMMON);

	printf("%s{\"connections\": %u, \"type\": %u, \"release\": %u}", *(const char **)separator,
	       *(const uint32_t *)find(group, 0, SMC_NLA_LGR_R_CONNS_NUM).start,
	       *(const uint8_t *)find(group, 0, SMC_NLA_LGR_R_TYPE).start,
	       *(const uint8_t *)find(version_2, 0, SMC_NLA_LGR_V2_REL).start);
	*(const char **)separator = ", ";
}

void kernel_describe_groups(void)
{
	struct request request = generic(smc_family(), SMC_NETLINK_GET_LGR_SMCR, 0, NULL);
	const char *separator = "";

	putchar('[');
	if (ask(NETLINK_GENERIC, &request, take_group, &separator) < 0)
		errx(1, "cannot list the link groups");
	puts("]");
}
