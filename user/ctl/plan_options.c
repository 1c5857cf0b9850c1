// SPDX-License-Identifier: GPL-2.0-or-later
#include <stdint.h>

#include "base/text.h"
#include "ctl/plan_options.h"

enum {
	OPTION_USER = 0x100,
	OPTION_KERNEL,
	OPTION_FILTER,
	OPTION_CGROUP,
	OPTION_NO_INHERIT,
	OPTION_PER_THREAD,
	OPTION_BUFFER,
	OPTION_SAMPLE_BUFFER,
	OPTION_MAX_RATE,
	OPTION_NO_HOLD,
	OPTION_FREEZE_ON,
	OPTION_PAUSE_ON,
	OPTION_RESUME_ON,
	OPTION_BEGIN_RUNNING,
	OPTION_AFTER,
	OPTION_CONSOLE,
};

static const struct option counting_options[] = {
	{ "name", required_argument, NULL, 'n' },
	{ "event", required_argument, NULL, 'e' },
	{ "user", no_argument, NULL, OPTION_USER },
	{ "kernel", no_argument, NULL, OPTION_KERNEL },
	{ "filter", required_argument, NULL, OPTION_FILTER },
	{ "pid", required_argument, NULL, 'p' },
	{ "tid", required_argument, NULL, 't' },
	{ "cpu", required_argument, NULL, 'C' },
	{ "all-cpus", no_argument, NULL, 'a' },
	{ "cgroup", required_argument, NULL, OPTION_CGROUP },
	{ "no-inherit", no_argument, NULL, OPTION_NO_INHERIT },
	{ "per-thread", no_argument, NULL, OPTION_PER_THREAD },
	{}
};

static const struct option recording_options[] = {
	{ "call-chains", no_argument, NULL, 'g' },
	{ "buffer", required_argument, NULL, OPTION_BUFFER },
	{ "sample-buffer", required_argument, NULL, OPTION_SAMPLE_BUFFER },
	{ "max-rate", required_argument, NULL, OPTION_MAX_RATE },
	{ "no-hold", no_argument, NULL, OPTION_NO_HOLD },
	{ "freeze-on", required_argument, NULL, OPTION_FREEZE_ON },
	{ "pause-on", required_argument, NULL, OPTION_PAUSE_ON },
	{ "resume-on", required_argument, NULL, OPTION_RESUME_ON },
	{ "begin-running", no_argument, NULL, OPTION_BEGIN_RUNNING },
	{ "after", required_argument, NULL, OPTION_AFTER },
	{ "console", required_argument, NULL, OPTION_CONSOLE },
	{}
};

const char plan_help_what[] =
	"What to record:\n"
	"  -e, --event PROBE     may be repeated: intel_pt/cyc=1/u, cpu-clock, sched:sched_switch,\n"
	"                        perf.type(1).config(0).sample(1000000), kprobe:SYMBOL,\n"
	"                        uprobe:SYMBOL@FILE, mem:ADDRESS. The default is Intel PT or,\n"
	"                        without it, the CPU clock with call chains\n"
	"  --user, --kernel      keep only that side\n"
	"  -g, --call-chains     give samples their call chains\n"
	"  --filter FILTER       see 'ptdev-ctl help set-filter'; may be repeated\n"
	"  --buffer SIZE         of each PT ring (4M); without PT, of each sample ring\n"
	"  --sample-buffer SIZE  of each sample ring (1M)\n"
	"  --max-rate N          count samples beyond N a second on a CPU as lost\n"
	"  --no-hold             do not keep mapped programs open, which blocks umount\n";

const char plan_help_where[] =
	"Where (the default is COMMAND and its children or, without one, every CPU):\n"
	"  -p, --pid PID,...     running processes, and the threads and children they create\n"
	"  -t, --tid TID,...     just these threads\n"
	"  -C, --cpu LIST        CPUs, as in 0,2-5\n"
	"  -a, --all-cpus        every CPU, even with a COMMAND\n"
	"  --cgroup PATH         a cgroup and those below it\n"
	"  --per-thread          just the threads that exist now, each with a ring of its own\n"
	"  --no-inherit          leave out threads and children that are created later\n";

const char plan_help_triggers[] =
	"Triggers (func:SYMBOL[@FILE], kfunc:SYMBOL, slow:SYMBOL[@FILE]>200us, kslow:SYMBOL>1ms,\n"
	"signal:SEGV, exit, oops, panic, or any PROBE), each of which may be repeated:\n"
	"  --freeze-on TRIGGER   stop the rings, so that they end at that moment\n"
	"  --after TIME          freeze that much later\n"
	"  --resume-on TRIGGER   begin paused, and record from there on\n"
	"  --pause-on TRIGGER    record nothing from there on\n"
	"  --begin-running       do not begin paused\n"
	"  --console SIZE        at an oops or panic, print that much of each ring for 'rescue'\n";

int option_duration(const char *option, const char *text, u64 *ns)
{
	struct error err;

	return parse_duration(text, ns, &err) ? command_usage("%s: %s", option, err.text) : 0;
}

int option_size(const char *option, const char *text, u64 *bytes)
{
	struct error err;

	if (parse_size(text, bytes, &err))
		return command_usage("%s: %s", option, err.text);
	return *bytes ? 0 : command_usage("%s must be more than 0", option);
}

int option_number(const char *option, const char *text, u64 lowest, u64 highest, u64 *value)
{
	struct error err;

	if (parse_u64_range(text, lowest, highest, value, &err))
		return command_usage("%s: %s", option, err.text);
	return 0;
}

