/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Output into the guest's memory: by tables of physical addresses, or to a single range. */
#ifndef SOFTPT_TOPA_H
#define SOFTPT_TOPA_H

#include "unit.h"

struct topa {
	u64 base;		/* IA32_RTIT_OUTPUT_BASE */
	u32 mask;		/* the halves of IA32_RTIT_OUTPUT_MASK_PTRS */
	u32 offset;
	bool pmi_pending;	/* raised, and not yet taken by the guest */

	/* The current region, while the unit is enabled. */
	u64 entry;
	u8 *region;
	u64 region_size;
};

/* Finds the region that the registers name. Fails, with Error set, if they name none. */
bool topa_start(struct unit *unit, struct topa *topa);
void topa_write(struct unit *unit, struct topa *topa, const u8 *bytes, size_t size);

#endif
