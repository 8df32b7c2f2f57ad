/* SPDX-License-Identifier: BSD-3-Clause */
#include "files.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static struct file *directory;

struct file *file_create(const char *name)
{
	static uint64_t last_fileid = ROOT_FILEID;
	struct file *file = malloc(sizeof(*file));
	void *bytes;

	if (file == NULL)
		return NULL;
	bytes = mmap(NULL, FILE_BYTES_MAX, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (bytes == MAP_FAILED) {
		free(file);
		return NULL;
	}
	*file = (struct file){
		.next = directory, .fileid = ++last_fileid, .bytes = bytes, .holders = 1};
	snprintf(file->name, sizeof(file->name), "%s", name);
	directory = file;
	return file;
}

struct file *file_named(const char *name)
{
	struct file *file = directory;

	while (file != NULL && strcmp(file->name, name) != 0)
		file = file->next;
	return file;
}

struct file *file_numbered(uint64_t fileid)
{
	struct file *file = directory;

	while (file != NULL && file->fileid != fileid)
		file = file->next;
	return file;
}

void file_remove(struct file *file)
{
	struct file **link = &directory;

	while (*link != file)
		link = &(*link)->next;
	*link = file->next;
	file_release(file);
}

void file_release(void *context)
{
	struct file *file = context;

	if (--file->holders > 0)
		return;
	munmap(file->bytes, FILE_BYTES_MAX);
	free(file);
}
