/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/allow.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/error.h"

#define ADDRESS_BITS 128
#define IPV4_BITS 32

unsigned int ip_address_parse(const char *start, size_t length, struct in6_addr *address)
{
	char text[INET6_ADDRSTRLEN];

	if (length >= sizeof(text))
		return 0;
	snprintf(text, sizeof(text), "%.*s", (int)length, start);
	*address = (struct in6_addr){.s6_addr = {[10] = 0xff, [11] = 0xff}};
	if (inet_pton(AF_INET, text, &address->s6_addr[12]) == 1)
		return IPV4_BITS;
	return inet_pton(AF_INET6, text, address) == 1 ? ADDRESS_BITS : 0;
}

struct in6_addr ip_address_masked(struct in6_addr address, unsigned int prefix_length)
{
	for (unsigned int bit = prefix_length; bit < ADDRESS_BITS; bit++)
		address.s6_addr[bit / 8] &= ~(0x80 >> bit % 8);
	return address;
}

bool network_holds(const struct network *network, struct in6_addr address)
{
	/* ::/0 is all of IPv6, and none of IPv4. */
	if (IN6_IS_ADDR_V4MAPPED(&address) && network->prefix_length < ADDRESS_BITS - IPV4_BITS)
		return false;
	address = ip_address_masked(address, network->prefix_length);
	return IN6_ARE_ADDR_EQUAL(&address, &network->start);
}

int network_parse(const char *text, struct network *network, struct rpcdp_error *error)
{
	const char *start = text + strspn(text, " \t"), *rest = start + strcspn(start, "/ \t");
	unsigned int bits = ip_address_parse(start, (size_t)(rest - start), &network->start);
	unsigned long length = bits;

	if (*rest == '/' && rest[1] >= '0' && rest[1] <= '9')
		length = strtoul(rest + 1, (char **)&rest, 10);
	if (bits == 0 || length > bits || rest[strspn(rest, " \t")] != '\0')
		return error_set(
			error, -EINVAL,
			"allow: \"%.64s\" is not a network, such as 192.0.2.0/24 or 2001:db8::/32",
			text);
	network->prefix_length = ADDRESS_BITS - bits + (unsigned int)length;
	/* It could mean the network, or be a slip for the one host. */
	if (!network_holds(network, network->start))
		return error_set(
			error, -EINVAL,
			"allow: \"%.64s\" has bits set past its prefix: give the network's own "
			"address, or one host's without a prefix",
			text);
	return 0;
}

int allow_list_parse(struct allow_list *list, const char *const *texts, struct rpcdp_error *error)
{
	unsigned int count = 0;

	while (texts != NULL && texts[count] != NULL)
		count++;
	*list = (struct allow_list){calloc(count + 1, sizeof(*list->networks)), count};
	if (list->networks == NULL)
		return error_set_system(error, -ENOMEM, "allow");
	for (unsigned int i = 0; i < count; i++)
		if (network_parse(texts[i], &list->networks[i], error) < 0)
			return -EINVAL;
	return 0;
}

bool peer_name_parse(const char *peer, struct in6_addr *address)
{
	const char *start = peer + (*peer == '[');

	return ip_address_parse(start, strcspn(start, *peer == '[' ? "%]" : ":"), address) != 0;
}

bool allow_list_admits(const struct allow_list *list, const char *peer)
{
	struct in6_addr address;

	if (list->count == 0)
		return true;
	if (!peer_name_parse(peer, &address))
		return false;
	for (unsigned int i = 0; i < list->count; i++)
		if (network_holds(&list->networks[i], address))
			return true;
	return false;
}
