// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * The table of open calls and spans, and the statistics of those that ended. A call is known
 * by its process and its stack pointer, so recursion, migration and switched stacks need no
 * bookkeeping. The table has a fixed size: a call that never returns stays until a newer one
 * needs its slot.
 */

#include <linux/hash.h>
#include <linux/slab.h>

#include "probe/calls.h"

#define SET_BITS	10
#define SETS		(1 << SET_BITS)
#define WAYS		8

struct call_stats {
	u64 begun;
	u64 calls;
	u64 total_ns;
	u64 longest_ns;
	u64 buckets[PTDEV_BUCKETS];
};

struct call_set {
	arch_spinlock_t lock;		/* see lock_set() */
	unsigned int ways;		/* the other slots have held no call; spares their cache lines */
	struct ptdev_call slots[WAYS];
};

#define for_each_slot(set, slot) \
	for (slot = (set)->slots; slot < (set)->slots + (set)->ways; slot++)

struct ptdev_calls {
	struct ptdev_account *account;
	struct call_stats __percpu *stats;
	bool for_deadline;
	struct ptdev_callers *callers;	/* for each slot, under its set's lock */
	unsigned int value_count;
	struct ptdev_value *values;	/* so many for each slot, under its set's lock */
	/* The sets that may hold an open call. A bit changes under its set's lock. */
	DECLARE_BITMAP(used, SETS);
	struct call_set sets[SETS];
};

static DEFINE_PER_CPU(int, lock_depth);

static __always_inline void leave_table(unsigned long flags)
{
	__this_cpu_dec(lock_depth);
	local_irq_restore(flags);
}

/*
 * Fails in an NMI or a kprobe that interrupted a holder of any set's lock, so a CPU never
 * waits while it holds one. That makes the lock safe in every context, which lockdep cannot see.
 */
static __always_inline bool lock_set(struct call_set *set, unsigned long *flags)
{
	local_irq_save(*flags);
	if (__this_cpu_inc_return(lock_depth) != 1) {
		leave_table(*flags);
		return false;
	}
	arch_spin_lock(&set->lock);
	return true;
}

static __always_inline void unlock_set(struct call_set *set, unsigned long flags)
{
	arch_spin_unlock(&set->lock);
	leave_table(flags);
}

static size_t table_bytes(unsigned int value_count, bool for_deadline)
{
	const struct ptdev_calls *calls = NULL;

	return sizeof(*calls) + num_possible_cpus() * sizeof(struct call_stats) +
	       SETS * WAYS * (value_count * sizeof(*calls->values) +
			      for_deadline * sizeof(*calls->callers));
}

/* Returns NULL without memory. If the module's limit is the cause, @err says so. */
struct ptdev_calls *ptdev_calls_alloc(struct ptdev_account *account, unsigned int value_count,
				      bool for_deadline, struct ptdev_error *err)
{
	size_t bytes = table_bytes(value_count, for_deadline);
	struct ptdev_calls *calls;
	int i;

	if (ptdev_memory_charge(account, bytes, "the tables of calls", err))
		return NULL;
	calls = kvzalloc(sizeof(*calls), GFP_KERNEL);
	if (!calls) {
		ptdev_memory_uncharge(account, bytes);
		return NULL;
	}
	calls->account = account;
	for (i = 0; i < SETS; i++)
		calls->sets[i].lock = (arch_spinlock_t)__ARCH_SPIN_LOCK_UNLOCKED;
	calls->for_deadline = for_deadline;
	calls->callers = kvcalloc(for_deadline ? SETS * WAYS : 0, sizeof(*calls->callers),
				  GFP_KERNEL);
	calls->value_count = value_count;
	calls->values = kvcalloc(SETS * WAYS * value_count, sizeof(*calls->values), GFP_KERNEL);
	calls->stats = alloc_percpu(struct call_stats);
	if (calls->values && calls->callers && calls->stats)
		return calls;
	ptdev_calls_free(calls);
	return NULL;
}

void ptdev_calls_free(struct ptdev_calls *calls)
{
	if (!calls)
		return;
	ptdev_memory_uncharge(calls->account, table_bytes(calls->value_count, calls->for_deadline));
	free_percpu(calls->stats);
	kvfree(calls->callers);
	kvfree(calls->values);
	kvfree(calls);
}

