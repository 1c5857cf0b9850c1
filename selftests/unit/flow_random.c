// SPDX-License-Identifier: GPL-2.0-or-later
#include <string.h>

#include "capture/bytes.h"
#include "flow_random.h"

#define INSNS		3000
#define STACK_SIZE	64
#define TSC_PER_CYCLE	2

enum kind { PLAIN, CONDITIONAL, JUMP, CALL, CALL_NEXT, RETURN, JUMP_ANY, CALL_ANY, FAR, PTWRITE };

/* These mean the same in 32-bit and 64-bit code. A direct branch ends in its displacement. */
static const struct form {
	enum kind kind;
	unsigned int weight, size;
	const char *bytes;
} forms[] = {
	{ PLAIN, 10, 1, "\x90" },
	{ PLAIN, 10, 2, "\x01\xd8" },
	{ PLAIN, 5, 2, "\xf3\xa4" },
	{ PLAIN, 10, 5, "\xb8\xc3\xe8\x74\xff" },
	{ PLAIN, 5, 4, "\xc5\xf9\x74\xc1" },
	{ PLAIN, 5, 4, "\xf3\x0f\x1e\xfa" },
	{ PLAIN, 5, 11, "\xc7\x84\x24\x00\x01\x00\x00\x02\x82\x02\x82" },
	{ CONDITIONAL, 20, 6, "\x0f\x84\0\0\0\0" },
	{ JUMP, 4, 5, "\xe9\0\0\0\0" },
	{ JUMP, 1, 6, "\xf2\xe9\0\0\0\0" },
	{ CALL, 7, 5, "\xe8\0\0\0\0" },
	{ CALL_NEXT, 1, 5, "\xe8\0\0\0\0" },
	{ RETURN, 5, 1, "\xc3" },
	{ RETURN, 1, 3, "\xc2\x08\x00" },
	{ CALL_ANY, 3, 2, "\xff\xd0" },
	{ FAR, 1, 2, "\x0f\x34" },
	{ FAR, 1, 1, "\xcf" },
	{ PTWRITE, 1, 4, "\xf3\x0f\xae\xe0" },
	{ JUMP_ANY, 2, 3, "\x3e\xff\xe0" },
};

struct machine {
	const struct random_options *options;
	struct random_run *run;
	struct encoder *trace;
	u64 state;
	struct bytes script;
	struct {
		const struct form *form;
		u64 address;
		unsigned int target;
	} insns[INSNS];

	unsigned int at;
	unsigned int stack[STACK_SIZE], depth;
	bool in_transaction;
	size_t known;		/* of the executed instructions, those that packets prove */
	u64 known_calls;
	size_t next_psb;
	u64 tsc, cyc_tsc;
};

u64 random_below(u64 *state, u64 limit)
{
	*state = *state * 6364136223846793005ULL + 1442695040888963407ULL;
	return (*state >> 33) % limit;
}

static u64 choose(struct machine *m, u64 limit)
{
	const u8 *byte = bytes_left(&m->script) ? take(&m->script, 1) : NULL;

	if (!byte)
		return random_below(&m->state, limit);
	return limit > 256 ? *byte * limit / 256 : *byte % limit;
}

static bool one_in(struct machine *m, u64 n)
{
	return !choose(m, n);
}

static const struct form *pick_form(struct machine *m)
{
	const struct form *form = forms;
	u64 pick = 0;

	for (size_t i = 0; i < ARRAY_SIZE(forms); i++)
		pick += forms[i].weight;
	for (pick = choose(m, pick); pick >= form->weight; form++)
		pick -= form->weight;
	return form;
}

