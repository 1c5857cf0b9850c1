// SPDX-License-Identifier: GPL-2.0-or-later
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "capture/own.h"
#include "rescue/wreck.h"

#define WRECKS_MAX	1024

bool header_is_likely(const struct perf_header *header)
{
	return header->type && (header->type < PERF_RECORD_HEADER_ATTR ||
				header->type == PTDEV_RECORD_TYPE) &&
	       !(header->size % sizeof(u64)) && capture_record_span(header, header->size);
}

void put_trace(struct buffer *records, struct perf_auxtrace record, const u8 *bytes, size_t size)
{
	record.header = (struct perf_header){ PERF_RECORD_AUXTRACE, 0, sizeof(record) };
	record.size = round_up(size, sizeof(u64));
	put(records, &record, sizeof(record));
	put(records, bytes, size);
	put_padding(records, sizeof(u64));
}

void salvage_add_wreck(struct salvage *salvage, struct wreck *wreck)
{
	wreck->descriptor.release[sizeof(wreck->descriptor.release) - 1] = '\0';
	if (wreck->records.size && salvage->wrecks.count < WRECKS_MAX &&
	    !description_parse(&wreck->description, wreck->records.data, wreck->records.size,
			       salvage->err)) {
		*array_push(&salvage->wrecks) = *wreck;
		return;
	}
	salvage_warn(salvage, "%s holds a recorder whose description is lost", salvage->path);
	free(wreck->records.data);
}

static int find_wrecks(struct salvage *salvage, int fd)
{
	struct mapped log;
	u8 magic[16];
	ssize_t size = pread(fd, magic, sizeof(magic), 0);
	int ret;

	if (size > 0 && vmcore_has_magic(magic, size)) {
		salvage->vmcore = vmcore_open(fd, salvage->path, salvage->err);
		if (!salvage->vmcore)
			return -EINVAL;
		dump_find_wrecks(salvage);
	} else {
		ret = mapped_read(&log, salvage->path, NULL, salvage->err);
		if (ret)
			return ret;
		if (log.size)
			console_find_wrecks(salvage, (const char *)log.data, log.size);
		mapped_close(&log);
	}
	if (salvage->wrecks.count)
		return 0;
	if (salvage->report->warnings.count)
		return error_set(salvage->err, ENODATA, "%s, so nothing can be saved",
				 salvage->report->warnings.items[0]);
	if (salvage->vmcore)
		return error_set(salvage->err, ENODATA, "%s holds no flight recorder: %s",
				 salvage->path, "it is cut short, or none had been started");
	return error_set(salvage->err, ENODATA, "%s is neither a vmcore nor a log with %s",
			 salvage->path, "'ptdev: dump' lines, which 'start --console' asks for");
}

static const char *name_of(const struct wreck *wreck)
{
	return wreck->description.recorder->name;
}

/* A log can hold several crashes, and the last is the one of interest. */
static int choose_wreck(struct salvage *salvage)
{
	const char *wanted = salvage->options->recorder;
	struct buffer names = {};
	int ret = 0;

	array_for_each(wreck, &salvage->wrecks) {
		const struct wreck *best = salvage->wreck;

		put(&names, ", ", names.size ? 2 : 0);
		put(&names, name_of(wreck), strlen(name_of(wreck)));
		if (wanted ? !strcmp(wanted, name_of(wreck)) :
		    !best || description_trace(&wreck->description) ||
		    !description_trace(&best->description))
			salvage->wreck = wreck;
	}
	put_string(&names, "");
	if (!salvage->wreck)
		ret = error_set(salvage->err, ENOENT, "%s holds no recorder '%s', only: %s",
				salvage->path, wanted, names.data);
	else if (!wanted && salvage->wrecks.count > 1)
		salvage_warn(salvage, "%s holds several recorders (%s); -n chooses another",
			     salvage->path, names.data);
	free(names.data);
	return ret;
}

