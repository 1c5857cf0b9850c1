// SPDX-License-Identifier: GPL-2.0-or-later
// The panel for the selected call, path or function. With none, it lists the threads.

const THREADS_LISTED = 100;
const FLAG_WORDS = [
	[INFERRED, 'began before the trace shows'], [RESUMED, 'a later part of a call'],
	[TAIL_CALL, 'a tail call'], [UNFINISHED, 'had not returned where its trace ends'],
	[UNWOUND, 'left without returning'], [SUSPENDED, 'never resumed'],
	[HAS_GAP, 'has a gap'], [AMBIGUOUS, 'its coroutine is ambiguous'],
	[AMBIGUOUS_CALLERS, 'its callers are ambiguous'],
];

function makeFacts(facts) {
	return make('dl', Object.entries(facts).filter(([, value]) => value)
		.map(([name, value]) => [make('dt', name),
					 make(`dd.fact-${name.split(' ')[0]}`, value)]));
}

// Each of @items has a @func, a @note, and what a click on it does.
function makeRelatives(kind, title, items) {
	return make(`section.${kind}`, make('h3', title), !items.length && make('p.faint', 'none'),
		make('ol.relatives', items.map(({ func, note, action }) =>
			make('li', link(func.name, action), make('span.faint', note)))));
}

function sumsText(count, total, isRough = false) {
	return (count > 1 ? `${formatCount(count)} \u00d7, ` : '') + (isRough ? '\u2248 ' : '') +
		formatBare(data.unit, total);
}

function sourceOf(func) {
	return func.file && Object.assign(make('span', `${fileName(func.file)}:${func.line}`),
					  { title: func.file });
}

function makeWaitFact(wait, call) {
	const { cause, syscall, tid, comm, reason } = wait.context;
	const other = tid > 0 ? `${comm || 'thread'} (${tid})` : comm;
	const isAsleep = wait.func.name === '[off CPU]';

	return [
		wait !== call && [link(lengthText(wait), () => openCall(wait)), ' '],
		wait.func.name.slice(1, -1), reason && ` (${reason})`,
		isAsleep && syscall && ` in ${syscall}`,
		cause === WAIT_PREEMPTED && other && ` by ${other}`,
		isAsleep && cause === WAIT_TIMER && ', until a timer expired',
		isAsleep && cause === WAIT_INTERRUPT && ', until an interrupt',
		isAsleep && cause === WAIT_TASK && [
			', woken by ',
			wakerOf(wait) ?
				link(other, () => followWait(wait), 'button.link.follow') : other,
		],
	];
}

// A point of the timeline. Its title has the capture's own time, as --from and --to take it.
function makeMoment(call, time) {
	const isGuess = data.sampled || (data.coarse && call.isEstimated);
	const step = Math.max(call.placedSize / 100, 1);
	const text = formatPosition(TIME_UNIT, time, Math.max(CAPTURE_LENGTH, 1), step);
	const ns = BigInt(`0x${data.origin}`) + BigInt(Math.round(time));
	const digits = String(ns).padStart(10, '0');

	return Object.assign(make('span', isGuess && '\u2248 ', text), {
		title: HAS_COMMON_TIME ? `${digits.slice(0, -9)}.${digits.slice(-9)}` : '',
	});
}

// The module times a call between its two probes. In the trace, the call holds those too.
function timedText({ from, to, open }) {
	return to > from && (open ? `: open for ${formatTime(to - from)}` :
				    `: ${formatTime(to - from)} between its probes`);
}

function callFacts(call) {
	const wait = longestWaitIn(call), timed = timedOf(call);
	const isPlaced = data.sampled || data.coarse;
	const start = isPlaced ? call.placedFrom : call.start;
	const notes = FLAG_WORDS.filter(([flag]) => call.flags & +flag).map(([, words]) => words);

	return {
		length: [
			lengthText(call),
			!call.isRough &&
				[make('span.faint', ', self '), formatBare(data.unit, call.self)],
		],
		clock: call.isRough &&
			`${formatIn(data.unit, call.length)} between its timestamps, self ` +
			formatBare(data.unit, call.self),
		when: [makeMoment(call, start), ' to ',
		       makeMoment(call, isPlaced ? call.placedTo : start + call.length)],
		source: (call.func.file || call.site) && [
			sourceOf(call.func),
			call.site && make('span.faint', call.func.file && ', ',
					  `called at ${data.sites[call.site - 1]}`),
		],
		arguments: timed?.args && make('code', timed.args),
		wait: wait && makeWaitFact(wait, call),
		trigger: timed && [timed.text, timedText(timed)],
		thread: [
			call.lane.name,
			call.lane.coroutine &&
				`, last in ${threadLane(call.tid)?.name ?? call.tid}`,
			HAS_TIME && !data.sampled &&
				make('span.faint', `, ${plural(call.work, 'instruction')}`),
		],
		note: notes.join('; '),
	};
}

