// SPDX-License-Identifier: GPL-2.0-or-later
#include "decode/decode.h"
#include "made_kernel.h"

static const u8 body[] = {
	/* 00 */ 0xff, 0xe0,				/* jmp *%rax */
	/* 02 */ 0xff, 0xd0, 0xff, 0xe0,		/* call *%rax */
	/* 06 */ 0xc3,					/* ret */
	/* 07 */ 0x48, 0xcf,				/* iretq */
	/* 09 */ 0xe8, 1, 0, 0, 0, 0xcc, 0xff, 0xe0,	/* call 0f; int3; jmp *%rax */
	/* 11 */ 0x0f, 0x01, 0xc3,			/* vmresume */
};

static const char *const names[] = {
	"a", "b", "c", "d", "e", "begin", "end", "__switch_to", "asm_exc_int3",
	"asm_exc_page_fault", "asm_exc_nmi", "asm_common_interrupt", "irq_entries_start",
	"__x86_indirect_thunk_rax", "__x86_return_thunk", "arch_rethook_trampoline",
	"ftrace_regs_caller", "kprobe_insn_page", "__vmx_vcpu_run", "vmx_vmexit",
	"__pfx_f", "f", "__cfi_g", "g", "__bhi_args_1", "call_depth_return_thunk",
	"asm_fred_entrypoint_kernel", "fred_entry_from_kernel", "fred_hwexc", "fred_swexc",
	"exc_page_fault", "exc_invalid_op", "exc_int3", "fred_exc_nmi",
};

u64 rig_address(const char *name)
{
	size_t i = 0;

	while (strcmp(names[i], name))
		i++;
	return SCENE_KERNEL + i * FUNCTION_SIZE;
}

const char *rig_random_name(unsigned int *seed)
{
	return names[rand_r(seed) % ARRAY_SIZE(names)];
}

void rig_begin(struct rig *rig)
{
	u8 text[ARRAY_SIZE(names) * FUNCTION_SIZE] = {};
	struct writer symbols;
	char *list;

	writer_init_memory(&symbols);
	writer_printf(&symbols, "%llx T _text\n", SCENE_KERNEL);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		memcpy(text + i * FUNCTION_SIZE, body, sizeof(body));
		writer_printf(&symbols, "%llx T %s\n", rig_address(names[i]), names[i]);
	}
	writer_printf(&symbols, "%llx T _etext\n", SCENE_KERNEL + sizeof(text));
	list = writer_take(&symbols);

	rig->scene = (struct scene){ .kernel = true, .config = PT_CONFIG_NORETCOMP };
	scene_begin(&rig->scene);
	scene_kernel(&rig->scene, text, sizeof(text), list);
	free(list);
}

void rig_free(struct rig *rig)
{
	scene_free(&rig->scene);
	free(rig->text);
}

void rig_start(struct rig *rig, const char *name, unsigned int offset)
{
	rig->ip = rig_address(name) + offset;
	encode_header(&rig->pt, START_TIME, rig->ip);
}

void rig_go(struct rig *rig, u64 ip)
{
	encode_ip(&rig->pt, ppt_tip, ip);
	rig->ip = ip;
}

void rig_branch(struct rig *rig, unsigned int offset, u64 ip)
{
	rig_go(rig, round_down(rig->ip, FUNCTION_SIZE) + offset);
	rig_go(rig, ip);
}

void rig_call(struct rig *rig, const char *name)
{
	rig_branch(rig, CALL, rig_address(name));
}

void rig_return_to(struct rig *rig, const char *name)
{
	rig_branch(rig, RET, rig_address(name) + AFTER_CALL);
}

u64 rig_interrupt(struct rig *rig, const char *entry)
{
	u64 ip = rig->ip;

	encode_ip(&rig->pt, ppt_fup, ip);
	rig_go(rig, rig_address(entry));
	return ip;
}