/* Before the probe is armed again: it missed the returns in between. */
void ptdev_calls_forget(struct ptdev_calls *calls)
{
	struct call_set *set;
	unsigned long flags;

	for (set = calls->sets; set < calls->sets + SETS; set++) {
		if (!lock_set(set, &flags))
			continue;
		set->ways = 0;
		unlock_set(set, flags);
	}
}

static struct call_set *set_of(struct ptdev_calls *calls, const struct ptdev_call_id *id)
{
	return &calls->sets[hash_64(id->key ^ id->goroutine ^ id->process << 40, SET_BITS)];
}

static struct ptdev_call *find(struct call_set *set, const struct ptdev_call_id *id, u64 start)
{
	struct ptdev_call *slot;

	for_each_slot(set, slot)
		if (slot->flags && slot->id.key == id->key && slot->id.process == id->process &&
		    slot->id.goroutine == id->goroutine)
			return !start || slot->start == start ? slot : NULL;
	return NULL;
}

static bool is_open(const struct ptdev_call *call)
{
	return call->flags && !(call->flags & PTDEV_OPEN_GONE);
}

/* A free slot, else that of a call that is gone, else by age: the oldest may be a hang. */
static struct ptdev_call *choose_slot(struct call_set *set, bool keep_oldest)
{
	struct ptdev_call *slot, *best = set->slots;

	for_each_slot(set, slot) {
		if (!slot->flags)
			return slot;
		if (is_open(best) && (!is_open(slot) || (slot->start > best->start) == keep_oldest))
			best = slot;
	}
	return set->ways < WAYS ? &set->slots[set->ways++] : best;
}

static size_t index_of(struct ptdev_calls *calls, struct call_set *set, struct ptdev_call *slot)
{
	return (set - calls->sets) * WAYS + (slot - set->slots);
}

static struct ptdev_value *values_of(struct ptdev_calls *calls, struct call_set *set,
				     struct ptdev_call *slot)
{
	return calls->values + index_of(calls, set, slot) * calls->value_count;
}

static void copy_out(struct ptdev_calls *calls, struct call_set *set, struct ptdev_call *slot,
		     struct ptdev_call *call, struct ptdev_value *values)
{
	*call = *slot;
	if (values && calls->value_count)
		memcpy(values, values_of(calls, set, slot), calls->value_count * sizeof(*values));
}

/* Returns false if this is no new call. */
bool ptdev_calls_begin(struct ptdev_calls *calls, const struct ptdev_call *call,
		       const struct ptdev_value *values)
{
	struct call_set *set = set_of(calls, &call->id);
	struct ptdev_call *slot;
	unsigned long flags;

	if (!lock_set(set, &flags)) {
		this_cpu_inc(calls->stats->begun);
		return true;
	}
	slot = find(set, &call->id, 0);
	if (slot && (slot->flags & PTDEV_OPEN_LOOPING)) {
		slot->flags &= ~PTDEV_OPEN_LOOPING;
		unlock_set(set, flags);
		return false;
	}

	slot = slot ?: choose_slot(set, calls->for_deadline);
	*slot = *call;
	slot->flags |= PTDEV_OPEN_USED;
	if (call->callers)
		slot->callers = memcpy(&calls->callers[index_of(calls, set, slot)], call->callers,
				       sizeof(*call->callers));
	if (calls->value_count)
		memcpy(values_of(calls, set, slot), values, calls->value_count * sizeof(*values));
	if (!test_bit(set - calls->sets, calls->used))
		set_bit(set - calls->sets, calls->used);
	this_cpu_inc(calls->stats->begun);
	unlock_set(set, flags);
	return true;
}

static unsigned int bucket_of(u64 ns)
{
	unsigned int power;

	if (ns < 4)
		return ns;
	power = fls64(ns) - 1;
	return min_t(unsigned int, (power - 1) * 4 + ((ns >> (power - 2)) & 3), PTDEV_BUCKETS - 1);
}

static void count_call(struct ptdev_calls *calls, u64 ns)
{
	struct call_stats *stats = this_cpu_ptr(calls->stats);

	stats->calls++;
	stats->total_ns += ns;
	stats->buckets[bucket_of(ns)]++;
	stats->longest_ns = max(stats->longest_ns, ns);
}

/* The slot may be that of an earlier call, which was unwound. */
static bool is_own_exit(const struct ptdev_call *slot, u64 return_ip, bool at_return_address)
{
	if (slot->return_size && return_ip && return_ip != slot->return_ip)
		return false;
	return !at_return_address || (is_open(slot) && (slot->flags & PTDEV_OPEN_TAIL_CALLED));
}