function callRelatives(call) {
	const groups = groupBy(call.children, child => child.func);
	const callees = [...groups].map(([func, group]) => {
		const isRough = group.some(each => each.isRough);
		const sizeOf = each => isRough ? each.placedSize : each.length;
		const total = group.reduce((sum, each) => sum + sizeOf(each), 0);

		return {
			func, total, note: sumsText(countEntered(group), total, isRough),
			action: () => openCall(longestOf(group)),
		};
	});

	return [
		stackOf(call.parent).reverse().map(outer => ({
			func: outer.func, action: () => openCall(outer),
			note: sumsText(1, outer.isRough ? outer.placedSize : outer.length,
				       outer.isRough),
		})),
		callees.sort((a, b) => b.total - a.total),
	];
}

function functionFacts(row, path, total) {
	const amount = value => `${formatIn(data.unit, value)}, ${formatPercent(value, total)}`;

	return {
		'path here': path &&
			[pathText(path), path.calls && `; ${plural(path.calls, 'call')}`],
		self: amount(row.self),
		total: amount(row.total),
		source: sourceOf(row.func),
	};
}

function functionRelatives(row) {
	return [row.callers, row.callees].map(relatives => [...relatives.values()]
		.sort((a, b) => b.total - a.total || b.calls - a.calls)
		.map(({ func, calls: count, total }) => ({
			func, note: sumsText(count, total), action: () => selectFunction(func),
		})));
}

function makeButtons(scope, func, call) {
	const { longest } = distributionOf(scope, func), typical = typicalOf(func);
	const chosen = call ?? longest;

	return make('p.buttons',
		longest && longest !== call &&
			link('Longest', () => openCall(longest), 'button.action.longest'),
		typical && typical !== chosen &&
			link('Typical', () => openCall(typical), 'button.action.typical'),
		typical && chosen && typical !== chosen &&
			link('Compare', () => compare(chosen), 'button.action.compare'),
		call && link('All calls', () => selectFunction(func), 'button.action.all'));
}

function makeThreads() {
	const most = lanesInOrder.length && busyness(lanesInOrder[0]) || 1;
	const row = lane => make('li', link(lane.name, () => showThread(lane.id)),
		styled(make('span.share'), { width: `${100 * busyness(lane) / most}%` }),
		make('span.faint', laneAmount(lane)));

	return make('section.threads',
		make('h3', 'Threads', make('span.hint', 'Click a call for its details. ',
			'Scroll to zoom, drag to move, press ? for the keys.')),
		make('ol', lanesInOrder.slice(0, THREADS_LISTED).map(row)),
		lanesInOrder.length > THREADS_LISTED &&
			make('p.faint', 'The menu above has the rest.'));
}

const drawPanel = cached((scope, func, selected) => {
	if (!func) {
		fill($('panel'), makeThreads());
		return;
	}
	const { total, rows } = profileOf(scope), row = rows.get(func);
	const call = selected instanceof Call ? selected : undefined;
	const [callers, callees] =
		call ? callRelatives(call) : row ? functionRelatives(row) : [[], []];

	fill($('panel'),
		make('div.title', make('h2', func.name),
		     Object.assign(make('span.faint.object', objectText(func)),
				   { title: func.object }),
		     makeButtons(scope, func, call)),
		make('section', call ? makeFacts(callFacts(call)) :
			row ? makeFacts(functionFacts(row, selected, total)) :
			make('p.faint', 'It did not run in this thread or period.')),
		makeRelatives('callers', 'Callers', callers),
		makeRelatives('callees', 'Callees', callees),
		row && makeDistribution(scope, row, call));
});
