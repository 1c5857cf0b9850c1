// SPDX-License-Identifier: GPL-2.0-or-later
#include <errno.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <strings.h>

#include "base/text.h"
#include "service/keys.h"

/* Less is a unit that was forgotten, and would have every file deleted. */
#define LIMIT_MIN	(64 * 1024)
#define KEEP_MAX	10000
#define MINUTE		(60 * NSEC_PER_SEC)
#define HOUR		(60 * MINUTE)
#define DAY		(24 * HOUR)

#define RECORDERS	BIT(SECTION_RECORDER)
#define PROFILES	BIT(SECTION_PROFILE)
#define BOTH		(RECORDERS | PROFILES)

#define SERVICE(name, type, field, lowest, highest) \
	{ name, BIT(SECTION_SERVICE), type, offsetof(struct config, field), lowest, highest, false }
#define SHAPE(name, sections, type, field, lowest, highest) \
	{ name, sections, type, offsetof(struct recipe, field), lowest, highest, true }
#define POLICY(name, sections, type, field, lowest, highest) \
	{ name, sections, type, offsetof(struct recipe, field), lowest, highest, false }

const struct key keys[KEYS_MAX + 1] = {
	SERVICE("directory", KEY_PATH, directory, 0, 0),
	SERVICE("metrics-file", KEY_PATH, metrics_file, 0, 0),
	SERVICE("memory-limit", KEY_SIZE, memory_limit, LIMIT_MIN, UNLIMITED),
	SERVICE("disk-limit", KEY_SIZE, disk_limit, LIMIT_MIN, UNLIMITED),
	SERVICE("min-free", KEY_SIZE, min_free, 0, INT64_MAX),
	SERVICE("check-interval", KEY_DURATION, check_interval_ns, 100 * NSEC_PER_MSEC, MINUTE),

	SHAPE("event", BOTH, KEY_TEXTS, plan.probes, 0, 0),
	SHAPE("side", BOTH, KEY_SIDE, plan, 0, 0),
	SHAPE("call-chains", BOTH, KEY_SWITCH, plan.call_chains, 0, 0),
	SHAPE("filter", BOTH, KEY_TEXTS, plan.filters, 0, 0),
	SHAPE("buffer", RECORDERS, KEY_RING_SIZE, plan.trace_size, RING_SIZE_MIN,
	      PTDEV_MAX_AREA_SIZE),
	SHAPE("sample-buffer", BOTH, KEY_RING_SIZE, plan.sample_size, RING_SIZE_MIN,
	      PTDEV_MAX_AREA_SIZE),
	SHAPE("max-rate", BOTH, KEY_COUNT, plan.max_rate, 1, UINT32_MAX),
	SHAPE("hold-files", BOTH, KEY_OFF_SWITCH, plan.hold_no_files, 0, 0),
	SHAPE("cpu", BOTH, KEY_CPUS, plan.target, 0, 0),
	SHAPE("cgroup", BOTH, KEY_CGROUP, plan.target.cgroup, 0, 0),
	SHAPE("pid-file", BOTH, KEY_PATH, pid_file, 0, 0),
	SHAPE("freeze-on", RECORDERS, KEY_TRIGGERS, plan, PTDEV_ACTION_FREEZE, 0),
	SHAPE("pause-on", RECORDERS, KEY_TRIGGERS, plan, PTDEV_ACTION_PAUSE, 0),
	SHAPE("resume-on", RECORDERS, KEY_TRIGGERS, plan, PTDEV_ACTION_RESUME, 0),
	SHAPE("begin-running", RECORDERS, KEY_SWITCH, plan.begin_running, 0, 0),
	SHAPE("after", RECORDERS, KEY_DURATION, plan.after_ns, 0, PTDEV_MAX_AFTER_NS),
	SHAPE("console", RECORDERS, KEY_SIZE, plan.console_size, 0, PTDEV_MAX_CONSOLE),

	POLICY("min-interval", RECORDERS, KEY_DURATION, interval_ns, 0, 365 * DAY),
	POLICY("interval", PROFILES, KEY_DURATION, interval_ns, NSEC_PER_SEC, DAY),
	POLICY("keep-last", BOTH, KEY_COUNT, keeping.last, 1, KEEP_MAX),
	POLICY("keep-slowest", RECORDERS, KEY_COUNT, keeping.slowest, 1, KEEP_MAX),
	POLICY("max-size", BOTH, KEY_SIZE, keeping.size, LIMIT_MIN, UNLIMITED),
	POLICY("max-age", BOTH, KEY_DURATION, keeping.age_ns, NSEC_PER_SEC, UNLIMITED),
};

/* In the largest unit that loses nothing. */
static struct short_text exact_text(const struct key *key, u64 number)
{
	static const struct unit {
		const char *name;
		u64 scale;
	} counts[] = {
		{ "", 1 },
	}, sizes[] = {
		{ "T", BIT_ULL(40) }, { "G", BIT_ULL(30) }, { "M", BIT_ULL(20) },
		{ "K", BIT_ULL(10) }, { "", 1 },
	}, times[] = {
		{ "d", DAY }, { "h", HOUR }, { "min", MINUTE }, { "s", NSEC_PER_SEC },
		{ "ms", NSEC_PER_MSEC }, { "us", NSEC_PER_USEC }, { "ns", 1 },
	};
	const struct unit *unit = key->type == KEY_COUNT ? counts :
				  key->type == KEY_DURATION ? times : sizes;
	struct short_text out = { "none" };

	while (number % unit->scale)
		unit++;
	if (number != UNLIMITED)
		snprintf(out.text, sizeof(out.text), "%llu%s", number / unit->scale,
			 number ? unit->name : "");
	return out;
}

