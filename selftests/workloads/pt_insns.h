/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Instructions that QEMU lacks. The software PT unit executes one itself if it
 * begins a block, hence the jump before each. They run unchanged on a CPU that
 * has them.
 */
#ifndef PTDEV_WORKLOADS_PT_INSNS_H
#define PTDEV_WORKLOADS_PT_INSNS_H

#define XBEGIN_STARTED	(~0U)

#define ptwrite(value)	({ __asm__ __volatile__("jmp 1f; 1: ptwrite %0" : : "r" (value)); })

/* Under trace-program only. An abort there restores the registers, but not memory. */
#define xbegin() ({								\
	unsigned int xbegin_status = XBEGIN_STARTED;				\
										\
	__asm__ __volatile__("jmp 1f; 1: xbegin 2f; 2:"				\
			     : "+a" (xbegin_status) : : "memory");		\
	xbegin_status;								\
})
#define xend()		({ __asm__ __volatile__("jmp 1f; 1: xend" : : : "memory"); })
#define xabort(code)	({ __asm__ __volatile__("jmp 1f; 1: xabort %0" : : "i" (code) : "memory"); })

#endif
