/* SPDX-License-Identifier: BSD-3-Clause */
#include "gen/nfs_cause.h"

/* RFC 1813 section 2.6. */
static const struct {
	uint32_t status;
	const char *name, *text;
} causes[] = {
	[NFS_SHORT_READ] = {0, "short_read", "the server read fewer bytes than were asked for"},
	[NFS_SHORT_WRITE] = {0, "short_write", "the server wrote fewer bytes than were sent"},
	[NFS_UNKNOWN_STATUS] = {0, "nfs3err_unknown", "the status is not one of NFS version 3"},
	{1, "nfs3err_perm", "the operation is not permitted"},
	{2, "nfs3err_noent", "there is no such file or directory"},
	{5, "nfs3err_io", "the server had an I/O error"},
	{6, "nfs3err_nxio", "there is no such device or address"},
	{13, "nfs3err_acces", "access is denied"},
	{17, "nfs3err_exist", "the file exists"},
	{18, "nfs3err_xdev", "the link would cross devices"},
	{19, "nfs3err_nodev", "there is no such device"},
	{20, "nfs3err_notdir", "it is not a directory"},
	{21, "nfs3err_isdir", "it is a directory"},
	{22, "nfs3err_inval", "an argument is invalid"},
	{27, "nfs3err_fbig", "the file would be too large"},
	{28, "nfs3err_nospc", "the file system is full"},
	{30, "nfs3err_rofs", "the export is read-only"},
	{31, "nfs3err_mlink", "there are too many links"},
	{63, "nfs3err_nametoolong", "the name is too long"},
	{66, "nfs3err_notempty", "the directory is not empty"},
	{69, "nfs3err_dquot", "the quota is used up"},
	{70, "nfs3err_stale", "the file is gone, or no longer exported"},
	{71, "nfs3err_remote", "the file is on another server"},
	{10001, "nfs3err_badhandle", "the file handle is invalid"},
	{10002, "nfs3err_not_sync", "the file has changed meanwhile"},
	{10003, "nfs3err_bad_cookie", "the directory cookie is stale"},
	{10004, "nfs3err_notsupp", "the operation is not supported"},
	{10005, "nfs3err_toosmall", "the buffer or request is too small"},
	{10006, "nfs3err_serverfault", "the server failed"},
	{10007, "nfs3err_badtype", "the type of file is not supported"},
	{10008, "nfs3err_jukebox", "the server wants the call again later"},
};

_Static_assert(sizeof(causes) / sizeof(causes[0]) == NFS_CAUSE_COUNT, "every cause has a row");

unsigned int nfs_cause_of(uint32_t status)
{
	for (unsigned int cause = NFS_UNKNOWN_STATUS + 1; cause < NFS_CAUSE_COUNT; cause++)
		if (causes[cause].status == status)
			return cause;
	return NFS_UNKNOWN_STATUS;
}

const char *nfs_cause_name(unsigned int cause)
{
	return causes[cause].name;
}

const char *nfs_cause_text(unsigned int cause)
{
	return causes[cause].text;
}
