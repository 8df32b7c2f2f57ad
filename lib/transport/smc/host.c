/* SPDX-License-Identifier: BSD-3-Clause */
#include "transport/smc/host.h"

#include <ifaddrs.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/xfrm.h>
#include <unistd.h>

#define V4_START 12
#define V4_BITS 96

static bool in_network(const struct in6_addr *start, unsigned int length,
		       const struct in6_addr *address)
{
	struct network network = {ip_address_masked(*start, length), length};

	return network_holds(&network, *address);
}

bool host_subnet(const struct in6_addr *address, struct clc_prefix *prefix)
{
	struct ifaddrs *all;
	bool found = false;

	if (getifaddrs(&all) < 0)
		return false;
	for (const struct ifaddrs *one = all; one != NULL && !found; one = one->ifa_next) {
		struct in6_addr own, mask;

		if (one->ifa_addr == NULL || one->ifa_netmask == NULL ||
		    (one->ifa_addr->sa_family != AF_INET && one->ifa_addr->sa_family != AF_INET6))
			continue;
		own = name_of(one->ifa_addr).address;
		mask = name_of(one->ifa_netmask).address;
		prefix->length = one->ifa_addr->sa_family == AF_INET ? V4_BITS : 0;
		for (size_t i = prefix->length / 8; i < sizeof(mask.s6_addr); i++)
			prefix->length += (uint8_t)__builtin_popcount(mask.s6_addr[i]);
		/* Loopback has its whole network. */
		found = in_network(&own, prefix->length, address);
		own = ip_address_masked(own, prefix->length);
		memcpy(prefix->start, &own, sizeof(own));
	}
	freeifaddrs(all);
	return found;
}

bool host_is_neighbour(const struct in6_addr *own, const uint8_t peer[16])
{
	struct clc_prefix prefix;
	struct in6_addr address;

	memcpy(&address, peer, sizeof(address));
	return host_subnet(own, &prefix) && in_network(own, prefix.length, &address);
}

static bool selects(const xfrm_address_t *start, unsigned int length, uint16_t port,
		    uint16_t port_mask, struct smc_name name)
{
	bool is_v4 = IN6_IS_ADDR_V4MAPPED(&name.address);
	struct in6_addr network = name.address;

	memcpy(network.s6_addr + (is_v4 ? V4_START : 0), start,
	       is_v4 ? sizeof(start->a4) : sizeof(start->a6));
	return ((htons(name.port) ^ port) & port_mask) == 0 &&
	       in_network(&network, length + (is_v4 ? V4_BITS : 0), &name.address);
}

/* A policy with no template is a bypass. */
static bool protects(const struct nlmsghdr *message, struct smc_name local, struct smc_name remote)
{
	const struct xfrm_userpolicy_info *policy = NLMSG_DATA(message);
	const struct xfrm_selector *selector = &policy->sel;
	const struct rtattr *attribute =
		(const void *)((const char *)policy + NLMSG_ALIGN(sizeof(*policy)));
	int left = (int)NLMSG_PAYLOAD(message, sizeof(*policy));
	struct smc_name from = policy->dir == XFRM_POLICY_OUT ? local : remote,
			to = policy->dir == XFRM_POLICY_OUT ? remote : local;

	while (RTA_OK(attribute, left) && attribute->rta_type != XFRMA_TMPL)
		attribute = RTA_NEXT(attribute, left);
	return RTA_OK(attribute, left) && policy->dir <= XFRM_POLICY_OUT &&
	       selector->family == (IN6_IS_ADDR_V4MAPPED(&local.address) ? AF_INET : AF_INET6) &&
	       (selector->proto == 0 || selector->proto == IPPROTO_TCP) &&
	       selects(&selector->saddr, selector->prefixlen_s, selector->sport,
		       selector->sport_mask, from) &&
	       selects(&selector->daddr, selector->prefixlen_d, selector->dport,
		       selector->dport_mask, to);
}

bool host_has_ipsec_policy(struct smc_name local, struct smc_name remote)
{
	const struct nlmsghdr request = {.nlmsg_len = sizeof(request),
					 .nlmsg_type = XFRM_MSG_GETPOLICY,
					 .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP};
	int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_XFRM);
	bool goes_on = fd >= 0 && send(fd, &request, sizeof(request), 0) > 0, found = false;
	_Alignas(uint64_t) char answer[32 * KIB];

	while (goes_on && !found) {
		ssize_t length = recv(fd, answer, sizeof(answer), 0);

		goes_on = length > 0;
		for (const struct nlmsghdr *message = (void *)answer;
		     goes_on && NLMSG_OK(message, length); message = NLMSG_NEXT(message, length)) {
			goes_on = message->nlmsg_type == XFRM_MSG_NEWPOLICY;
			found |= goes_on && protects(message, local, remote);
		}
	}
	if (fd >= 0)
		close(fd);
	return found;
}
