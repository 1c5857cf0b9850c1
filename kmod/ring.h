/* SPDX-License-Identifier: GPL-2.0-or-later */
#ifndef PTDEV_RING_H
#define PTDEV_RING_H

#include <linux/list.h>
#include <linux/ptdev.h>

struct ptdev_counter;
struct ptdev_probe_state;
struct ptdev_recorder;

enum ptdev_buffer_kind {
	PTDEV_BUFFER_SIDEBAND,	/* the ledger's input: always streamed, and read at once */
	PTDEV_BUFFER_SAMPLES,
	PTDEV_BUFFER_TRACE,	/* the trace, and the records of its counter */
	PTDEV_BUFFER_KINDS
};

/*
 * What is recorded of one CPU or one thread. A buffer is made for the first
 * counter that needs it, and goes with that counter's probe.
 *
 * Rings live as long as the recorder's probes. The recorder's lock guards them;
 * the list and the sideband buffer change under the ledger's lock as well.
 */
struct ptdev_ring {
	struct list_head link;
	u32 index;
	int cpu;		/* -1 for a thread's ring */
	pid_t pid, tid;		/* -1 for a CPU's */
	struct ptdev_buffer *buffers[PTDEV_BUFFER_KINDS];
	const struct ptdev_probe_state *made_for[PTDEV_BUFFER_KINDS];

	/* For a streamed trace: the gap that is open while @full. */
	bool full;
	u64 full_since;
	u64 full_offset;
	u64 last_stop;		/* time of the newest AUX record */
	u64 restarted;
	u64 inspected[PTDEV_BUFFER_KINDS];	/* records up to there have been counted */

	/* For the snapshot that is being taken. */
	u64 snapshot_bytes;
	bool wrapped;
	bool forgetful;
};

int ptdev_ring_connect(struct ptdev_probe_state *probe, struct ptdev_counter *counter,
		       struct task_struct *thread, struct ptdev_error *err);
bool ptdev_ring_has_room(const struct ptdev_ring *ring);
bool ptdev_ring_exists(struct ptdev_recorder *rec, struct task_struct *thread);
struct ptdev_auxtrace ptdev_ring_trace_header(const struct ptdev_ring *ring, u64 offset);
void ptdev_rings_drop_buffers(struct ptdev_probe_state *probe);
void ptdev_rings_clear(struct ptdev_recorder *rec);
void ptdev_rings_free(struct ptdev_recorder *rec);

#endif
