/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_XDR_H
#define RPCDP_XDR_H

/**
 * @file
 * XDR (RFC 4506) over plain memory. Any thread.
 *
 * Running out of bytes sets `failed` for good and yields zeros, so decode a whole structure and
 * check once. Lent bytes may be shared with the peer, which can change them at any moment: these
 * helpers read each field once, and you should copy an opaque before validating its content.
 */

#include <string.h>

#include <rpcdp/base.h>

struct rpcdp_xdr {
	const uint8_t *next;
	size_t left;
	bool failed;
};

struct rpcdp_xdr_writer {
	uint8_t *start;
	size_t size;
	size_t length;
	bool failed;
};

/** @p length rounded up to a whole number of XDR words. */
static inline uint64_t rpcdp_xdr_padded(uint64_t length)
{
	return (length + 3) & ~UINT64_C(3);
}

/** Converts a word between host and XDR byte order, either way. */
static inline uint32_t rpcdp_xdr_word(uint32_t value)
{
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
	return __builtin_bswap32(value);
#else
	return value;
#endif
}

static inline struct rpcdp_xdr rpcdp_xdr_reader(const void *bytes, size_t length)
{
	struct rpcdp_xdr xdr = {(const uint8_t *)bytes, length, false};

	return xdr;
}

/** Steps over a fixed-length opaque and its padding. @return its bytes, or NULL. */
static inline const void *rpcdp_xdr_get_fixed(struct rpcdp_xdr *xdr, uint32_t length)
{
	const uint8_t *bytes = xdr->next;
	uint64_t padded = rpcdp_xdr_padded(length);

	if (__builtin_expect(padded > xdr->left || xdr->failed, 0)) {
		xdr->failed = true;
		return NULL;
	}
	xdr->next += padded;
	xdr->left -= padded;
	return bytes;
}

static inline uint32_t rpcdp_xdr_get_u32(struct rpcdp_xdr *xdr)
{
	/* Volatile, or the compiler may fetch a length again after it was checked. */
	typedef uint32_t __attribute__((aligned(1), may_alias)) loose_word;
	const volatile loose_word *word = (const loose_word *)rpcdp_xdr_get_fixed(xdr, 4);

	return word != NULL ? rpcdp_xdr_word(*word) : 0;
}

static inline uint64_t rpcdp_xdr_get_u64(struct rpcdp_xdr *xdr)
{
	uint64_t high = rpcdp_xdr_get_u32(xdr);

	return high << 32 | rpcdp_xdr_get_u32(xdr);
}

/** Fails on anything but 0 and 1. */
static inline bool rpcdp_xdr_get_bool(struct rpcdp_xdr *xdr)
{
	uint32_t value = rpcdp_xdr_get_u32(xdr);

	if (value > 1)
		xdr->failed = true;
	return value == 1;
}

/** A variable-length opaque or string, in place. @return its bytes, or NULL with length 0. */
static inline const void *rpcdp_xdr_get_opaque(struct rpcdp_xdr *xdr, uint32_t *length)
{
	uint32_t declared = rpcdp_xdr_get_u32(xdr);
	const void *bytes = rpcdp_xdr_get_fixed(xdr, declared);

	*length = bytes != NULL ? declared : 0;
	return bytes;
}

static inline struct rpcdp_xdr_writer rpcdp_xdr_writer_on(void *memory, size_t size)
{
	struct rpcdp_xdr_writer writer = {(uint8_t *)memory, size, 0, false};

	return writer;
}

/** Appends a fixed-length opaque and its padding. */
static inline void rpcdp_xdr_put_fixed(struct rpcdp_xdr_writer *writer, const void *bytes,
				       uint32_t length)
{
	uint64_t padded = rpcdp_xdr_padded(length);

	if (padded > writer->size - writer->length || writer->failed) {
		writer->failed = true;
	} else if (length > 0) {
		memset(writer->start + writer->length + padded - 4, 0, 4);
		memcpy(writer->start + writer->length, bytes, length);
		writer->length += padded;
	}
}

static inline void rpcdp_xdr_put_u32(struct rpcdp_xdr_writer *writer, uint32_t value)
{
	uint32_t word = rpcdp_xdr_word(value);

	rpcdp_xdr_put_fixed(writer, &word, sizeof(word));
}

static inline void rpcdp_xdr_put_u64(struct rpcdp_xdr_writer *writer, uint64_t value)
{
	rpcdp_xdr_put_u32(writer, (uint32_t)(value >> 32));
	rpcdp_xdr_put_u32(writer, (uint32_t)value);
}

/** Appends a variable-length opaque or string. */
static inline void rpcdp_xdr_put_opaque(struct rpcdp_xdr_writer *writer, const void *bytes,
					uint32_t length)
{
	rpcdp_xdr_put_u32(writer, length);
	rpcdp_xdr_put_fixed(writer, bytes, length);
}

#endif
