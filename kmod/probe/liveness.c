// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Tells whether an open call is still under way. An exception, longjmp() or the end of its
 * thread ends a call without a hit, and only its stack shows that.
 */

#include <linux/kthread.h>
#include <linux/sched/mm.h>
#include <linux/sched/task.h>
#include <linux/sched/task_stack.h>
#include <linux/sizes.h>
#include <linux/uaccess.h>

#include "probe/calls.h"
#include "probe/context.h"

/* Without faults: a target could make one wait for ever. */
static bool read_resident(void *to, u64 from, size_t size)
{
	return !copy_from_user_nofault(to, u64_to_user_ptr(from), size);
}

static bool peek(u64 *value, u64 address, size_t size)
{
	*value = 0;
	return read_resident(value, address, size);
}

bool ptdev_follows_call(u64 address, bool (*read)(void *to, u64 from, size_t size))
{
	/* The lengths of "call r/m" without prefixes, which is ff /2. */
	static const u8 lengths[] = { 2, 3, 4, 6, 7 };
	u8 code[8];
	int i;

	if (!IS_ENABLED(CONFIG_X86))
		return true;
	for (i = 0; i < sizeof(code); i++)
		if (!read(&code[i], address - sizeof(code) + i, 1))
			return false;
	for (i = 0; i < ARRAY_SIZE(lengths); i++)
		if (code[8 - lengths[i]] == 0xff && (code[9 - lengths[i]] & 0x38) == 0x10)
			return true;
	return code[8 - 5] == 0xe8;
}

#ifdef CONFIG_ARM64
/*
 * A call pushes nothing here. The return address stays in the link register, until the
 * function saves it somewhere below @frame: mostly in a frame record, and those form a chain.
 */
#define MAX_RECORDS		1024
#define MAX_FRAME_SIZE		SZ_64K
#define MAX_STACK_SIZE		SZ_8M

struct frame_record {
	u64 next, return_ip;
};

void ptdev_read_callers(struct ptdev_callers *callers, struct pt_regs *regs)
{
	callers->frame_pointer = frame_pointer(regs);
}

/* The bits above the address may hold a pointer authentication code. */
static bool is_return_address(const struct ptdev_call *call, u64 word)
{
	return (word & (current->mm->task_size - 1)) == call->return_ip;
}

/* For a function that makes no frame record. A record that is off the chain is stale. */
static bool may_be_saved_in(struct ptdev_calls *calls, const struct ptdev_call *call, u64 from,
			    u64 to)
{
	struct ptdev_callers callers = { .frame_pointer = U64_MAX };
	u64 word, before = 0;

	if (to - from > MAX_FRAME_SIZE)
		return true;
	ptdev_calls_get_callers(calls, call, &callers);
	/* A large frame has pages that were never touched. */
	for (; from < to; from += sizeof(word), before = word)
		if (peek(&word, from, sizeof(word)) && is_return_address(call, word) &&
		    before != callers.frame_pointer)
			return true;
	return false;
}

/* A chain that is broken, or is on another stack, proves nothing. */
static enum ptdev_liveness find_return_address(struct ptdev_calls *calls, struct task_struct *task,
					       const struct ptdev_call *call, u64 frame, u64 sp)
{
	struct pt_regs *regs = task_pt_regs(task);
	struct frame_record record;
	u64 top = sp;
	int i;

	/* A goroutine's registers are not those of this thread. */
	if (call->id.goroutine || sp > frame ||
	    copy_from_kernel_nofault(&record, &regs->regs[29], sizeof(record)))
		return PTDEV_LIVE;
	for (i = 0; !is_return_address(call, record.return_ip); i++) {
		if (record.next - frame < MAX_STACK_SIZE)
			return may_be_saved_in(calls, call, top, frame) ? PTDEV_LIVE : PTDEV_GONE;
		if (record.next < top || record.next > frame || i == MAX_RECORDS)
			break;
		top = record.next;
		if (!read_resident(&record, top, sizeof(record)))
			break;
	}
	return PTDEV_LIVE;
}

static bool callers_changed(struct ptdev_calls *calls, const struct ptdev_call *call, u64 frame)
{
	return false;
}
#else
static enum ptdev_liveness find_return_address(struct ptdev_calls *calls, struct task_struct *task,
					       const struct ptdev_call *call, u64 frame, u64 sp)
{
	u64 word;

	/* The stack may be swapped out. */
	if (!peek(&word, frame, call->return_size))
		return PTDEV_UNKNOWN;
	return word == call->return_ip ? PTDEV_LIVE : PTDEV_GONE;
}

