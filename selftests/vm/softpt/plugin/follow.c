// SPDX-License-Identifier: GPL-2.0-or-later
#include <err.h>

#include "follow.h"
#include "guest.h"

static void on_last_insn(unsigned int cpu, void *data)
{
	units[cpu].reached_last = true;
}

void follow_instrument(struct qemu_plugin_tb *tb, struct block *block,
		       void (*on_block)(unsigned int cpu, void *block))
{
	struct qemu_plugin_insn *last = qemu_plugin_tb_get_insn(tb, block->count - 1);

	qemu_plugin_register_vcpu_tb_exec_cb(tb, on_block, QEMU_PLUGIN_CB_NO_REGS, block);
	if (block->count > 1)
		qemu_plugin_register_vcpu_insn_exec_cb(last, on_last_insn, QEMU_PLUGIN_CB_NO_REGS,
						       NULL);
}

/* A trace that went on from here would be wrong, and would blame the decoder. */
static void lose_track(const struct unit *unit, u64 ip)
{
	errx(1, "softpt: the block at %llx cannot lead to %llx", unit->block_address, ip);
}

/* How many of the running block's instructions have retired, if @ip is the next. */
static unsigned int count_retired(const struct unit *unit, u64 ip)
{
	const struct block *block = unit->block;
	u64 offset = ip - unit->block_address;

	if (likely(unit->reached_last)) {
		bool jumps_to_itself = insn_is_direct(block->kind) && block->target == offset;

		/* It faulted, or it is a string instruction with rounds to go. */
		if (offset == block->offsets[block->count - 1] && !jumps_to_itself)
			return block->count - 1;
		return block->count;
	}

	/* One faulted, or QEMU wants to run it again by itself. */
	for (unsigned int i = unit->first_insn; i < block->count; i++)
		if (block->offsets[i] == offset)
			return i;
	lose_track(unit, ip);
	return 0;
}

void follow_leave(struct unit *unit, struct target to)
{
	const struct block *block = unit->block;
	unsigned int retired;
	u64 end;

	if (!block)
		return;
	end = unit->block_address + block->offsets[block->count];
	retired = count_retired(unit, to.ip);
	unit_retire(unit, retired);

	if (retired == block->count) {
		if (insn_is_branch(block->kind))
			unit_branch(unit, block->kind, end, to);
		else if (unlikely(to.ip != end))
			lose_track(unit, to.ip);
		else if (block->kind == INSN_MOV_CR3)
			unit_write_cr3(unit);
	}
	unit->block = NULL;
}

void follow_interrupt(struct unit *unit, struct target from, struct target handler)
{
	const struct block *block = unit->block;

	/* The frame of an INT points past it, but its FUP points at it. */
	if (block && block->kind == INSN_INT && unit->reached_last)
		from.ip = unit->block_address + block->offsets[block->count - 1];
	follow_leave(unit, from);
	unit_interrupt(unit, from.ip, handler);
}

static void retire_first(struct unit *unit, const struct block *block, u64 address)
{
	if (!unit->trigger_en)
		return;
	follow_enter(unit, block, address);
	unit_retire(unit, 1);
	unit->block = NULL;
}

void follow_skip(struct unit *unit, const struct block *block, u64 address)
{
	retire_first(unit, block, address);
	guest_jump(address + block->offsets[1]);
}

void follow_ptwrite(struct unit *unit, const struct block *block, u64 address)
{
	u64 value = guest_get(block->operand);

	retire_first(unit, block, address);
	unit_ptwrite(unit, address, block->operand_size == 8 ? value : (u32)value,
		     block->operand_size);
	guest_jump(address + block->offsets[1]);
}
