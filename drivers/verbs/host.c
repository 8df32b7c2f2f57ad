/* SPDX-License-Identifier: BSD-3-Clause */

/* Whether this host can run a card's driver and, if not, what to do about it. */

#include <arpa/inet.h>
#include <inttypes.h>
#include <net/if.h>
#include <stdio.h>

#include "core/error.h"
#include "verbs/card_qp.h"
#include "verbs/verbs.h"

/* Less than this holds back credits or large messages under default settings. */
#define MEMLOCK_AMPLE (256 * MIB)

/* Exported since libibverbs 1.1, but declared only for providers. */
int ibv_dontfork_range(void *base, size_t size);

/*
 * DPDK's Mellanox plugins call ibv_fork_init(). With an older libibverbs each registration then
 * reads all of /proc/self/smaps, even where the kernel has no need. Once a range is named, it
 * declines.
 */
void card_before_eal(void)
{
	if (ibv_is_fork_initialized() == IBV_FORK_UNNEEDED)
		ibv_dontfork_range(NULL, 0);
}

int card_check_device(const struct data_path *path, struct ibv_device *device,
		      struct rpcdp_error *error)
{
	if (path->drives == NULL || path->drives(device))
		return 0;
	return error_set(error, -ENODEV,
			 "that address is on %s, which %s does not drive: use verbs", device->name,
			 path->name);
}

int card_check_host(const struct data_path *path, struct rpcdp_error *error)
{
	int count = 0, suitable = 0;
	struct ibv_device **devices;

	/* First, since under a very low limit libibverbs prints a warning of its own. */
	if (memlock_limit() < MEMLOCK_LEAST)
		return memlock_explain(error, -ENOMEM, "cannot use an RDMA device");
	devices = ibv_get_device_list(&count);
	if (devices == NULL && errno != ENOSYS)
		return error_set_system(error, -errno, "cannot list the RDMA devices");
	for (int i = 0; devices != NULL && i < count; i++)
		suitable += card_check_device(path, devices[i], NULL) == 0;
	if (devices != NULL)
		ibv_free_device_list(devices);
	if (count == 0)
		return error_set(
			error, -ENODEV,
			"this host has no RDMA device: load the card's driver and install "
			"ibverbs-providers; without a card, use the driver iwarp (not for SMC), or "
			"`rdma link add rxe0 type rxe netdev eth0` with verbs");
	return suitable > 0 ? 0 : error_set(error, -ENODEV, "%s", path->other_devices_only);
}

static int check_channel(struct rpcdp_error *error)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();

	if (channel == NULL)
		return cards_explain_channel(-errno, error);
	rdma_destroy_event_channel(channel);
	return 0;
}

/* The first address that a peer could dial: an IPv4 one, or else a routable IPv6 one. */
static bool find_address(struct ibv_context *context, uint8_t number,
			 const struct ibv_port_attr *port, char *text, size_t size)
{
	char address[INET6_ADDRSTRLEN], interface[IF_NAMESIZE] = "?";
	struct ibv_gid_entry entry;
	bool found = false;

	for (uint32_t i = 0; i < (uint32_t)port->gid_tbl_len; i++) {
		const struct in6_addr *gid = (const void *)entry.gid.raw;

		if (ibv_query_gid_ex(context, number, i, &entry, 0) != 0 ||
		    IN6_IS_ADDR_LINKLOCAL(gid) || (found && !IN6_IS_ADDR_V4MAPPED(gid)))
			continue;
		if (IN6_IS_ADDR_V4MAPPED(gid))
			inet_ntop(AF_INET, &gid->s6_addr[12], address, sizeof(address));
		else
			inet_ntop(AF_INET6, gid, address, sizeof(address));
		if_indextoname(entry.ndev_ifindex, interface);
		snprintf(text, size, "%s on %s", address, interface);
		found = true;
		if (IN6_IS_ADDR_V4MAPPED(gid))
			break;
	}
	return found;
}

