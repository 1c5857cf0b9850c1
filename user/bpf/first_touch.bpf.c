// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * A predicate for page faults that keeps only the first one of each process in
 * each 2 MiB of memory. What remains shows which code makes a process grow:
 *
 *	make bpf
 *	ptdev-ctl record -e page-faults -g --filter bpf:build/user/bpf/first_touch.bpf.o \
 *		-o growth.data -- COMMAND
 */
#include <linux/bpf.h>
#include <linux/bpf_perf_event.h>
#include <linux/errno.h>
#include <bpf/bpf_helpers.h>

#define REGION_SHIFT	21

struct region {
	__u64 process;
	__u64 number;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 16384);
	__type(key, struct region);
	__type(value, __u8);
} touched SEC(".maps");

/* Returning 0 drops the event. */
SEC("perf_event")
int first_touch(struct bpf_perf_event_data *event)
{
	struct region region = {
		.process = bpf_get_current_pid_tgid() >> 32,
		.number = event->addr >> REGION_SHIFT,
	};
	__u8 seen = 1;

	/* Once the map is full, faults in further regions are all kept. */
	return (int)bpf_map_update_elem(&touched, &region, &seen, BPF_NOEXIST) != -EEXIST;
}

char LICENSE[] SEC("license") = "GPL";
