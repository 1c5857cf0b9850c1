/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Follows a CPU from block to block. How a block ended shows only when the next
 * one starts, so each is accounted for then.
 */
#ifndef SOFTPT_FOLLOW_H
#define SOFTPT_FOLLOW_H

#include "unit.h"

/* Has QEMU call @on_block before each run of @tb. */
void follow_instrument(struct qemu_plugin_tb *tb, struct block *block,
		       void (*on_block)(unsigned int cpu, void *block));

static inline void follow_enter(struct unit *unit, const struct block *block, u64 address)
{
	unit->block = block;
	unit->block_address = address;
	unit->first_insn = 0;
	unit->reached_last = block->count == 1;
}

/* Ends the running block, if there is one: its instructions led to @to. */
void follow_leave(struct unit *unit, struct target to);

/* Ends it by an interrupt or exception, whose frame holds @from. */
void follow_interrupt(struct unit *unit, struct target from, struct target handler);

/* Executes the PTWRITE that begins @block. Does not return. */
void follow_ptwrite(struct unit *unit, const struct block *block, u64 address);

/* Retires only the first instruction of @block, and goes on after it. Does not return. */
void follow_skip(struct unit *unit, const struct block *block, u64 address);

#endif
