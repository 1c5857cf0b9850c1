// SPDX-License-Identifier: GPL-2.0-or-later
#include <errno.h>
#include <string.h>

#include "truth.h"
#include "unit.h"

static const char *const kind_names[] = {
	[INSN_JCC] = "jcc",
	[INSN_JUMP] = "jmp",
	[INSN_CALL] = "call",
	[INSN_INDIRECT_JUMP] = "jmp",
	[INSN_INDIRECT_CALL] = "call",
	[INSN_RET] = "ret",
	[INSN_FAR] = "far",
};

static int replace_file(struct truth *truth, FILE *file, bool times)
{
	int error = 0;

	pthread_mutex_lock(&truth->lock);
	if (truth->file) {
		error = ferror(truth->file) ? -EIO : 0;
		if (fclose(truth->file))
			error = -errno;
	}
	truth->times = times;
	__atomic_store_n(&truth->file, file, __ATOMIC_RELAXED);
	pthread_mutex_unlock(&truth->lock);
	return error;
}

int truth_open(struct truth *truth, const char *path, bool times)
{
	FILE *file = fopen(path, "we");

	return file ? replace_file(truth, file, times) : -errno;
}

int truth_close(struct truth *truth)
{
	return replace_file(truth, NULL, false);
}

void truth_flush(struct truth *truth)
{
	pthread_mutex_lock(&truth->lock);
	if (truth->file)
		fflush(truth->file);
	pthread_mutex_unlock(&truth->lock);
}

/* Several times as fast as printf, which would take most of a logged run. */
static char *put_hex(char *text, u64 value)
{
	for (int shift = (63 - __builtin_clzll(value | 1)) & ~3; shift >= 0; shift -= 4)
		*text++ = "0123456789abcdef"[value >> shift & 15];
	return text;
}

void truth_insns(struct unit *unit, unsigned int end)
{
	const struct block *block = unit->block;
	struct truth *truth = &unit->truth;

	pthread_mutex_lock(&truth->lock);
	for (unsigned int i = unit->first_insn; i < end && truth->file; i++) {
		const char *kind = i == block->count - 1 ? kind_names[block->kind] : NULL;
		char line[64];
		char *text = put_hex(line, unit->block_address + block->offsets[i]);

		if (truth->times)
			text += sprintf(text, " %s %llu", kind ?: "-",
					unit->now - (end - 1 - i) * model.insn_ticks);
		else if (kind)
			text = stpcpy(stpcpy(text, " "), kind);
		*text++ = '\n';
		fwrite_unlocked(line, 1, text - line, truth->file);
	}
	pthread_mutex_unlock(&truth->lock);
}

void truth_event(struct truth *truth, u64 tsc, const char *name, u64 value)
{
	pthread_mutex_lock(&truth->lock);
	if (truth->file)
		fprintf(truth->file, "# %s %llx %llu\n", name, value, tsc);
	pthread_mutex_unlock(&truth->lock);
}
