// SPDX-License-Identifier: GPL-2.0-or-later
// Reads what page_timeline.c wrote. A lane is a thread or a coroutine. It has one row for each
// depth, and a row has its calls from left to right.

const data = JSON.parse($('data').textContent);

// Of enum activity, enum decode_frame_flags and enum decode_wait_cause.
const OFF_CPU = 4, UNTRACED = 5, NOT_TRACED = 7;
const INFERRED = 1, RESUMED = 2, TAIL_CALL = 4, UNFINISHED = 16, UNWOUND = 32, SUSPENDED = 64;
const HAS_GAP = 128, AMBIGUOUS = 256, AMBIGUOUS_CALLERS = 512;
const PARTIAL = INFERRED | RESUMED | UNFINISHED | SUSPENDED | AMBIGUOUS;
const WAIT_PREEMPTED = 1, WAIT_TASK = 3, WAIT_TIMER = 4, WAIT_INTERRUPT = 5;

const TIME_UNIT = data.sampled ? 'ns' : data.unit;
const HAS_TIME = data.measure !== 'instructions';
// Else each lane has a clock of its own.
const HAS_COMMON_TIME = data.sampled || data.measure === 'time';

// Calls visit(row) for each row of a struct packed_table. The object is the same each time.
function forEachRow({ columns, count, rows }, visit) {
	const names = columns.split(' '), row = Object.fromEntries(names.map(name => [name, 0]));
	const values = new Float64Array(names.length);
	const MORE = '='.charCodeAt(0), LAST = ']'.charCodeAt(0);

	for (let at = 0; count--;) {
		for (let column = 0; column < names.length; column++) {
			let code = rows.charCodeAt(at++), value = 0, weight = 1;

			if (code === LAST)
				continue;
			for (; code < LAST; weight *= 32, code = rows.charCodeAt(at++))
				value += (code - MORE) * weight;
			value += (code - LAST) * weight;
			values[column] += value % 2 ? -(value + 1) / 2 : value / 2;
			row[names[column]] = values[column];
		}
		visit(row);
	}
}

const functions = data.functions.map((func, id) => ({ ...func, id, boxes: [], colours: [] }));
const lanes = data.lanes.map((lane, id) => ({
	...lane, id, rows: [], waits: [], absences: [], marks: [], firstWork: Infinity,
}));
const machine = { name: 'machine', id: -1, rows: [], waits: [], absences: [], marks: [] };
const calls = [];

// A slice: a call, a wait, a gap, or adjacent samples. Its @start, @length and @self are as in
// "report". It is placed at @placedFrom, which is an estimate if that is not @start.
class Call {
	constructor(row) {
		this.id = calls.length;
		this.lane = lanes[row.lane];
		this.depth = row.depth;
		this.func = functions[row.func];
		this.activity = row.activity;
		this.flags = row.flags;
		this.placedFrom = row.from;
		this.placedSize = row.size;
		this.shift = row.shift;
		this.length = row.size - row.slack;
		this.self = row.self;
		this.startWork = row.startWork;
		this.work = row.work;
		this.site = row.site;
		this.context = row.context ? data.contexts[row.context - 1] : null;
		this.parent = null;
		// Its children are these of the next row.
		this.firstChild = 0;
		this.childCount = 0;
		// On the axis that is shown.
		this.from = row.from;
		this.to = row.from + row.size;
	}

	get start() { return this.placedFrom - this.shift; }
	get placedTo() { return this.placedFrom + this.placedSize; }
	get isWait() { return this.context !== null && this.context.cause >= 0; }
	get isEntered() { return !data.sampled && !(this.flags & (INFERRED | RESUMED)); }
	get isWhole() { return !data.sampled && !(this.flags & PARTIAL); }

	get isEstimated() {
		return !data.sampled && (!!this.shift || this.placedSize !== this.length);
	}

	// With a coarse clock, its place says more of a short call than its timestamps do.
	get isRough() {
		return data.coarse && Math.abs(this.placedSize - this.length) > this.length / 10;
	}

	get tid() { return this.lane.coroutine ? this.context.host : this.lane.tid; }

	get children() {
		const row = this.lane.rows[this.depth + 1] ?? [];

		return row.slice(this.firstChild, this.firstChild + this.childCount);
	}
}

// The slices come in the order of their ends, so a call follows its children.
function addCall(call) {
	const lane = call.lane;

	while (lane.rows.length <= call.depth)
		lane.rows.push([]);
	const below = lane.rows[call.depth + 1] ?? [];
	let first = below.length;

	while (first && !below[first - 1].parent)
		below[--first].parent = call;
	call.firstChild = first;
	call.childCount = below.length - first;
	lane.rows[call.depth].push(call);
	lane.firstWork = Math.min(lane.firstWork, call.startWork);
	if (call.isWait)
		lane.waits.push(call);
	if (call.isWait || (call.func.synthetic && call.activity >= UNTRACED))
		lane.absences.push(call);
	call.func.boxes.push(call);
	calls.push(call);
}

forEachRow(data.slices, row => addCall(new Call(row)));
for (const mark of data.marks)
	(lanes[mark.lane] ?? machine).marks.push(mark);

// Its samples, or the time for which its trace shows it running.
function busyness(lane) {
	return data.sampled && data.measure !== 'samples' ? lane.work :
		lane.total - lane.off_cpu - lane.not_traced;
}

function laneAmount(lane) {
	const text = amount => formatIn(data.unit, amount);

	if (data.sampled)
		return plural(busyness(lane), 'sample') +
			(lane.off_cpu ? `, ${formatTime(lane.off_cpu)} off the CPU` : '');
	if (busyness(lane) === lane.total)
		return text(lane.total);
	return `ran ${text(busyness(lane))} of ${text(lane.total)}` +
		(lane.not_traced ? `, besides ${text(lane.not_traced)} not traced` : '');
}

const lanesInOrder = lanes.filter(lane => lane.rows.length || lane.marks.length || lane.total)
	.sort((a, b) => busyness(b) - busyness(a) || b.work - a.work);
