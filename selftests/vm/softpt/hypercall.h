/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * How a guest, in the kernel or in user space, talks to the software PT unit.
 *
 * The call is a NOP with a marked displacement. The jump before it makes it the
 * first instruction of an emulator block, the only place where the unit can
 * read and write registers. Anywhere else it stays a NOP, and returns
 * SOFTPT_ABSENT.
 */
#ifndef SOFTPT_HYPERCALL_H
#define SOFTPT_HYPERCALL_H

#define SOFTPT_MARK	0x54504f53
#define SOFTPT_ABSENT	(-1UL)

enum softpt_call {
	SOFTPT_ATTACH,		/* (IDT address, SOFTPT_STYLE_*): resets every CPU's unit */
	SOFTPT_SET_CLOCKS,	/* (TSC rate, core rate), in units of 100 MHz */
	SOFTPT_READ_MSR,	/* (number): returns the value */
	SOFTPT_WRITE_MSR,	/* (number, value): returns 1 where a CPU would fault */
	SOFTPT_TAKE_PMI,	/* returns 1, once, if the unit has raised an NMI */
	SOFTPT_LOG,		/* (path or NULL, times for each instruction): returns an errno */
	SOFTPT_OVERFLOW,	/* (instructions until then, instructions lost or 0 to cancel) */
};

/* What Intel's manual leaves to each CPU model. */
#define SOFTPT_STYLE_LONG_TNT	1
#define SOFTPT_STYLE_DEFER_TIP	2

/* The ratio of the TSC to the crystal that drives MTC packets. */
#define SOFTPT_TSC_TICKS	875
#define SOFTPT_CRYSTAL_TICKS	2

static inline __attribute__((__always_inline__)) unsigned long
softpt_call(enum softpt_call call, unsigned long first, unsigned long second)
{
	unsigned long result = SOFTPT_ABSENT;

	__asm__ __volatile__("jmp 1f\n"
			     "1: nopl %c[mark](%%rax)"
			     : "+a" (result)
			     : "D" ((unsigned long)call), "S" (first), "d" (second),
			       [mark] "i" (SOFTPT_MARK)
			     : "memory");
	return result;
}

#endif
