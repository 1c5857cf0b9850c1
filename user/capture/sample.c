// SPDX-License-Identifier: GPL-2.0-or-later
/* The fields of PERF_RECORD_SAMPLE, in the order in which perf_output_sample() writes them. */
#include "capture/internal.h"

static u64 take_if(struct bytes *bytes, u64 present)
{
	return present ? take_u64(bytes) : 0;
}

static void take_read(struct bytes *bytes, u64 format, struct capture_sample *sample)
{
	size_t times = !!(format & PERF_FORMAT_TOTAL_TIME_ENABLED) +
		       !!(format & PERF_FORMAT_TOTAL_TIME_RUNNING);
	size_t each = 1 + !!(format & PERF_FORMAT_ID) + !!(format & PERF_READ_LOST);
	const u8 *start = bytes->at;
	u64 members = format & PERF_FORMAT_GROUP ? take_u64(bytes) : 1;

	take_array(bytes, times, sizeof(u64));
	take_array(bytes, members, each * sizeof(u64));
	sample->read = (const void *)start;
	sample->read_words = (bytes->at - start) / sizeof(u64);
}

static void take_branches(struct bytes *bytes, u64 branch_type, struct capture_sample *sample)
{
	sample->branch_count = take_u64(bytes);
	take_if(bytes, branch_type & PERF_SAMPLE_BRANCH_HW_INDEX);
	sample->branches = take_array(bytes, sample->branch_count, sizeof(*sample->branches));
	if (branch_type & PERF_BRANCH_COUNTERS)
		take_array(bytes, sample->branch_count, sizeof(u64));
}

static void take_registers(struct bytes *bytes, u64 mask, struct capture_registers *registers)
{
	registers->abi = take_u64(bytes);
	if (!registers->abi)
		return;
	registers->mask = mask;
	registers->values = take_array(bytes, __builtin_popcountll(mask), sizeof(u64));
}

static void take_stack(struct bytes *bytes, struct capture_sample *sample)
{
	u64 room = take_u64(bytes);

	if (!room)
		return;
	sample->stack = take(bytes, room);
	sample->stack_size = min(take_u64(bytes), room);
}

static void take_variable_fields(struct bytes *bytes, const struct perf_event_attr *attr,
				 struct capture_sample *sample)
{
	u64 type = attr->sample_type;

	if (type & PERF_SAMPLE_READ)
		take_read(bytes, attr->read_format, sample);
	if (type & PERF_SAMPLE_CALLCHAIN) {
		sample->callchain_count = take_u64(bytes);
		sample->callchain = take_array(bytes, sample->callchain_count, sizeof(u64));
	}
	if (type & PERF_SAMPLE_RAW) {
		sample->raw_size = take_u32(bytes);
		sample->raw = take(bytes, sample->raw_size);
	}
	if (type & PERF_SAMPLE_BRANCH_STACK)
		take_branches(bytes, attr->branch_sample_type, sample);
	if (type & PERF_SAMPLE_REGS_USER)
		take_registers(bytes, attr->sample_regs_user, &sample->user_regs);
	if (type & PERF_SAMPLE_STACK_USER)
		take_stack(bytes, sample);
	sample->weight = take_if(bytes, type & (PERF_SAMPLE_WEIGHT | PERF_SAMPLE_WEIGHT_STRUCT));
	sample->data_src = take_if(bytes, type & PERF_SAMPLE_DATA_SRC);
	sample->transaction = take_if(bytes, type & PERF_SAMPLE_TRANSACTION);
	if (type & PERF_SAMPLE_REGS_INTR)
		take_registers(bytes, attr->sample_regs_intr, &sample->intr_regs);
	sample->phys_addr = take_if(bytes, type & PERF_SAMPLE_PHYS_ADDR);
	sample->cgroup = take_if(bytes, type & PERF_SAMPLE_CGROUP);
	sample->data_page_size = take_if(bytes, type & PERF_SAMPLE_DATA_PAGE_SIZE);
	sample->code_page_size = take_if(bytes, type & PERF_SAMPLE_CODE_PAGE_SIZE);
	if (type & PERF_SAMPLE_AUX) {
		sample->aux_size = take_u64(bytes);
		sample->aux = take(bytes, sample->aux_size);
	}
}

bool sample_parse(struct capture_record *record, struct capture_sample *sample)
{
	const struct perf_event_attr *attr = &record->event->attr;
	struct bytes bytes = bytes_of(record->data, record->size);
	u64 type = attr->sample_type;

	memset(sample, 0, sizeof(*sample));
	take(&bytes, sizeof(struct perf_header));
	sample->id = take_if(&bytes, type & PERF_SAMPLE_IDENTIFIER);
	sample->ip = take_if(&bytes, type & PERF_SAMPLE_IP);
	if (type & PERF_SAMPLE_TID) {
		record->pid = take_u32(&bytes);
		record->tid = take_u32(&bytes);
	}
	record->time = take_if(&bytes, type & PERF_SAMPLE_TIME);
	sample->addr = take_if(&bytes, type & PERF_SAMPLE_ADDR);
	if (type & PERF_SAMPLE_ID)
		sample->id = take_u64(&bytes);
	sample->stream_id = take_if(&bytes, type & PERF_SAMPLE_STREAM_ID);
	if (type & PERF_SAMPLE_CPU)
		record->cpu = (u32)take_u64(&bytes);
	if (type & PERF_SAMPLE_PERIOD)
		sample->period = take_u64(&bytes);
	else
		sample->period = attr->freq ? 1 : attr->sample_period ?: 1;
	take_variable_fields(&bytes, attr, sample);
	return !bytes.overrun;
}

void capture_sample_parse(const struct capture_record *record, struct capture_sample *sample)
{
	struct capture_record copy = *record;

	sample_parse(&copy, sample);
}
