/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_UNIT_CARD_H
#define RPCDP_UNIT_CARD_H

/* The RDMA card under test: a real one (real_card.c), or the device model under test/model. */

/* Such as "rpc+verbs://192.0.2.1", with an address of this host. NULL tests the software drivers.
 */
const char *test_card_url(void);

/* How many IPv4 addresses in a row the card has, from that one up. */
unsigned int test_card_address_count(void);

/* Lets the card work, if it cannot by itself. Returns the work done. */
unsigned int test_card_turn(void);

/* After a context has been destroyed: fails the test if the card has seen a fault or a leak. */
void test_card_audit(void);

#endif
