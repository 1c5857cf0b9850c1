// SPDX-License-Identifier: GPL-2.0-or-later
#include "pt/source.h"

struct flow_source *flow_source_new(struct capture *capture, struct images *images,
				    enum flow_engine engine, unsigned int jobs)
{
	struct flow_source *source = xzalloc(sizeof(*source));
	struct walk_config *configs = source->configs;
	u64 watches[GRAPH_WATCHES];
	struct graphs *graphs;

	source->capture = capture;
	walk_config_init(configs, capture, images, engine);
	watches[0] = configs->switch_to;
	watches[1] = configs->sched_out;
	graphs = graphs_new(true, watches);
	for (int detail = FLOW_DETAIL_CALLS; detail <= FLOW_DETAIL_INSNS; detail++) {
		configs[detail] = configs[FLOW_DETAIL_COUNTS];
		configs[detail].detail = detail;
		configs[detail].graphs = graphs;
	}
	source->switches = switch_lists_new(capture, images);
	source->workers = workers_new(jobs);
	return source;
}

void flow_source_free(struct flow_source *source)
{
	if (!source)
		return;
	workers_free(source->workers);
	index_clear(&source->index);
	switch_lists_free(source->switches, source->capture->traces.count);
	graphs_free(source->configs[FLOW_DETAIL_CALLS].graphs);
	walk_config_destroy(&source->configs[FLOW_DETAIL_COUNTS]);
	free(source);
}

void flow_source_set_folder(struct flow_source *source, const struct flow_folder *folder)
{
	source->folder = folder;
	index_clear(&source->index);
}

enum flow_clock flow_source_clock(const struct flow_source *source)
{
	return source->configs->clock.kind;
}

const struct flow_costs *flow_source_costs(const struct flow_source *source)
{
	return &source->costs;
}

struct walk_cache *source_cache(struct worker *worker, enum flow_detail detail)
{
	struct walk_cache **cache = &worker->caches[detail != FLOW_DETAIL_COUNTS];

	if (!*cache)
		*cache = walk_cache_new();
	return *cache;
}

bool source_in_stretches(const struct flow_source *source, size_t ring, u64 from, u64 to,
			 const struct stretches *stretches)
{
	const struct switch_list *list = &source->switches[ring];
	size_t last = switches_before(list, to);

	for (size_t passed = from ? switches_before(list, from - 1) : 0; passed <= last; passed++)
		if (stretches_touch(stretches, switches_running(list, passed)->tid, from, to))
			return true;
	return false;
}

/* Whether the ring's trace may begin before its oldest switch record. */
static bool has_unknown_threads(const struct flow_source *source, size_t ring)
{
	const struct switch_list *list = &source->switches[ring];
	u64 time;

	if (!list->forgetful || list->first.tid != -1)
		return false;
	time = flow_source_start(source, ring).trace;
	return !switches_before(list, time - min(time, TIME_SLACK));
}

#define for_each_running(task, list)							\
	for (size_t passed = 0; passed <= (list)->switches.count &&			\
	     ((task) = switches_running(list, passed)); passed++)

void flow_source_find_rings(const struct flow_source *source,
			    bool (*wanted)(s32 pid, s32 tid, s32 cpu, const void *context),
			    const void *context, bool whole_processes, bool *rings)
{
	size_t count = source->capture->traces.count;
	const struct running_task *task;
	struct u64_map ids = {};

	for (size_t i = 0; i < count; i++) {
		for_each_running(task, &source->switches[i]) {
			if (!wanted(task->pid, task->tid, task->cpu, context))
				continue;
			rings[i] = true;
			/* An idle task, and one that is unknown, stay on their CPU. */
			if (task->tid > 0)
				u64_map_insert(&ids, (u32)(whole_processes ? task->pid : task->tid));
		}
	}
	for (size_t i = 0; i < count; i++) {
		if (rings[i])
			continue;
		for_each_running(task, &source->switches[i]) {
			s32 id = whole_processes ? task->pid : task->tid;

			/* A process that is unknown may be any. */
			rings[i] |= task->tid > 0 && ids.count &&
				    (id < 0 || u64_map_find(&ids, id) || u64_map_find(&ids, (u32)-1));
		}
		rings[i] |= wanted(-1, STRETCH_ANY_THREAD, source->switches[i].first.cpu, context) &&
			    has_unknown_threads(source, i);
	}
	u64_map_free(&ids);
}