static int begin_capture(struct salvage *salvage)
{
	const struct ptdev_crash_descriptor *descriptor = &salvage->wreck->descriptor;
	struct capture_machine machine = {
		.arch = "x86_64",
		.cpu_family = descriptor->cpu_family,
		.cpu_model = descriptor->cpu_model,
		.cpu_stepping = descriptor->cpu_stepping,
		.cpu_count = descriptor->cpu_count,
	};

	memcpy(machine.release, descriptor->release, sizeof(machine.release) - 1);
	memcpy(machine.cpu_vendor, descriptor->cpu_vendor, sizeof(machine.cpu_vendor) - 1);
	return description_begin_capture(&salvage->wreck->description, &machine, salvage->writer,
					 salvage->err) ?:
	       capture_writer_setting(salvage->writer, "rescued-from",
				      salvage->vmcore ? "vmcore" : "console", salvage->err);
}

static void survey_records(struct salvage *salvage)
{
	struct rescue_report *report = salvage->report;

	for_each_record(header, &salvage->wreck->records) {
		const struct perf_auxtrace *trace = (const void *)header;
		const struct own_header *own = (const void *)header;

		if (header->type == PTDEV_RECORD_TYPE && header->size >= sizeof(*own))
			salvage->time = max(salvage->time, own->time);
		else if (header->type == PERF_RECORD_SAMPLE)
			report->samples++;
		else if (header->type == PERF_RECORD_AUXTRACE)
			report->trace_bytes += trace->size;
	}
}

static int write_capture(struct salvage *salvage)
{
	struct rescue_report *report = salvage->report;
	struct wreck *wreck = salvage->wreck;
	int ret;

	snprintf(report->recorder, sizeof(report->recorder), "%s", name_of(wreck));
	snprintf(report->release, sizeof(report->release), "%s", wreck->descriptor.release);
	if (wreck->lost_bytes)
		salvage_warn(salvage, "%s: %llu bytes of the dump are missing or damaged",
			     salvage->path, wreck->lost_bytes);
	if (salvage->vmcore)
		dump_read_ledger(salvage);
	survey_records(salvage);

	ret = begin_capture(salvage) ?: salvage_kernel(salvage);
	if (ret)
		return ret;
	salvage_files(salvage);
	capture_writer_records(salvage->writer, wreck->records.data, wreck->records.size,
			       salvage->err);
	if (salvage->vmcore)
		dump_write_rings(salvage);
	if (salvage->vmcore && vmcore_overspent(salvage->vmcore))
		salvage_warn(salvage, "%s is cut or damaged: it lists far more than it can hold, %s",
			     salvage->path, "and that is left out");
	if (!report->trace_bytes && !report->samples)
		salvage_warn(salvage, "the recorder's rings are empty, or are not in %s",
			     salvage->path);
	return capture_writer_finish(salvage->writer, salvage->err);
}

int rescue(const char *path, const struct rescue_options *options, struct capture_writer *writer,
	   struct rescue_report *report, struct error *err)
{
	struct salvage salvage = {
		.path = path, .options = options, .writer = writer, .report = report, .err = err
	};
	int fd = strcmp(path, "-") ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) :
				     dup(STDIN_FILENO);
	int ret;

	*report = (struct rescue_report){};
	if (fd < 0)
		return error_errno(err, errno, "cannot open %s", path);
	ret = find_wrecks(&salvage, fd) ?: choose_wreck(&salvage) ?: write_capture(&salvage);

	array_for_each(wreck, &salvage.wrecks) {
		description_free(&wreck->description);
		free(wreck->records.data);
	}
	free(salvage.wrecks.items);
	vmcore_close(salvage.vmcore);
	close(fd);
	return ret;
}

void rescue_report_free(struct rescue_report *report)
{
	array_for_each(warning, &report->warnings)
		free(*warning);
	free(report->warnings.items);
}