bool ptdev_calls_end(struct ptdev_calls *calls, struct ptdev_call *call, bool at_return_address,
		     u64 now, struct ptdev_value *values)
{
	struct call_set *set = set_of(calls, &call->id);
	struct ptdev_call *slot;
	unsigned long flags;

	if (!lock_set(set, &flags))
		return false;
	slot = find(set, &call->id, call->start);
	if (slot && !is_own_exit(slot, call->return_ip, at_return_address))
		slot = NULL;
	if (slot) {
		copy_out(calls, set, slot, call, values);
		slot->flags = 0;
		/* The thread may have moved to a CPU whose clock is behind. */
		call->start = min(call->start, now);
		count_call(calls, now - call->start);
	}
	unlock_set(set, flags);
	return slot;
}

bool ptdev_calls_mark(struct ptdev_calls *calls, struct ptdev_call *call, u8 flags,
		      struct ptdev_value *values)
{
	struct call_set *set = set_of(calls, &call->id);
	unsigned long irq_flags;
	struct ptdev_call *slot;

	if (!lock_set(set, &irq_flags))
		return false;
	slot = find(set, &call->id, call->start);
	if (slot) {
		slot->flags |= flags;
		copy_out(calls, set, slot, call, values);
	}
	unlock_set(set, irq_flags);
	return slot;
}

/* Returns false if the call has none. */
bool ptdev_calls_get_callers(struct ptdev_calls *calls, const struct ptdev_call *call,
			     struct ptdev_callers *callers)
{
	struct call_set *set = set_of(calls, &call->id);
	struct ptdev_call *slot;
	unsigned long flags;
	bool found;

	if (!lock_set(set, &flags))
		return false;
	slot = find(set, &call->id, call->start);
	found = slot && slot->callers;
	if (found)
		*callers = *slot->callers;
	unlock_set(set, flags);
	return found;
}

void ptdev_calls_drop(struct ptdev_calls *calls, const struct ptdev_call *call)
{
	struct call_set *set = set_of(calls, &call->id);
	struct ptdev_call *slot;
	unsigned long flags;

	if (!lock_set(set, &flags))
		return;
	slot = find(set, &call->id, 0);
	if (slot)
		slot->flags = 0;
	unlock_set(set, flags);
}

/* Leaves @ns, in which the module itself held the thread up, out of its open calls. */
void ptdev_calls_discount(struct ptdev_calls *calls, pid_t tid, u64 ns)
{
	struct ptdev_call *slot;
	struct call_set *set;
	unsigned long flags;
	unsigned int n;

	for_each_set_bit(n, calls->used, SETS) {
		set = &calls->sets[n];
		if (!lock_set(set, &flags))
			continue;
		for_each_slot(set, slot)
			if (slot->flags && slot->tid == tid)
				slot->start += ns;
		unlock_set(set, flags);
	}
}

void ptdev_calls_for_each(struct ptdev_calls *calls, ptdev_call_fn visit, void *data)
{
	struct ptdev_call open[WAYS];
	unsigned int n, i, count;
	struct call_set *set;
	unsigned long flags;

	for_each_set_bit(n, calls->used, SETS) {
		set = &calls->sets[n];
		if (!lock_set(set, &flags))
			continue;
		for (i = 0, count = 0; i < set->ways; i++)
			if (is_open(&set->slots[i]))
				open[count++] = set->slots[i];
		if (!count)
			clear_bit(n, calls->used);
		unlock_set(set, flags);

		for (i = 0; i < count; i++)
			visit(&open[i], data);
	}
}

u64 ptdev_calls_begun(const struct ptdev_calls *calls)
{
	u64 sum = 0;
	int cpu;

	for_each_possible_cpu(cpu)
		sum += READ_ONCE(per_cpu_ptr(calls->stats, cpu)->begun);
	return sum;
}

void ptdev_calls_describe(const struct ptdev_calls *calls, struct ptdev_record_probe *record,
			  u64 buckets[PTDEV_BUCKETS])
{
	const struct call_stats *stats;
	int cpu, i;

	for_each_possible_cpu(cpu) {
		stats = per_cpu_ptr(calls->stats, cpu);
		record->calls += READ_ONCE(stats->calls);
		record->total_ns += READ_ONCE(stats->total_ns);
		record->longest_ns = max(record->longest_ns, READ_ONCE(stats->longest_ns));
		for (i = 0; i < PTDEV_BUCKETS; i++)
			buckets[i] += READ_ONCE(stats->buckets[i]);
	}
}
