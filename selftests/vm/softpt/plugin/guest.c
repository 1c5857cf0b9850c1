// SPDX-License-Identifier: GPL-2.0-or-later
#include <string.h>

#include "guest.h"
#include "qemu.h"

int qemu_plugin_version = QEMU_PLUGIN_VERSION;

u64 guest_get(enum guest_register reg)
{
	static __thread struct byte_array *bytes;
	u64 value = 0;

	if (unlikely(!bytes))
		bytes = g_byte_array_new();
	bytes->length = 0;
	if (x86_cpu_gdb_read_register(current_cpu, bytes, reg) == sizeof(u64))
		memcpy(&value, bytes->data, sizeof(u64));
	else
		memcpy(&value, bytes->data, sizeof(u32));
	return value;
}

void guest_set(enum guest_register reg, u64 value)
{
	x86_cpu_gdb_write_register(current_cpu, &value, reg);
}

bool guest_read(u64 address, void *data, size_t size)
{
	if (!cpu_memory_rw_debug(current_cpu, address, data, size, false))
		return true;
	memset(data, 0, size);
	return false;
}

void guest_jump(u64 address)
{
	guest_set(GUEST_RIP, address);
	cpu_loop_exit_noexc(current_cpu);
}
