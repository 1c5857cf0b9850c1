/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * How the guest steers the instruction counter: with a NOP whose displacement
 * says what to do. The jump before it makes it the start of an emulator block.
 */
#ifndef COUNTER_MARKER_H
#define COUNTER_MARKER_H

/* In the shared folder. */
#define SYMBOLS_FILE	"kallsyms"
#define COUNTS_FILE	"counts"

enum marker {
	MARKER_SYMBOLS = 0x544e4300,	/* read SYMBOLS_FILE; nothing is counted before */
	MARKER_BEGIN,
	MARKER_END,			/* write what ran since MARKER_BEGIN to COUNTS_FILE */
};

/* nopl DISPLACEMENT(%rax) */
#define MARKER_OPCODE	"\x0f\x1f\x80"

#define put_marker(marker) \
	({ asm volatile("jmp 1f; 1: nopl %c0(%%rax)" : : "i" (marker) : "memory"); })

#endif