static int tell(const struct decode_event *event, void *context)
{
	const struct decode_frame *frame = event->frame;
	struct rig *rig = context;

	if (event->thread && event->thread->tid != rig->told_tid) {
		if (rig->told_tid)
			writer_printf(&rig->story, " [%d]", event->thread->tid);
		rig->told_tid = event->thread->tid;
	}
	if (event->type == DECODE_ENTER && frame->kind == DECODE_FRAME_SIGNAL)
		rig->signal_site = frame->call_site;
	if (event->type == DECODE_ENTER)
		writer_printf(&rig->story, "%s%s%s(", frame->flags & DECODE_INFERRED ? "?" : "",
			      frame->flags & DECODE_TAIL_CALL ? "^" : "",
			      frame->kind ? decode_frame_kind_name(frame->kind) :
					    frame->function->name);
	else if (event->type == DECODE_LEAVE)
		writer_str(&rig->story, frame->flags & DECODE_UNWOUND ? "!)" : ")");
	else if (event->type == DECODE_TRIGGER)
		writer_printf(&rig->story, "<%s>", event->trigger->text);
	else
		writer_printf(&rig->story, "<%s>", event->gap->text);
	return 0;
}

const char *rig_story_of_ring(struct rig *rig, s32 cpu, s32 tid)
{
	const struct decode_request request = {
		.want = DECODE_WANT_FRAMES | DECODE_WANT(DECODE_TRIGGER) | DECODE_WANT(DECODE_GAP),
		.handle = tell,
		.context = rig,
	};
	struct decode_options options = { .path = rig->scene.path, .show_probes = rig->show_probes };
	struct decoder *decoder;
	struct error err;

	encode_ip(&rig->pt, ppt_fup, rig->ip);
	encode_ip(&rig->pt, ppt_tip_pgd, 0);
	scene_ring(&rig->scene, cpu, tid, &rig->pt);
	scene_finish(&rig->scene);

	writer_init_memory(&rig->story);
	decoder = decode_open(&options, &err);
	if (!decoder || decode_run(decoder, &request, &err))
		writer_str(&rig->story, err.text);
	else if (decode_info(decoder)->warning)
		writer_printf(&rig->story, "{%s}{%s}", decode_info(decoder)->warning,
			      rig->text = decode_why_empty(decoder));
	free(rig->text);
	decode_close(decoder);
	rig->text = writer_take(&rig->story);
	return rig->text;
}

const char *rig_story(struct rig *rig)
{
	return rig_story_of_ring(rig, -1, 7);
}

void rig_hit_probe(struct rig *rig)
{
	u64 ip = rig_interrupt(rig, "asm_exc_int3");

	rig_call(rig, "e");
	rig_return_to(rig, "asm_exc_int3");
	rig_branch(rig, IRET, rig_address("kprobe_insn_page"));
	rig_go(rig, ip + AFTER_STUFF);
}

u64 rig_fred_event(struct rig *rig, const char *dispatcher, const char *handler)
{
	u64 ip = rig_interrupt(rig, "asm_fred_entrypoint_kernel");

	rig_call(rig, "fred_entry_from_kernel");
	if (dispatcher)
		rig_go(rig, rig_address(dispatcher));
	rig_go(rig, rig_address(handler));
	return ip;
}

void rig_fred_return(struct rig *rig, u64 ip)
{
	rig_return_to(rig, "asm_fred_entrypoint_kernel");
	rig_branch(rig, IRET, ip);
}

void rig_untraced_trap(struct rig *rig, u64 at, u64 resume)
{
	encode_ip(&rig->pt, ppt_fup, at);
	encode_ip(&rig->pt, ppt_tip_pgd, 0);
	encode_ip(&rig->pt, ppt_tip_pge, resume);
	rig->ip = resume;
}

void rig_describe_recorder(struct rig *rig, enum ptdev_target target)
{
	static const char *const labels[] = { "pt", "resume", "pause", "freeze" };
	struct ptdev_record_recorder recorder = { .target = target };

	scene_own(&rig->scene, PTDEV_RECORD_RECORDER, 1, &recorder, sizeof(recorder));
	for (int i = TRACE; i <= FREEZE; i++) {
		struct {
			struct ptdev_record_probe probe;
			char label[8];
		} record = { .probe = {
			.id = PTDEV_ID_PROBE + i,
			.source = i == TRACE ? PTDEV_SOURCE_TRACE : PTDEV_SOURCE_KPROBE,
			.label = { sizeof(record.probe), sizeof(record.label) },
		} };

		strcpy(record.label, labels[i]);
		scene_own(&rig->scene, PTDEV_RECORD_PROBE, 1, &record, sizeof(record));
	}
}