/* Branches without a packet only go forwards, so that every loop makes one. */
static void make_program(struct machine *m)
{
	u64 address = RANDOM_CODE_ADDRESS;

	for (unsigned int i = 0; i < INSNS; i++) {
		const struct form *form = i < INSNS - 2 ? pick_form(m) : &forms[ARRAY_SIZE(forms) - 1];
		unsigned int target = i + 2 + choose(m, 40);

		if (form->kind == CONDITIONAL && i >= 20 && one_in(m, 2))
			target = i - choose(m, 20);
		m->insns[i].form = form;
		m->insns[i].address = address;
		m->insns[i].target = form->kind == CALL_NEXT ? i + 1 : min(target, INSNS - 1U);
		address += form->size;
	}
	for (unsigned int i = 0; i < INSNS; i++) {
		const struct form *form = m->insns[i].form;
		u32 distance = m->insns[m->insns[i].target].address - m->insns[i].address - form->size;

		for (unsigned int byte = 0; byte < form->size; byte++)
			*array_push(&m->run->code) = form->bytes[byte];
		if (form->kind >= CONDITIONAL && form->kind <= CALL_NEXT)
			memcpy(m->run->code.items + m->run->code.count - 4, &distance, 4);
	}
}

static u64 here(const struct machine *m)
{
	return m->insns[m->at].address;
}

static void prove(struct machine *m)
{
	m->known = m->run->executed.count;
	m->known_calls = m->run->calls;
}

static void write_cycles(struct machine *m, u64 tsc)
{
	u64 cycles = (tsc - m->cyc_tsc) / TSC_PER_CYCLE;

	if (!m->options->cyc || !cycles)
		return;
	encode_packet(m->trace, (struct pt_packet){ .type = ppt_cyc, .payload.cyc.value = cycles });
	m->cyc_tsc = tsc;
}

static void pass_time(struct machine *m, u64 cycles)
{
	const u64 period = RANDOM_TSC_PER_CTC << RANDOM_MTC_SHIFT;
	u64 tick = m->tsc / period;

	m->tsc += cycles * TSC_PER_CYCLE;
	while (m->options->mtc && ++tick <= m->tsc / period) {
		write_cycles(m, tick * period);
		encode_packet(m->trace, (struct pt_packet){ .type = ppt_mtc, .payload.mtc.ctc = tick });
	}
}

static void write_header(struct machine *m, u64 ip)
{
	write_cycles(m, m->tsc);
	encode_header_begin(m->trace, m->tsc);
	if (m->options->mtc)
		encode_packet(m->trace, (struct pt_packet){
			.type = ppt_tma,
			.payload.tma = { m->tsc / RANDOM_TSC_PER_CTC, m->tsc % RANDOM_TSC_PER_CTC },
		});
	encode_packet(m->trace, (struct pt_packet){
		.type = ppt_cbr, .payload.cbr.ratio = RANDOM_NOMINAL_RATIO / TSC_PER_CYCLE,
	});
	encode_transaction(m->trace, m->in_transaction, false);
	encode_header_end(m->trace, ip);
	m->next_psb = m->trace->bytes.count + 64 + choose(m, 3000);
	m->depth = 0;
	prove(m);
}

static void write_ip(struct machine *m, enum pt_packet_type type, u64 ip)
{
	write_cycles(m, m->tsc);
	encode_ip(m->trace, type, ip);
	prove(m);
}

static void go_anywhere(struct machine *m)
{
	m->at = choose(m, INSNS);
}

/* Off to the kernel, which is either not traced or just more of the program. */
static void far_transfer(struct machine *m)
{
	if (one_in(m, 2)) {
		go_anywhere(m);
		write_ip(m, ppt_tip, here(m));
		return;
	}
	write_ip(m, ppt_tip_pgd, 0);
	pass_time(m, choose(m, 500));
	if (one_in(m, 8))
		write_header(m, 0);
	if (one_in(m, 4))
		go_anywhere(m);
	write_cycles(m, m->tsc);
	encode_enable(m->trace, here(m));
}

static void overflow(struct machine *m)
{
	m->run->executed.count = m->known;
	m->run->calls = m->known_calls;
	m->run->overflows++;
	m->depth = 0;
	encode_overflow(m->trace);
	go_anywhere(m);
	if (one_in(m, 4))
		encode_enable(m->trace, here(m));
	else
		encode_ip(m->trace, ppt_fup, here(m));
}

static void change_transaction(struct machine *m)
{
	bool aborts = m->in_transaction && one_in(m, 2);

	m->in_transaction = !m->in_transaction;
	encode_transaction(m->trace, m->in_transaction, aborts);
	encode_ip(m->trace, ppt_fup, here(m));
	prove(m);
	if (aborts) {
		go_anywhere(m);
		write_ip(m, ppt_tip, here(m));
	}
}

