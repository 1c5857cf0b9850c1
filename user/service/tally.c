// SPDX-License-Identifier: GPL-2.0-or-later
#include <errno.h>
#include <sys/stat.h>

#include "base/outfile.h"
#include "base/sysfile.h"
#include "base/text.h"
#include "base/units.h"
#include "service/tally.h"

#define EXPOSED_MODE	0644

static u64 *find_or_add(struct tally *tally, const char *name, const char *labels)
{
	struct tally_entry *new;

	array_for_each(entry, tally)
		if (!strcmp(entry->labels, labels) && !strcmp(entry->name, name))
			return &entry->value;
	new = array_push(tally);
	*new = (struct tally_entry){ .name = xstrcopy(name), .labels = xstrcopy(labels) };
	return &new->value;
}

/* The format wants UTF-8. After text_escape(), only '\' and '"' are left to mind. */
static char *format_labels(const char *const *labels)
{
	struct writer text;

	writer_init_memory(&text);
	for (; labels && *labels; labels += 2) {
		char *value = text_escape(labels[1]);

		writer_printf(&text, "%s%s=\"", writer_size(&text) ? "," : "", labels[0]);
		for (const char *at = value; *at; at++) {
			if (*at == '\\' || *at == '"')
				writer_char(&text, '\\');
			writer_char(&text, *at);
		}
		writer_char(&text, '"');
		free(value);
	}
	return writer_take(&text);
}

u64 *tally_at(struct tally *tally, const char *name, const char *const *labels)
{
	char *text = format_labels(labels);
	u64 *value = find_or_add(tally, name, text);

	free(text);
	return value;
}

void tally_merge(struct tally *tally, const struct tally *from, const char *const *labels)
{
	char *first = format_labels(labels);

	array_for_each(entry, from) {
		char *all = xformat("%s%s%s", first, *first && *entry->labels ? "," : "",
				    entry->labels);

		*find_or_add(tally, entry->name, all) += entry->value;
		free(all);
	}
	free(first);
}

void tally_free(struct tally *tally)
{
	array_for_each(entry, tally) {
		free(entry->name);
		free(entry->labels);
	}
	free(tally->items);
	*tally = (struct tally){};
}

static int finish_file(struct outfile *file, struct writer *text, struct error *err)
{
	if (!writer_finish(text))
		return outfile_commit(file, err);
	error_errno(err, -text->error, "cannot write %s", file->name);
	outfile_abort(file);
	return text->error;
}

void tally_load(struct tally *tally, const char *path)
{
	char *text = sysfile_read("%s", path), *rest = text, *line;

	while ((line = strsep(&rest, "\n"))) {
		const char *number = strsep(&line, " "), *name = strsep(&line, " ");
		struct error ignored;
		u64 value;

		if (name && !parse_u64(number, &value, &ignored))
			*find_or_add(tally, name, line ?: "") += value;
	}
	free(text);
}

int tally_save(const struct tally *tally, const char *path, struct error *err)
{
	struct outfile file;
	struct writer text;
	int ret = outfile_open(&file, path, 0600, err);

	if (ret)
		return ret;
	writer_init(&text, file.fd);
	array_for_each(entry, tally)
		writer_printf(&text, "%llu %s %s\n", entry->value, entry->name, entry->labels);
	return finish_file(&file, &text, err);
}

static void expose_entry(const struct metric *metric, const struct tally_entry *entry,
			 struct writer *text)
{
	writer_str(text, entry->name);
	if (*entry->labels)
		writer_printf(text, "{%s}", entry->labels);
	writer_char(text, ' ');
	if (strstr(metric->name, "_seconds") &&
	    (!strcmp(entry->name, metric->name) || strstr(entry->name, "_sum")))
		writer_seconds(text, entry->value);
	else
		writer_u64(text, entry->value);
	writer_char(text, '\n');
}

static bool is_part_of(const struct metric *metric, const char *name)
{
	if (!strcmp(metric->type, "histogram"))
		return text_starts_with(name, metric->name);
	return !strcmp(name, metric->name);
}

int tally_expose(const struct tally *tally, const struct metric *metrics, size_t count,
		 const char *path, struct error *err)
{
	struct outfile file;
	struct writer text;
	/* The folder may well belong to node_exporter's user. */
	int ret = outfile_open_entry(&file, path, EXPOSED_MODE, err);

	if (ret)
		return ret;
	/* Whatever the umask is. */
	fchmod(file.fd, EXPOSED_MODE);
	writer_init(&text, file.fd);
	for (const struct metric *metric = metrics; metric < metrics + count; metric++) {
		bool introduced = false;

		array_for_each(entry, tally) {
			if (!is_part_of(metric, entry->name))
				continue;
			if (!introduced)
				writer_printf(&text, "# HELP %s %s\n# TYPE %s %s\n", metric->name,
					      metric->help, metric->name, metric->type);
			introduced = true;
			expose_entry(metric, entry, &text);
		}
	}
	return finish_file(&file, &text, err);
}
