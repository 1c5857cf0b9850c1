/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Where the "counted" workload takes its page faults. */
#ifndef PTDEV_WORKLOADS_COUNTED_H
#define PTDEV_WORKLOADS_COUNTED_H

#define COUNTED_MEMORY		0x100000000000UL
#define COUNTED_MEMORY_SIZE	(64UL << 20)
#define COUNTED_PAGE		4096

#endif
