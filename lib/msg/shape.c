/* SPDX-License-Identifier: BSD-3-Clause */
#include "msg/shape.h"

#define WORD 4

/* The closing bracket or `|` that ends the sequence at @shape. */
static const char *end_of_sequence(const char *shape)
{
	for (int depth = 0;; shape++) {
		if (*shape == '[' || *shape == '{' || *shape == '(')
			depth++;
		else if ((*shape == ']' || *shape == '}' || *shape == ')') && depth-- == 0)
			return shape;
		if (*shape == '|' && depth == 0)
			return shape;
	}
}

/* Returns the union's closing bracket. */
static const char *walk_union(struct rpcdp_xdr *xdr, const char *shape, struct eligible_item *item)
{
	uint32_t value = rpcdp_xdr_get_u32(xdr);
	bool found = false;

	for (; *shape != ')'; shape = end_of_sequence(shape + 1)) {
		if (!found && (shape[1] == '*' || value == (uint32_t)(shape[1] - '0'))) {
			found = true;
			shape_walk(xdr, shape + 2, item);
		}
	}
	xdr->failed |= !found;
	return shape;
}

void shape_walk(struct rpcdp_xdr *xdr, const char *shape, struct eligible_item *item)
{
	for (uint32_t count;; shape++) {
		switch (*shape) {
		case 'w':
			rpcdp_xdr_get_fixed(xdr, WORD);
			break;
		case 'h':
			rpcdp_xdr_get_fixed(xdr, 2 * WORD);
			break;
		case 's':
			rpcdp_xdr_get_fixed(xdr, 4 * WORD);
			break;
		case 'o':
			rpcdp_xdr_get_opaque(xdr, &count);
			break;
		case 'E':
			item->bytes = rpcdp_xdr_get_opaque(xdr, &item->length);
			break;
		case '[':
			/* Every element takes bytes, so a false count ends with them. */
			for (count = rpcdp_xdr_get_u32(xdr); count > 0 && !xdr->failed; count--)
				shape_walk(xdr, shape + 1, item);
			shape = end_of_sequence(shape + 1);
			break;
		case '{':
			while (rpcdp_xdr_get_bool(xdr) && !xdr->failed)
				shape_walk(xdr, shape + 1, item);
			shape = end_of_sequence(shape + 1);
			break;
		case '(':
			shape = walk_union(xdr, shape, item);
			break;
		default:
			return;
		}
	}
}