static int store_number(const struct key *key, u64 *field, const char *value, struct error *err)
{
	bool may_be_none = key->highest == UNLIMITED;
	u64 number = UNLIMITED;
	int ret = 0;

	if (key->type == KEY_COUNT)
		return parse_u64_range(value, key->lowest, key->highest, field, err);
	if (!may_be_none || strcasecmp(value, "none"))
		ret = key->type == KEY_DURATION ? parse_duration(value, &number, err) :
						  parse_size(value, &number, err);
	if (ret)
		return ret;
	if (number < key->lowest)
		return error_set(err, ERANGE, "'%.64s' is less than %s; mind the unit%s", value,
				 exact_text(key, key->lowest).text,
				 may_be_none ? ", or write 'none' for no limit" : "");
	if (number > key->highest)
		return error_set(err, ERANGE, "'%.64s' is more than %s", value,
				 exact_text(key, key->highest).text);
	*field = key->type == KEY_RING_SIZE ? plan_ring_size(number) : number;
	return 0;
}

static int store_switch(const struct key *key, bool *field, const char *value, struct error *err)
{
	static const char *const words[] = { "no", "yes", "off", "on", "false", "true", "0", "1" };

	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		if (!strcasecmp(value, words[i])) {
			*field = i % 2 == (key->type == KEY_SWITCH);
			return 0;
		}
	}
	return error_set(err, EINVAL, "'%.64s' is not yes or no", value);
}

static int store_side(struct plan *plan, const char *value, struct error *err)
{
	plan->user_only = !strcasecmp(value, "user");
	plan->kernel_only = !strcasecmp(value, "kernel");
	if (plan->user_only || plan->kernel_only || !strcasecmp(value, "both"))
		return 0;
	return error_set(err, EINVAL, "'%.64s' is not user, kernel or both", value);
}

static int check_text(const struct key *key, const struct setting *setting, struct error *err)
{
	int limit = key->type >= KEY_TEXTS ? PTDEV_MAX_TEXT : PATH_MAX / 2;

	if (setting->doubtful)
		return error_set(err, EINVAL, "does the # or ; after '%.64s' begin a comment? %s",
				 setting->value,
				 "If so, put a blank on both sides; if not, quote the value");
	if (strlen(setting->value) >= limit)
		return error_set(err, E2BIG, "the value is longer than %d bytes", limit - 1);
	if (!settings_quote_for(setting->value))
		return error_set(err, EINVAL, "the value ends in a backslash, and has both kinds of %s",
				 "quotes: it could not be written back");
	if (key->type == KEY_PATH && *setting->value != '/')
		return error_set(err, EINVAL, "'%.64s' is not a path that begins with /",
				 setting->value);
	return 0;
}

int key_store(const struct key *key, void *section, const struct setting *setting,
	      struct error *err)
{
	void *field = section + key->offset;
	struct text_list *texts = field;
	const char *value = setting->value;
	struct target *target = field;
	struct plan *plan = field;
	int ret;

	if (!*value)
		return error_set(err, EINVAL, "the value is missing; for the default, omit the line");
	ret = key->type >= KEY_PATH ? check_text(key, setting, err) : 0;
	if (ret)
		return ret;

	switch (key->type) {
	case KEY_SWITCH:
	case KEY_OFF_SWITCH:
		return store_switch(key, field, value, err);
	case KEY_SIDE:
		return store_side(plan, value, err);
	case KEY_CPUS:
		return strcasecmp(value, "all") ? parse_cpu_list(value, &target->ids, err) : 0;
	case KEY_PATH:
	case KEY_CGROUP:
		*(const char **)field = value;
		return 0;
	case KEY_TEXTS:
		*array_push(texts) = value;
		return 0;
	case KEY_TRIGGERS:
		*array_push(&plan->triggers) = (struct planned_trigger){ key->lowest, value };
		return 0;
	default:
		return store_number(key, field, value, err);
	}
}

static void print_line(const struct key *key, const char *value, struct writer *out)
{
	const char *quote = settings_quote_for(value);

	writer_printf(out, "%s = %s%s%s\n", key->name, quote, value, quote);
}

static void print_cpus(const struct key *key, const struct id_list *cpus, struct writer *out)
{
	array_for_each(cpu, cpus) {
		if (cpu == cpus->items)
			writer_printf(out, "%s = %u", key->name, *cpu);
		else if (cpu[-1] + 1 != *cpu)
			writer_printf(out, ",%u", *cpu);
		else if (!id_list_has(cpus, *cpu + 1))
			writer_printf(out, "-%u", *cpu);
	}
	if (cpus->count)
		writer_char(out, '\n');
}

void key_print(const struct key *key, const void *section, struct writer *out)
{
	const void *field = section + key->offset;
	const struct text_list *texts = field;
	const struct target *target = field;
	const struct plan *plan = field;
	const char *const *text = field;
	const u64 *number = field;
	const bool *on = field;

	switch (key->type) {
	case KEY_SWITCH:
	case KEY_OFF_SWITCH:
		print_line(key, *on == (key->type == KEY_SWITCH) ? "yes" : "no", out);
		break;
	case KEY_SIDE:
		print_line(key, plan->user_only ? "user" : plan->kernel_only ? "kernel" : "both",
			   out);
		break;
	case KEY_CPUS:
		print_cpus(key, &target->ids, out);
		break;
	case KEY_PATH:
	case KEY_CGROUP:
		if (*text)
			print_line(key, *text, out);
		break;
	case KEY_TEXTS:
		array_for_each(each, texts)
			print_line(key, *each, out);
		break;
	case KEY_TRIGGERS:
		array_for_each(trigger, &plan->triggers)
			if (trigger->action == key->lowest)
				print_line(key, trigger->text, out);
		break;
	default:
		if (*number >= key->lowest)
			print_line(key, exact_text(key, *number).text, out);
	}
}
