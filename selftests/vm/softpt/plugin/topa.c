// SPDX-License-Identifier: GPL-2.0-or-later
#include "topa.h"

#define ENTRY_END		BIT(0)
#define ENTRY_INT		BIT(2)
#define ENTRY_STOP		BIT(4)
#define ENTRY_SIZE(entry)	(4096ULL << ((entry) >> 6 & 15))
#define ENTRY_ADDRESS(entry)	((entry) & 0x000ffffffffff000ULL)

/* The index of the current entry stands above these bits, which read as ones. */
#define MASK_INDEX_SHIFT	7
#define MASK_LOW_BITS		(BIT(MASK_INDEX_SHIFT) - 1)

/* The guest's RAM never moves, so the address outlasts the mapping. */
static void *physical(u64 address, u64 size)
{
	u64 mapped = size;
	void *memory = cpu_physical_memory_map(address, &mapped, true);

	if (memory)
		cpu_physical_memory_unmap(memory, mapped, true, 0);
	return mapped == size ? memory : NULL;
}

static bool read_entry(struct topa *topa)
{
	const u64 *entry = physical(topa->base + (topa->mask >> MASK_INDEX_SHIFT) * sizeof(u64),
				    sizeof(u64));

	if (entry)
		topa->entry = *entry;
	return entry;
}

static u8 *find_table_region(struct topa *topa)
{
	if (!read_entry(topa))
		return NULL;
	if (topa->entry & ENTRY_END) {
		topa->base = ENTRY_ADDRESS(topa->entry);
		topa->mask = MASK_LOW_BITS;
		if (!read_entry(topa) || topa->entry & ENTRY_END)
			return NULL;
	}
	topa->region_size = ENTRY_SIZE(topa->entry);
	if (ENTRY_ADDRESS(topa->entry) & (topa->region_size - 1))
		return NULL;
	return physical(ENTRY_ADDRESS(topa->entry), topa->region_size);
}

static u8 *find_single_region(struct topa *topa)
{
	topa->entry = 0;
	topa->region_size = topa->mask + 1ULL;
	return topa->base & topa->mask ? NULL : physical(topa->base, topa->region_size);
}

bool topa_start(struct unit *unit, struct topa *topa)
{
	topa->mask |= MASK_LOW_BITS;
	topa->region = unit->ctl & CTL_TOPA ? find_table_region(topa) : find_single_region(topa);
	if (topa->region && topa->offset < topa->region_size)
		return true;
	unit_halt(unit, STATUS_ERROR);
	return false;
}

/* It arrives when the running block ends, much like the skid of a real one. */
static void raise_pmi(struct topa *topa)
{
	if (topa->pmi_pending)
		return;
	topa->pmi_pending = true;
	qemu_mutex_lock_iothread_impl(__FILE__, __LINE__);
	cpu_interrupt(current_cpu, CPU_INTERRUPT_NMI);
	qemu_mutex_unlock_iothread();
}

static void finish_region(struct unit *unit, struct topa *topa)
{
	if (topa->entry & ENTRY_INT)
		raise_pmi(topa);
	if (topa->entry & ENTRY_STOP) {
		unit_halt(unit, STATUS_STOPPED);
		return;
	}
	topa->offset = 0;
	if (unit->ctl & CTL_TOPA) {
		topa->mask += BIT(MASK_INDEX_SHIFT);
		topa_start(unit, topa);
	}
}

void topa_write(struct unit *unit, struct topa *topa, const u8 *bytes, size_t size)
{
	for (size_t i = 0; i < size && unit->trigger_en; i++) {
		topa->region[topa->offset++] = bytes[i];
		if (unlikely(topa->offset == topa->region_size))
			finish_region(unit, topa);
	}
}
