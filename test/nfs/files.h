/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_TEST_NFS_FILES_H
#define RPCDP_TEST_NFS_FILES_H

/* One directory of files in memory, for one thread. */

#include <rpcdp/base.h>

#define ROOT_FILEID 1
#define FILE_NAME_MAX 255
#define FILE_BYTES_MAX (UINT64_C(128) << 20)

struct file {
	struct file *next;
	uint64_t fileid, size;
	/* FILE_BYTES_MAX of address space, so the bytes never move. */
	uint8_t *bytes;
	/* The directory, and each reply that is sent straight from the bytes. */
	unsigned int holders;
	char name[FILE_NAME_MAX + 1];
};

/* Each returns NULL if there is no such file, or no memory for it. */
struct file *file_create(const char *name);
struct file *file_named(const char *name);
struct file *file_numbered(uint64_t fileid);

void file_remove(struct file *file);
void file_release(void *context);

#endif
