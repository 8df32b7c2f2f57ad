/* SPDX-License-Identifier: BSD-3-Clause */
#include "msg/nfs4_shapes.h"

#include "core/util.h"

#define BITMAP "[w]"
#define ATTRIBUTES BITMAP "o"
#define CHANGE_INFO "whh"
#define TIME "hw"
#define OWNER "ho"
#define ACE "wwwo"
#define DELEGATION "(0|1sw" ACE "|2sw(1h|2ww)" ACE "|3(1w|2w|*))"
#define OPEN_HOW "(1(0" ATTRIBUTES "|1" ATTRIBUTES "|2h|3h" ATTRIBUTES ")|*)"
#define OPEN_CLAIM "(0o|1w|2so|3o|4|5s|6)"
#define FLAVORS "[(6oww|*)]"
#define CALLBACK_SECURITY "[(0|1woww[w]|6woo)]"
#define CHANNEL "wwwwww[w]"
#define IMPLEMENTATION "[oo" TIME "]"
#define NETWORK_LOCATION "(1o|2o|3oo)"
#define WRITE_RESPONSE "[s]hwh"

static const struct nfs4_shapes operations[] = {
	/* Version 4.0. */
	[3] = {"w", "ww"},					  /* ACCESS */
	[4] = {"ws", "s"},					  /* CLOSE */
	[5] = {"hw", "h"},					  /* COMMIT */
	[6] = {"(3ww|4ww|5E|*)o" ATTRIBUTES, CHANGE_INFO BITMAP}, /* CREATE */
	[7] = {"h", ""},					  /* DELEGPURGE */
	[8] = {"s", ""},					  /* DELEGRETURN */
	[9] = {BITMAP, ATTRIBUTES},				  /* GETATTR */
	[10] = {"", "o"},					  /* GETFH */
	[11] = {"o", CHANGE_INFO},				  /* LINK */
	[12] = {"wwhh(0sw|1wsw" OWNER ")", "s"},		  /* LOCK */
	[13] = {"whh" OWNER, ""},				  /* LOCKT */
	[14] = {"wwshh", "s"},					  /* LOCKU */
	[15] = {"o", ""},					  /* LOOKUP */
	[16] = {"", ""},					  /* LOOKUPP */
	[17] = {ATTRIBUTES, ""},				  /* NVERIFY */
	[18] = {"www" OWNER OPEN_HOW OPEN_CLAIM, "s" CHANGE_INFO "w" BITMAP DELEGATION}, /* OPEN */
	[19] = {"w", ""},				/* OPENATTR */
	[20] = {"sw", "s"},				/* OPEN_CONFIRM */
	[21] = {"swww", "s"},				/* OPEN_DOWNGRADE */
	[22] = {"o", ""},				/* PUTFH */
	[23] = {"", ""},				/* PUTPUBFH */
	[24] = {"", ""},				/* PUTROOTFH */
	[25] = {"shw", "wE"},				/* READ */
	[26] = {"hhww" BITMAP, "h{ho" ATTRIBUTES "}w"}, /* READDIR */
	[27] = {"", "E"},				/* READLINK */
	[28] = {"o", CHANGE_INFO},			/* REMOVE */
	[29] = {"oo", CHANGE_INFO CHANGE_INFO},		/* RENAME */
	[30] = {"h", ""},				/* RENEW */
	[31] = {"", ""},				/* RESTOREFH */
	[32] = {"", ""},				/* SAVEFH */
	[33] = {"o", FLAVORS},				/* SECINFO */
	[34] = {"s" ATTRIBUTES, BITMAP},		/* SETATTR */
	[35] = {"howoow", "hh"},			/* SETCLIENTID */
	[36] = {"hh", ""},				/* SETCLIENTID_CONFIRM */
	[37] = {ATTRIBUTES, ""},			/* VERIFY */
	[38] = {"shwE", "wwh"},				/* WRITE */
	[39] = {OWNER, ""},				/* RELEASE_LOCKOWNER */

	/* Version 4.1. */
	[40] = {"w" CALLBACK_SECURITY, ""}, /* BACKCHANNEL_CTL */
	[41] = {"sww", "sww"},		    /* BIND_CONN_TO_SESSION */
	/* EXCHANGE_ID */
	[42] = {"how(0|1" BITMAP BITMAP "|2" BITMAP BITMAP "[o][o]ww)" IMPLEMENTATION,
		"hww(0|1" BITMAP BITMAP "|2" BITMAP BITMAP "wwww[o])hoo" IMPLEMENTATION},
	/* CREATE_SESSION */
	[43] = {"hww" CHANNEL CHANNEL "w" CALLBACK_SECURITY, "sww" CHANNEL CHANNEL},
	[44] = {"s", ""}, /* DESTROY_SESSION */
	[45] = {"s", ""}, /* FREE_STATEID */
	/* GET_DIR_DELEGATION */
	[46] = {"w" BITMAP TIME TIME BITMAP BITMAP, "(0hs" BITMAP BITMAP BITMAP "|1w)"},
	[47] = {"sww" BITMAP, "wo" BITMAP},		/* GETDEVICEINFO */
	[48] = {"wwhh", "hh[s]w"},			/* GETDEVICELIST */
	[49] = {"hhws(0|1h)(0|1" TIME ")wo", "(0|1h)"}, /* LAYOUTCOMMIT */
	[50] = {"wwwhhhsw", "ws[hhwwo]"},		/* LAYOUTGET */
	[51] = {"www(1hhso|*)", "(0|1s)"},		/* LAYOUTRETURN */
	[52] = {"w", FLAVORS},				/* SECINFO_NO_NAME */
	[53] = {"swwww", "swwwww"},			/* SEQUENCE */
	[54] = {"oo", "o"},				/* SET_SSV */
	[55] = {"[s]", "[w]"},				/* TEST_STATEID */
	[56] = {"w(1w|4|6)", DELEGATION},		/* WANT_DELEGATION */
	[57] = {"h", ""},				/* DESTROY_CLIENTID */
	[58] = {"w", ""},				/* RECLAIM_COMPLETE */

	/* Version 4.2, whose own data is not eligible. */
	[59] = {"shh", ""},					       /* ALLOCATE */
	[60] = {"sshhhww[" NETWORK_LOCATION "]", WRITE_RESPONSE "ww"}, /* COPY */
	[61] = {"s" NETWORK_LOCATION, TIME "s[" NETWORK_LOCATION "]"}, /* COPY_NOTIFY */
	[62] = {"shh", ""},					       /* DEALLOCATE */
	[63] = {"shh" BITMAP, BITMAP},				       /* IO_ADVISE */
	[64] = {"hhs[sww]", ""},				       /* LAYOUTERROR */
	[65] = {"hhshhhhswo", ""},				       /* LAYOUTSTATS */
	[66] = {"s", ""},					       /* OFFLOAD_CANCEL */
	[67] = {"s", "h[w]"},					       /* OFFLOAD_STATUS */
	[68] = {"shw", "w[(0ho|1hh|*)]"},			       /* READ_PLUS */
	[69] = {"shw", "wh"},					       /* SEEK */
	[70] = {"swhhhhwho", WRITE_RESPONSE},			       /* WRITE_SAME */
	[71] = {"sshhh", ""},					       /* CLONE */
	[72] = {"o", "o"},					       /* GETXATTR */
	[73] = {"woo", CHANGE_INFO},				       /* SETXATTR */
	[74] = {"hw", "h[o]w"},					       /* LISTXATTRS */
	[75] = {"o", CHANGE_INFO},				       /* REMOVEXATTR */
};

const struct nfs4_shapes *nfs4_shapes_of(uint32_t opcode)
{
	return opcode < RTE_DIM(operations) && operations[opcode].results != NULL
		       ? &operations[opcode]
		       : NULL;
}
