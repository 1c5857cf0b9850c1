// SPDX-License-Identifier: GPL-2.0-or-later
/* Predicates that choose among the page faults of the "counted" workload. */
#include <linux/bpf.h>
#include <linux/bpf_perf_event.h>
#include <bpf/bpf_helpers.h>

#include "workloads/counted.h"

static int is_counted_page(__u64 address, __u64 remainder)
{
	return address - COUNTED_MEMORY < COUNTED_MEMORY_SIZE &&
	       address / COUNTED_PAGE % 4 == remainder;
}

SEC("perf_event")
int first_of_four(struct bpf_perf_event_data *event)
{
	return is_counted_page(event->addr, 0);
}

SEC("perf_event")
int last_of_four(struct bpf_perf_event_data *event)
{
	return is_counted_page(event->addr, 3);
}

/* The verifier allows no read through a plain number. */
SEC("perf_event")
int unsafe(struct bpf_perf_event_data *event)
{
	return *(int *)event->addr;
}

SEC("socket")
int wrong_type(struct __sk_buff *packet)
{
	return 1;
}

char LICENSE[] SEC("license") = "GPL";