/* What may come between two instructions. */
static void disturb(struct machine *m)
{
	if (m->trace->bytes.count >= m->next_psb)
		write_header(m, here(m));
	if (one_in(m, 400)) {
		write_ip(m, ppt_fup, here(m));
		far_transfer(m);
	}
	if (one_in(m, 1000))
		change_transaction(m);
	if (one_in(m, 200))
		encode_packet(m->trace, (struct pt_packet){ .type = ppt_pad });
	if (m->options->overflows && one_in(m, 3000))
		overflow(m);
}

static void push_return(struct machine *m, unsigned int to)
{
	if (m->depth == STACK_SIZE)
		memmove(m->stack, m->stack + 1, --m->depth * sizeof(*m->stack));
	m->stack[m->depth++] = to;
	m->run->calls++;
}

static void write_bit(struct machine *m, bool taken)
{
	if (!m->trace->tnt_bits)
		write_cycles(m, m->tsc);
	encode_bit(m->trace, taken);
	prove(m);
}

static void run_return(struct machine *m, struct executed *executed)
{
	if (m->depth && !m->options->no_compression && !one_in(m, 16)) {
		m->at = m->stack[--m->depth];
		write_bit(m, true);
		return;
	}
	/* Decoders differ on whether this pops. They agree if nothing older is compressed. */
	m->depth = 0;
	go_anywhere(m);
	write_ip(m, ppt_tip, here(m));
	executed->timed = true;
}

static void run_indirect(struct machine *m, struct executed *executed)
{
	go_anywhere(m);
	if (m->options->deferred_tip) {
		encode_deferred_tip(m->trace, here(m));
		prove(m);
	} else {
		write_ip(m, ppt_tip, here(m));
		executed->timed = true;
	}
}

static void run_instruction(struct machine *m)
{
	enum kind kind = m->insns[m->at].form->kind;
	unsigned int target = m->insns[m->at].target;
	struct executed *executed = array_push(&m->run->executed);

	pass_time(m, 1 + choose(m, 4));
	*executed = (struct executed){ .address = here(m), .tsc = m->tsc };
	m->at++;
	if (kind == CALL || kind == CALL_ANY)
		push_return(m, m->at);

	if (kind == CONDITIONAL) {
		m->at = one_in(m, 2) ? target : m->at;
		write_bit(m, m->at == target);
	} else if (kind == JUMP || kind == CALL || kind == CALL_NEXT) {
		m->at = target;
	} else if (kind == RETURN) {
		run_return(m, executed);
	} else if (kind == JUMP_ANY || kind == CALL_ANY) {
		run_indirect(m, executed);
	} else if (kind == FAR) {
		far_transfer(m);
	} else if (kind == PTWRITE) {
		encode_packet(m->trace, (struct pt_packet){
			.type = ppt_ptw, .payload.ptw = { .payload = (u32)m->tsc },
		});
		prove(m);
	}
}

void random_run_make(struct random_run *run, const struct random_options *options)
{
	struct machine *m = xzalloc(sizeof(*m));

	*run = (struct random_run){
		.trace = { .long_tnt = options->long_tnt, .mode_32 = options->mode_32 },
	};
	m->options = options;
	m->run = run;
	m->trace = &run->trace;
	m->state = options->seed;
	m->tsc = 1000000 + TSC_PER_CYCLE * choose(m, 1 << 30);
	m->cyc_tsc = m->tsc;
	make_program(m);
	if (options->script)
		m->script = bytes_of(options->script, options->script_size);

	write_header(m, 0);
	encode_enable(m->trace, here(m));
	for (unsigned int step = 0; step < options->steps || bytes_left(&m->script); step++) {
		disturb(m);
		run_instruction(m);
	}
	write_ip(m, ppt_fup, here(m));
	write_ip(m, ppt_tip_pgd, 0);
	free(m);
}

void random_run_free(struct random_run *run)
{
	free(run->code.items);
	free(run->trace.bytes.items);
	free(run->executed.items);
}
