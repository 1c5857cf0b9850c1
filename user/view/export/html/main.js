// SPDX-License-Identifier: GPL-2.0-or-later
// Draws the page from the state, and ties its controls to the actions.

// Each part draws again only if its arguments have changed.
function render() {
	const view = viewOf(state);

	$('tooltip').hidden = true;
	$('chart').hidden = !view.scene;
	$('functions').hidden = !!view.scene;
	drawExplanation(state.unexplained, state.toggled.join());
	drawLegend(view.scene);
	drawNotices(view.scene, state.axis, view.scope.period);
	drawPanel(view.scope, view.func, view.selected);
	// The parts above decide how much room the chart has.
	const port = view.scene && new Viewport(state);

	drawControls(view, port);
	if (port)
		drawChart(port);
	else
		drawTable(view);
}

function connectChart(chart) {
	chart.addEventListener('wheel', turnWheel, { passive: false });
	chart.onpointerdown = pressPointer;
	chart.onpointermove = movePointer;
	chart.onpointerup = releasePointer;
	chart.onpointercancel = () => drag = undefined;
	chart.onpointerleave = () => showTooltip({}, undefined);
	chart.ondblclick = fitSelection;
	new ResizeObserver(() => requestAnimationFrame(render)).observe($('stage'));
	matchMedia('(prefers-color-scheme: dark)').onchange = render;
}

function connectControls() {
	for (const button of $('tabs').children)
		button.onclick = () => showTab(button.id.slice('tab-'.length));
	$('search').oninput = () => update({ search: $('search').value }, 'search');
	$('thread').onchange = () => showThread($('thread').value ? +$('thread').value : undefined);
	$('axis').onchange = () => setAxis($('axis').value);
	$('period').onchange = () => update({ period: !state.period, zoom: undefined, scroll: 0 });
	$('inverted').onchange = turnFlameOver;
	$('to-scale').onchange = () => update({ toScale: !state.toScale });
	$('measure').onclick = toggleMeasuring;
	$('zoom-in').onclick = () => zoom(2);
	$('zoom-out').onclick = () => zoom(1 / 2);
	$('zoom-all').onclick = showAll;
	$('fold').onclick = () => update({ unexplained: !state.unexplained });
	$('show-help').onclick = () => update({ help: true });
	$('help').onclick = () => update({ help: false });
	$('help').onclose = () => update({ help: $('help').open });
	document.onkeydown = pressKey;
	window.onpopstate = readUrl;
}

drawFacts();
drawKeys();
connectControls();
connectChart($('chart'));
render();
if (isFirstVisit) {
	if (subject?.lane)
		showSubject('load');
	else if (data.sampled)
		update({ tab: 'flame' }, 'load');
	writeUrl();
}
performance.mark('usable');