/* Returns whether the port can carry traffic. */
static bool diagnose_port(struct ibv_context *context, uint8_t number, bool has_windows,
			  const struct diagnosis *diagnosis)
{
	bool is_iwarp = context->device->transport_type == IBV_TRANSPORT_IWARP, is_ethernet;
	const char *keys = has_windows ? "memory windows" : "a registration for each call";
	char subject[IBV_SYSFS_NAME_MAX + 8], address[INET6_ADDRSTRLEN + IF_NAMESIZE + 8];
	struct ibv_port_attr port = {0};

	snprintf(subject, sizeof(subject), "%s/%u", context->device->name, number);
	ibv_query_port(context, number, &port);
	is_ethernet = port.link_layer == IBV_LINK_LAYER_ETHERNET;
	if (port.state != IBV_PORT_ACTIVE) {
		diagnosis_add(
			diagnosis, subject, RPCDP_UNUSABLE, "the port is %s: %s",
			ibv_port_state_str(port.state),
			port.state == IBV_PORT_INIT && !is_ethernet
				? "start a subnet manager, such as opensm"
				: "check its cable, and bring its interface up with `ip link set`");
		return false;
	}
	if (is_iwarp || !is_ethernet) {
		diagnosis_add(diagnosis, subject, RPCDP_HEALTHY, "%s, active, with %s",
			      is_iwarp ? "iWARP" : "InfiniBand (dial its IPoIB address)", keys);
	} else if (find_address(context, number, &port, address, sizeof(address))) {
		diagnosis_add(diagnosis, subject, RPCDP_HEALTHY, "RoCE, active, %s, with %s",
			      address, keys);
	} else {
		diagnosis_add(
			diagnosis, subject, RPCDP_UNUSABLE,
			"no GID has an IP address: give its interface one with `ip addr add`");
		return false;
	}
	return true;
}

static unsigned int diagnose_device(struct ibv_device *device, const struct diagnosis *diagnosis)
{
	struct ibv_device_attr limits = {0};
	struct rpcdp_error error;
	struct ibv_context *context = device_open(device, &error);
	unsigned int usable = 0;

	if (context == NULL) {
		diagnosis_add(diagnosis, device->name, RPCDP_UNUSABLE, "%s", error.message);
		return 0;
	}
	ibv_query_device(context, &limits);
	for (unsigned int port = 1; port <= limits.phys_port_cnt; port++)
		usable += diagnose_port(context, (uint8_t)port, device_has_windows(&limits),
					diagnosis);
	ibv_close_device(context);
	return usable;
}

/* Counts the usable ports of the devices that @path drives; or of all, if that is NULL. */
static unsigned int diagnose_devices(const struct data_path *path,
				     const struct diagnosis *diagnosis)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	unsigned int usable = 0;

	if (devices == NULL)
		return 0;
	for (struct ibv_device **device = devices; *device != NULL; device++)
		if (path == NULL || card_check_device(path, *device, NULL) == 0)
			usable += diagnose_device(*device, diagnosis);
	ibv_free_device_list(devices);
	return usable;
}

static void keep_first_trouble(const struct rpcdp_finding *finding, void *context)
{
	struct rpcdp_error *error = context;

	if (finding->health == RPCDP_UNUSABLE && error->code == 0)
		error_set(error, -ENETDOWN, "%s: %s", finding->subject, finding->text);
}

int card_check_ports(const struct data_path *path, struct rpcdp_error *error)
{
	struct rpcdp_error trouble = {0};

	if (diagnose_devices(path, &(struct diagnosis){keep_first_trouble, &trouble}) > 0 ||
	    trouble.code == 0)
		return 0;
	return error_set(error, trouble.code, "%s", trouble.message);
}

void card_diagnose(const struct data_path *path, const struct diagnosis *diagnosis)
{
	struct rpcdp_error error;

	if (card_check_host(path, &error) < 0 || check_channel(&error) < 0 ||
	    card_check_ports(path, &error) < 0)
		diagnosis_add(diagnosis, path->name, RPCDP_UNUSABLE, "%s", error.message);
	else
		diagnosis_add(diagnosis, path->name, RPCDP_HEALTHY, "can run");
}

void card_diagnose_ports(const struct diagnosis *diagnosis)
{
	uint64_t limit = memlock_limit();

	if (limit >= MEMLOCK_LEAST)
		diagnose_devices(NULL, diagnosis);
	if (limit == UINT64_MAX)
		diagnosis_add(diagnosis, "memlock", RPCDP_HEALTHY, "no limit");
	else if (limit >= MEMLOCK_AMPLE)
		diagnosis_add(diagnosis, "memlock", RPCDP_HEALTHY, "%" PRIu64 " MiB", limit / MIB);
	else
		diagnosis_add(diagnosis, "memlock",
			      limit < MEMLOCK_LEAST ? RPCDP_UNUSABLE : RPCDP_LIMITED,
			      "%" PRIu64
			      " KiB, which on RDMA devices limits connections and the size of "
			      "calls: raise it with `ulimit -l unlimited`",
			      limit / KIB);
}
