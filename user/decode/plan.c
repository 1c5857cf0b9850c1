// SPDX-License-Identifier: GPL-2.0-or-later
/* How a run needs the trace: in which detail, and where folds will do. */
#include "decode/run.h"

void plan_restart_lookahead(struct decoder *decoder)
{
	lookahead_free(decoder->lookahead);
	functions_forget_loops(decoder->functions);
	decoder->lookahead = lookahead_new(&run_lookahead_ops, decoder);
}

static void start_folder(struct decoder *decoder)
{
	if (decoder->folder.context)
		return;
	changes_read(&decoder->changes, decoder->capture, &decoder->journal);
	decoder->folder.next_change = changes_next;
	decoder->folder.context = &decoder->changes;
	flow_source_set_folder(decoder->source, &decoder->folder.public);
}

void decode_watch(struct decoder *decoder, const char *pattern, bool outermost)
{
	if (callees_are_watched(&decoder->folder.callees, pattern, outermost))
		return;
	plan_restart_lookahead(decoder);
	flow_source_set_folder(decoder->source, &decoder->folder.public);
	callees_watch(&decoder->folder.callees, pattern, outermost);
}

static enum flow_detail detail_needed(const struct decoder_run *run)
{
	const struct decoder *decoder = run->decoder;

	if (run->want & DECODE_WANT(DECODE_BLOCK) || (run->stacks.inlined && run->follows_calls))
		return FLOW_DETAIL_INSNS;
	if (run->want & DECODE_WANT(DECODE_BRANCH))
		return FLOW_DETAIL_BRANCHES;
	if (run->follows_calls || run->want & DECODE_WANT(DECODE_PTWRITE) ||
	    decoder->journal.trims || decoder->selection.from_ns || decoder->selection.to_ns)
		return FLOW_DETAIL_CALLS;
	return FLOW_DETAIL_COUNTS;
}

/* For a run that needs every event of what is selected. Returns false if that is all there is. */
static bool stretch_selection(struct decoder_run *run)
{
	const struct decode_selection *selection = &run->decoder->selection;
	u64 from = selection->from_ns, to = selection->to_ns ?: TIME_END;

	for (size_t i = 0; i < selection->tids.count; i++)
		stretches_add(&run->stretches, selection->tids.items[i], from, to);
	if (!selection->tids.count)
		stretches_add(&run->stretches, STRETCH_ANY_THREAD, from, to);
	return from || selection->tids.count;
}

static void plan_request(struct decoder_run *run, struct flow_options *options)
{
	const struct decode_request *request = run->request;
	const struct decoder *decoder = run->decoder;
	/* Whether an inlined function is resumed, or selected, depends on all that came before. */
	bool inlined = run->stacks.inlined && run->follows_calls &&
		       (!request->stretches || decode_needs_inlined(decoder));

	if (options->detail == FLOW_DETAIL_COUNTS) {
		options->fold = request->keep;
	} else if (inlined) {
		options->fold = false;
	} else if (request->stretches) {
		options->stretches = request->stretches;
	} else if (options->detail > FLOW_DETAIL_CALLS ||
		   (run->want & DECODE_WANT_FRAMES && !request->take_sums)) {
		options->fold = stretch_selection(run);
		options->stretches = &run->stretches;
	}
	if (request->take_sums && run->want & DECODE_WANT_FRAMES)
		options->sum_kinds = request->sum_kinds;
	options->sums_from = decoder->selection.from_ns;
	options->sums_to = decoder->selection.to_ns;
	options->sums = request->keep ? FLOW_SUMS_KEPT : FLOW_SUMS_ONCE;
}

void plan_flow(struct decoder_run *run)
{
	struct decoder *decoder = run->decoder;
	struct flow_options *options = &run->flow_options;

	*options = (struct flow_options){
		.detail = detail_needed(run), .rings = decoder->rings, .fold = true,
	};
	if (run->request) {
		plan_request(run, options);
	} else {
		/* The lookahead makes the sums, so that the run behind it finds them in the index. */
		const struct flow_options *asking = &decoder->run->flow_options;

		options->sum_kinds = asking->sum_kinds;
		options->sums_from = asking->sums_from;
		options->sums_to = asking->sums_to;
		options->sums = FLOW_SUMS_FOR_LATER;
	}
	options->fold &= !decoder->options->libipt;
	if (options->fold)
		start_folder(decoder);
	run->flow = flow_open(decoder->source, options);
}

bool plan_shows_blocks(const struct run_thread *thread, const struct flow_batch *batch)
{
	const struct decoder_run *run = thread->run;
	u64 last = batch->count ? batch->events[batch->count - 1].time : 0;

	if (!(run->want & DECODE_WANT(DECODE_BLOCK)))
		return false;
	return !run->request->blocks ||
	       stretches_touch(run->request->blocks, batch->tid, batch->time,
			       max(last, thread->stack.time));
}