static int take_ring_size(const char *option, const char *text, u64 *size)
{
	u64 asked;

	if (option_size(option, text, &asked))
		return EXIT_USAGE;
	*size = plan_ring_size(asked);
	if (*size != asked)
		command_note("%s %s becomes %s: a ring's size is a power of two from 16 KiB",
			     option, text, text_size(*size).text);
	return 0;
}

static int take_target(struct plan *plan, enum ptdev_target kind, const char *option,
		       const char *value)
{
	struct target *target = &plan->target;
	struct error err;
	int ret = 0;

	if (plan->has_target && (kind != target->kind || !value || !target->ids.count))
		return command_usage("give only one of -p, -t, -C, -a and --cgroup");
	plan->has_target = true;
	target->kind = kind;

	if (kind == PTDEV_TARGET_CGROUP)
		target->cgroup = value;
	else if (target_is_tasks(target))
		ret = parse_pid_list(value, &target->ids, &err);
	else if (value)
		ret = parse_cpu_list(value, &target->ids, &err);
	return ret ? command_usage("%s: %s", option, err.text) : 0;
}

static void take_trigger(struct plan *plan, enum ptdev_action action, const char *text)
{
	*array_push(&plan->triggers) = (struct planned_trigger){ action, text };
}

static int take_option(struct plan *plan, int option, const char *value,
		       const struct own_options *own)
{
	switch (option) {
	case 'n':
		plan->name = value;
		return *value ? 0 : command_usage("a recorder's name cannot be empty");
	case 'e':
		*array_push(&plan->probes) = value;
		break;
	case 'g':
		plan->call_chains = true;
		break;
	case OPTION_USER:
		plan->user_only = true;
		break;
	case OPTION_KERNEL:
		plan->kernel_only = true;
		break;
	case OPTION_FILTER:
		*array_push(&plan->filters) = value;
		break;
	case OPTION_BUFFER:
		return take_ring_size("--buffer", value, &plan->trace_size);
	case OPTION_SAMPLE_BUFFER:
		return take_ring_size("--sample-buffer", value, &plan->sample_size);
	case OPTION_MAX_RATE:
		return option_number("--max-rate", value, 1, UINT32_MAX, &plan->max_rate);
	case OPTION_NO_HOLD:
		plan->hold_no_files = true;
		break;
	case 'p':
		return take_target(plan, PTDEV_TARGET_PROCESSES, "-p", value);
	case 't':
		return take_target(plan, PTDEV_TARGET_THREADS, "-t", value);
	case 'C':
		return take_target(plan, PTDEV_TARGET_CPUS, "-C", value);
	case 'a':
		return take_target(plan, PTDEV_TARGET_CPUS, "-a", NULL);
	case OPTION_CGROUP:
		return take_target(plan, PTDEV_TARGET_CGROUP, "--cgroup", value);
	case OPTION_PER_THREAD:
		plan->per_thread = true;
		break;
	case OPTION_NO_INHERIT:
		plan->no_inherit = true;
		break;
	case OPTION_FREEZE_ON:
		take_trigger(plan, PTDEV_ACTION_FREEZE, value);
		break;
	case OPTION_PAUSE_ON:
		take_trigger(plan, PTDEV_ACTION_PAUSE, value);
		break;
	case OPTION_RESUME_ON:
		take_trigger(plan, PTDEV_ACTION_RESUME, value);
		break;
	case OPTION_BEGIN_RUNNING:
		plan->begin_running = true;
		break;
	case OPTION_AFTER:
		return option_duration("--after", value, &plan->after_ns);
	case OPTION_CONSOLE:
		return option_size("--console", value, &plan->console_size);
	default:
		return own->take(own->context, option, value);
	}
	return 0;
}

static int check_plan(struct plan *plan)
{
	bool has_tasks = plan->has_target ? target_is_tasks(&plan->target) : !!plan->command;

	if (plan->user_only && plan->kernel_only)
		plan->user_only = plan->kernel_only = false;
	if ((plan->per_thread || plan->no_inherit) && !has_tasks)
		return command_usage("%s needs a command, -p or -t as the target",
				     plan->per_thread ? "--per-thread" : "--no-inherit");
	if (plan->after_ns && !plan_has_action(plan, PTDEV_ACTION_FREEZE))
		return command_usage("--after delays a freeze, so it needs --freeze-on");
	if (plan->after_ns > PTDEV_MAX_AFTER_NS)
		return command_usage("--after is at most %s",
				     text_duration(PTDEV_MAX_AFTER_NS).text);
	return 0;
}

int plan_parse(struct plan *plan, int argc, char **argv, const struct own_options *own)
{
	bool records = plan->mode != PTDEV_MODE_COUNT;
	const struct option *const tables[] = {
		counting_options, records ? recording_options : NULL, own ? own->longs : NULL,
	};
	/* The '+' leaves the options of COMMAND alone, even without "--". */
	char *shorts = xformat("+n:e:p:t:C:a%s%s", records ? "g" : "", own ? own->shorts : "");
	ARRAY_OF(struct option) longs = {};
	int option, status = 0;

	for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
		for (const struct option *each = tables[i]; each && each->name; each++)
			*array_push(&longs) = *each;
	*array_push(&longs) = (struct option){};

	while (!status && (option = command_getopt(argc, argv, shorts, longs.items)) != -1)
		status = take_option(plan, option, optarg, own);
	free(longs.items);
	free(shorts);

	if (optind < argc)
		plan->command = argv + optind;
	return status ?: check_plan(plan);
}
