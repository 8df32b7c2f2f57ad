/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCDP_CORE_THREAD_H
#define RPCDP_CORE_THREAD_H

#include <pthread.h>

/* pthread_create() with every signal blocked, so that the program's handlers run elsewhere. */
int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);

#endif