/* Returns how many words it has read. The stack may end before the last; the rest are 0. */
static unsigned int read_callers(u64 words[PTDEV_CALLER_WORDS], u64 frame)
{
	size_t left, size = PTDEV_CALLER_WORDS * sizeof(*words);

	pagefault_disable();
	left = copy_from_user(words, u64_to_user_ptr(frame + sizeof(*words)), size);
	pagefault_enable();
	return (size - left) / sizeof(*words);
}

/* In the handler of a call's entry. Only the low bits of each word are kept. */
void ptdev_read_callers(struct ptdev_callers *callers, struct pt_regs *regs)
{
	u64 words[PTDEV_CALLER_WORDS];
	int i;

	read_callers(words, user_stack_pointer(regs));
#pragma GCC unroll 64
	for (i = 0; i < PTDEV_CALLER_WORDS; i++)
		callers->low[i] = words[i];
}

/*
 * The return address of an unwound call can survive in a gap of a later frame. But the
 * function that went on has made another call since, whose return address replaced its last.
 */
static bool callers_changed(struct ptdev_calls *calls, const struct ptdev_call *call, u64 frame)
{
	u64 words[PTDEV_CALLER_WORDS];
	struct ptdev_callers before;
	struct vm_area_struct *vma;
	unsigned int i;

	if (!ptdev_calls_get_callers(calls, call, &before))
		return false;
	for (i = read_callers(words, frame); i--;) {
		if (!before.low[i] || before.low[i] == (u16)words[i])
			continue;
		vma = vma_lookup(current->mm, words[i]);
		if (vma && (vma->vm_flags & VM_EXEC) &&
		    ptdev_follows_call(words[i], read_resident))
			return true;
	}
	return false;
}
#endif

static void do_nothing(void *unused)
{
}

/* Returns 0 if it is unknown. */
static unsigned long stack_pointer_of(struct task_struct *task)
{
	unsigned long sp;

	/* A running task saves its registers only when it enters the kernel. */
	if (READ_ONCE(task->on_rq))
		smp_call_function_single(task_cpu(task), do_nothing, NULL, true);
	/* Its kernel stack is freed when it exits. */
	return copy_from_kernel_nofault(&sp, &task_pt_regs(task)->sp, sizeof(sp)) ? 0 : sp;
}

/* Whether the stack still holds the call's return address, and still reaches down to it. */
static enum ptdev_liveness check_frame(struct ptdev_calls *calls, struct task_struct *task,
				       const struct ptdev_call *call)
{
	u64 g = call->id.goroutine, frame = call->id.key, top, sp;
	struct vm_area_struct *vma;
	enum ptdev_liveness found;
	bool live;

	if (!g)
		sp = stack_pointer_of(task);
	else if (peek(&top, g + GO_STACK_HI, 8) && peek(&sp, g + GO_SCHED_SP, 8))
		frame = top - call->id.key;
	else
		return PTDEV_UNKNOWN;

	found = find_return_address(calls, task, call, frame, sp);
	if (found == PTDEV_GONE)
		return PTDEV_GONE;
	/* A call that hangs in the kernel may be the lock's holder. */
	if (!mmap_read_trylock(current->mm))
		return sp <= frame ? found : PTDEV_UNKNOWN;

	/* The thread may be on a fiber's or a signal handler's stack. */
	vma = vma_lookup(current->mm, frame);
	live = vma && (sp <= frame || sp >= vma->vm_end) &&
	       !callers_changed(calls, call, frame);
	mmap_read_unlock(current->mm);
	return live ? PTDEV_LIVE : PTDEV_GONE;
}

/* In a worker. Sets @cpu to where the call's thread last ran. */
enum ptdev_liveness ptdev_call_liveness(struct ptdev_probe_state *probe,
					const struct ptdev_call *call, int *cpu)
{
	bool any_thread = call->flags & PTDEV_OPEN_ANY_THREAD;
	struct ptdev_context *ctx = probe->ctx;
	enum ptdev_liveness result = PTDEV_GONE;
	struct task_struct *task;
	struct mm_struct *mm;

	if (!call->tid || (any_thread && !call->id.process))
		return call->return_size ? PTDEV_GONE : PTDEV_LIVE;
	rcu_read_lock();
	task = get_pid_task(find_pid_ns(any_thread ? call->pid : call->tid, ctx->config.pid_ns),
			    PIDTYPE_PID);
	rcu_read_unlock();
	if (!task)
		return PTDEV_GONE;

	mm = call->return_size ? get_task_mm(task) : NULL;
	if (mm) {
		kthread_use_mm(mm);
		result = check_frame(probe->calls, task, call);
		kthread_unuse_mm(mm);
		mmput(mm);
	} else if (!call->return_size) {
		result = (any_thread ? atomic_read(&task->signal->live) : !task->exit_state) ?
			 PTDEV_LIVE : PTDEV_GONE;
	}
	*cpu = task_cpu(task);
	put_task_struct(task);
	return result;
}
