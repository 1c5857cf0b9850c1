// SPDX-License-Identifier: GPL-2.0-or-later
// The keys, and the list of them that '?' shows.

const PAN_PIXELS = 80;

const anywhere = () => true;
const inChart = view => !!view.scene;
const inTimeline = view => view.state.tab === 'timeline';
const inTable = view => view.state.tab === 'functions';
const onBox = view => !!view.selected;
const onCall = view => view.selected instanceof Call;

function fitSelection() {
	const { selected } = viewOf(state);

	if (selected && new Viewport(state).locate(selected).band)
		reveal({}, [selected], selected);
}

function selectWidest() {
	const port = new Viewport(state);
	const band = port.bands.find(each => each.shown &&
				     port.yOf(each) + each.height > TOP + HEADING);
	const box = best(band?.group.rows[0] ?? [],
			 each => Math.min(each.to, port.to) - Math.max(each.from, port.from));

	if (box)
		reveal(selectionOf(box.call ?? box), [box.call ?? box]);
}

function followLongestWait({ selected }) {
	const wait = longestWaitIn(selected);

	if (wait && wakerOf(wait))
		followWait(wait);
}

function moveInTable(view, step) {
	const rows = tableRows(view).slice(0, state.rows);
	const at = rows.findIndex(row => row.func === view.func);
	const row = rows[at < 0 && Number.isFinite(step) ? 0 :
			 Math.max(0, Math.min(at + step, rows.length - 1))];

	if (row) {
		selectFunction(row.func, 'walk');
		$(`function-${row.func.id}`).focus();
	}
}

function sortByNeighbour(step) {
	const keys = ['name', ...COLUMNS];

	sortBy(keys.at((keys.indexOf(state.sort) + step) % keys.length));
}

function cancel() {
	update(state.measuring || state.measure ? { measuring: undefined, measure: undefined } :
		state.search ? { search: '' } : NO_SELECTION);
}

// Each has its keys, its words, where it works, and what it does with the index of the key.
// The first that fits is taken.
/** @type {[string[], string, (view: any) => boolean, (index: number, view: any) => any][]} */
const KEYS = [
	[['1', '2', '3', '4'], 'timeline, flame graph, functions, comparison', anywhere,
	 index => showTab(['timeline', 'flame', 'functions', 'compare'][index])],
	[['/'], 'search; there, Enter and Shift+Enter step through the matches', anywhere,
	 () => $('search').select()],
	[['w', 's'], 'zoom in, out', inChart, index => zoom(index ? 1 / 1.5 : 1.5)],
	[['+', '-'], 'the same', inChart, index => zoom(index ? 1 / 1.5 : 1.5)],
	[['a', 'd'], 'move left, right', inChart, index => pan(index ? PAN_PIXELS : -PAN_PIXELS)],
	[['PageUp', 'PageDown'], 'scroll; so does the wheel with Shift', inChart,
	 index => pan(0, (index ? 10 : -10) * ROW)],
	[['0'], 'show all', inChart, showAll],
	[['f'], 'fit the selection; so does a double click', onBox, fitSelection],
	[['ArrowUp', 'ArrowDown'], 'select the parent, the longest child', onBox,
	 index => selectRelative(index ? 'child' : 'parent')],
	[['ArrowLeft', 'ArrowRight'], 'select a neighbour', onBox,
	 index => selectRelative(index ? 'next' : 'previous')],
	[['ArrowLeft', 'ArrowRight', 'ArrowUp', 'ArrowDown'], 'with no selection: move', inChart,
	 index => index < 2 ? pan(index ? PAN_PIXELS : -PAN_PIXELS) :
		pan(0, (index > 2 ? 3 : -3) * ROW)],
	[['Enter'], 'select the widest call in view', view => inChart(view) && !onBox(view),
	 selectWidest],
	[['g'], 'follow the longest wait of the call to its waker', onCall,
	 (_, view) => followLongestWait(view)],
	[['t'], 'open the typical call', view => !!view.func,
	 (_, { func }) => typicalOf(func) && openCall(typicalOf(func))],
	[['c'], 'compare the call with the typical one', onCall,
	 (_, view) => compare(view.selected)],
	[['m'], 'measure between two clicks; so does a drag with Shift', inTimeline,
	 toggleMeasuring],
	[['[', ']'], 'measure from the start of the call, to its end', inTimeline, measureCall],
	[['x'], 'time or instructions as the axis', () => !$('axis').hidden,
	 () => setAxis(state.axis === 'time' ? 'instructions' : 'time')],
	[['i'], 'turn the flame graph over', view => view.state.tab === 'flame', turnFlameOver],
	[['ArrowUp', 'ArrowDown', 'Home', 'End'], 'in the table: select a function', inTable,
	 (index, view) => moveInTable(view, [-1, 1, -Infinity, Infinity][index])],
	[['ArrowLeft', 'ArrowRight'], 'in the table: sort by another column', inTable,
	 index => sortByNeighbour(index ? 1 : -1)],
	[['r'], 'in the table: reverse the order', inTable, () => sortBy(state.sort)],
	[['Enter'], 'in the table: open the longest call', view => inTable(view) && !!view.func,
	 (_, view) => openLongest(view.func)],
	[['e'], 'fold the explanation away, or back', anywhere, () => $('fold').click()],
	[['Escape'], 'clear the measurement, the search or the selection', anywhere, cancel],
	[['?'], 'this list', anywhere, () => update({ help: true })],
];

function drawKeys() {
	const names = { ArrowUp: '\u2191', ArrowDown: '\u2193', ArrowLeft: '\u2190',
			ArrowRight: '\u2192' };

	fill($('keys'), KEYS.map(([keys, words]) =>
		make('li', make('span', keys.map(key => make('kbd', names[key] ?? key))), words)));
}

function pressKeyInSearch(event) {
	if (event.key === 'Enter' && state.tab === 'functions')
		moveInTable(viewOf(state), 0);
	else if (event.key === 'Enter')
		nextMatch(event.shiftKey ? -1 : 1);
	else if (event.key === 'Escape')
		$('search').blur();
	else
		return;
	event.preventDefault();
}

function pressKey(event) {
	const { key, target } = event;

	if (event.ctrlKey || event.metaKey || event.altKey)
		return;
	if (state.help) {
		// The dialog reports its closing a frame later, which would lose keys.
		if (key === 'Escape') {
			event.preventDefault();
			update({ help: false });
		}
		return;
	}
	if (target === $('search')) {
		pressKeyInSearch(event);
		return;
	}
	if (target.matches('select, #rank') || (key === 'Enter' && target.matches('button')))
		return;
	const view = viewOf(state);
	const found = KEYS.find(([keys, , works]) => keys.includes(key) && works(view));

	if (found) {
		event.preventDefault();
		found[3](found[0].indexOf(key), view);
	}
}
