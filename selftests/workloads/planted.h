/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Where the "planted" workload takes its page faults. */
#ifndef PTDEV_WORKLOADS_PLANTED_H
#define PTDEV_WORKLOADS_PLANTED_H

#define PLANTED_MEMORY		0x100000000000UL
#define PLANTED_MEMORY_SIZE	(64UL << 20)
#define PLANTED_PAGE		4096

#endif
