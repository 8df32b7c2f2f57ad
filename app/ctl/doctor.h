/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_CTL_DOCTOR_H
#define RPCDP_CTL_DOCTOR_H

/* Prints a line for each driver, port and limit. */
void doctor_report(void);

#endif
