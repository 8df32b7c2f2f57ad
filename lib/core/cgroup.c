/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/cgroup.h"

#include <fcntl.h>
#include <limits.h>
#include <mntent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static uint64_t limit_in(const char *mount, const char *group, const char *file_name)
{
	char text[2 * PATH_MAX];
	uint64_t limit = 0;
	FILE *file;

	snprintf(text, sizeof(text), "%s%s/%s", mount, group, file_name);
	file = fopen(text, "re");
	if (file == NULL)
		return UINT64_MAX;
	if (fgets(text, sizeof(text), file) != NULL)
		limit = strtoull(text, NULL, 10);
	fclose(file);
	/* "max" reads as 0. */
	return limit != 0 ? limit : UINT64_MAX;
}

static uint64_t least_limit_up_from(const char *mount, char *group, const char *file_name)
{
	uint64_t least = UINT64_MAX;

	for (char *end = group + strcspn(group, "\n"); end != NULL; end = strrchr(group, '/')) {
		*end = '\0';
		least = RTE_MIN(least, limit_in(mount, group, file_name));
	}
	return least;
}

uint64_t cgroup_memory_limit(void)
{
	FILE *groups = fopen("/proc/self/cgroup", "re");
	uint64_t least = UINT64_MAX;
	char line[PATH_MAX];

	if (groups == NULL)
		return least;
	while (fgets(line, sizeof(line), groups) != NULL) {
		uint64_t limit = UINT64_MAX;
		char *version_1 = strstr(line, ":memory:");

		if (strncmp(line, "0::", 3) == 0)
			limit = least_limit_up_from("/sys/fs/cgroup", line + 3, "memory.max");
		else if (version_1 != NULL)
			limit = least_limit_up_from("/sys/fs/cgroup/memory",
						    version_1 + strlen(":memory:"),
						    "memory.limit_in_bytes");
		least = RTE_MIN(least, limit);
	}
	fclose(groups);
	return least;
}

static int open_under_mount(const char *group)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	char line[2 * PATH_MAX], path[2 * PATH_MAX];
	struct mntent mount;
	int fd = -1;

	if (mounts == NULL)
		return -errno;
	while (fd < 0 && getmntent_r(mounts, &mount, line, sizeof(line)) != NULL) {
		snprintf(path, sizeof(path), "%s%.*s", mount.mnt_dir, (int)strcspn(group, "\n"),
			 group);
		if (strcmp(mount.mnt_type, "cgroup2") == 0)
			fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	}
	endmntent(mounts);
	return fd >= 0 ? fd : -ENOENT;
}

int cgroup_open_own(void)
{
	FILE *groups = fopen("/proc/self/cgroup", "re");
	char line[PATH_MAX];
	int fd = -ENOENT;

	if (groups == NULL)
		return -errno;
	while (fgets(line, sizeof(line), groups) != NULL)
		if (strncmp(line, "0::", 3) == 0)
			fd = open_under_mount(line + 3);
	fclose(groups);
	return fd;
}
