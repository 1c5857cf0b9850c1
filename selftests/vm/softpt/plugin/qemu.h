/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the plugin uses of QEMU 7.2, for which Debian ships no header. */
#ifndef SOFTPT_QEMU_H
#define SOFTPT_QEMU_H

#include "base/macros.h"

#pragma GCC visibility push(default)

/* Version 1 of the plugin interface. */
#define QEMU_PLUGIN_VERSION	1
#define QEMU_PLUGIN_CB_NO_REGS	0

struct qemu_plugin_tb;
struct qemu_plugin_insn;

extern int qemu_plugin_version;
int qemu_plugin_install(u64 id, const void *info, int argc, char **argv);

void qemu_plugin_register_vcpu_tb_trans_cb(u64 id, void (*cb)(u64 id, struct qemu_plugin_tb *tb));
void qemu_plugin_register_vcpu_tb_exec_cb(struct qemu_plugin_tb *tb,
					  void (*cb)(unsigned int cpu, void *data),
					  int flags, void *data);
void qemu_plugin_register_vcpu_insn_exec_cb(struct qemu_plugin_insn *insn,
					    void (*cb)(unsigned int cpu, void *data),
					    int flags, void *data);
void qemu_plugin_register_vcpu_init_cb(u64 id, void (*cb)(u64 id, unsigned int cpu));
void qemu_plugin_register_vcpu_exit_cb(u64 id, void (*cb)(u64 id, unsigned int cpu));
void qemu_plugin_register_vcpu_syscall_cb(u64 id, void (*cb)(u64 id, unsigned int cpu, s64 number,
							     u64 a1, u64 a2, u64 a3, u64 a4,
							     u64 a5, u64 a6, u64 a7, u64 a8));
void qemu_plugin_register_atexit_cb(u64 id, void (*cb)(u64 id, void *data), void *data);

size_t qemu_plugin_tb_n_insns(const struct qemu_plugin_tb *tb);
u64 qemu_plugin_tb_vaddr(const struct qemu_plugin_tb *tb);
struct qemu_plugin_insn *qemu_plugin_tb_get_insn(const struct qemu_plugin_tb *tb, size_t index);
const void *qemu_plugin_insn_data(const struct qemu_plugin_insn *insn);
size_t qemu_plugin_insn_size(const struct qemu_plugin_insn *insn);
u64 qemu_plugin_insn_vaddr(const struct qemu_plugin_insn *insn);

/*
 * That interface reaches no register, memory or clock, and raises no interrupt.
 * These functions do; QEMU exports them for its own loadable modules. Their
 * structures stay opaque, so a QEMU without them fails at load time, by name.
 */
#define CPU_INTERRUPT_NMI	0x200

struct qemu_cpu;

struct byte_array {
	u8 *data;
	unsigned int length;
};

extern __thread struct qemu_cpu *current_cpu __attribute__((__tls_model__("initial-exec")));

struct byte_array *g_byte_array_new(void);
int x86_cpu_gdb_read_register(struct qemu_cpu *cpu, struct byte_array *value, int number);
int x86_cpu_gdb_write_register(struct qemu_cpu *cpu, void *value, int number);
int cpu_memory_rw_debug(struct qemu_cpu *cpu, u64 address, void *data, size_t size, bool write);
void cpu_loop_exit_noexc(struct qemu_cpu *cpu);

/* qemu-system-x86_64 only */
void *cpu_physical_memory_map(u64 address, u64 *size, bool write);
void cpu_physical_memory_unmap(void *memory, u64 size, bool write, u64 accessed);
u64 cpu_get_phys_page_debug(struct qemu_cpu *cpu, u64 address);
s64 cpus_get_elapsed_ticks(void);
void cpu_interrupt(struct qemu_cpu *cpu, int mask);
void qemu_mutex_lock_iothread_impl(const char *file, int line);
void qemu_mutex_unlock_iothread(void);
void tb_flush(struct qemu_cpu *cpu);

/* qemu-x86_64 only: a guest's address plus this is the host's. */
extern unsigned long guest_base;

#pragma GCC visibility pop

#endif
