/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The running virtual CPU. Its registers are only valid at the start of a block. */
#ifndef SOFTPT_GUEST_H
#define SOFTPT_GUEST_H

#include "base/macros.h"

/* In gdb's numbering. */
enum guest_register {
	GUEST_RAX, GUEST_RBX, GUEST_RCX, GUEST_RDX, GUEST_RSI, GUEST_RDI, GUEST_RBP, GUEST_RSP,
	GUEST_R8,
	GUEST_RIP = 16,
	GUEST_CS = 18,
	GUEST_CR3 = 29,
};

#define GUEST_GENERAL_REGISTERS	16

u64 guest_get(enum guest_register reg);
void guest_set(enum guest_register reg, u64 value);

/* Reads by virtual address. Fails, with @data zeroed, where nothing is mapped. */
bool guest_read(u64 address, void *data, size_t size);

/* Abandons the block that was about to run, and goes on at @address. Does not return. */
void guest_jump(u64 address);

static inline bool guest_is_kernel(u64 address)
{
	return (s64)address < 0;
}

/* Linux gives all 32-bit programs this selector. */
static inline bool guest_is_32bit(u64 code_selector)
{
	return (u16)code_selector == 0x23;
}

#endif
