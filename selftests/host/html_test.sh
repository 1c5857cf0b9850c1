#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-or-later
#
# The HTML page in headless Chromium, on traces of one thread. See also tool/html.
# shellcheck disable=SC2016,SC2046 # the page's $(), and points that are two words
# shellcheck source=selftests/lib/tap.sh
. "${0%/*}/../lib/tap.sh"
# shellcheck source=selftests/lib/views.sh
. "$ROOT/selftests/lib/views.sh"
# shellcheck source=selftests/lib/page.sh
. "$ROOT/selftests/lib/page.sh"

readonly ALL_ROWS='page.html#tab=functions&rows=9999'

open_planted()
{
	trace_planted --no-truth --cyc 0 "$@" -- branch
	open_page --explain handle_request
}

test_figures_are_the_reports()
{
	local total calls

	open_planted --overflow 20000:500
	total=$(jq .total report.json) calls=$(jq .capture.calls report.json)
	assert_explained handle_request
	assert_text '#facts' "*$(jq .capture.instructions report.json) instructions$calls calls1 gap"
	browser_click '#zoom-all'
	assert_text '#window' "all $(text_of '#facts li:first-child') in view"
	assert_text '#legend' '*untraced*'
	assert_text '#notices' ''
	calls=$(reported hash_key .calls)
	browser_type '#search' hash_key
	assert_text '#matches' "$calls calls[,;]*"
	assert_text '.distribution h3' "$calls calls"
	assert_text .percentiles "$(reported hash_key '"median \(.p50), p99 \(.p99)"')"
	browser_click '#tab-flame'
	assert_text '#matches' "$calls calls, *"
	assert_page "viewOf(state).scene.root.total === $total"
	browser_open "$ALL_ROWS"
	assert_table_is report.json
	# A period is summed in another way: from the calls that are drawn.
	browser_open "$ALL_ROWS&period=true&view=0_$total"
	assert_table_is report.json

	open_page --min-duration "$(reported lookup .max)"
	assert_text '#notices' 'Calls under * ticks are not drawn.'
	browser_type '#search' hash_key
	assert_text '#matches' "$calls calls, 0 drawn"
	browser_open "$ALL_ROWS"
	assert_table_is report.json
	browser_open "page.html#tab=flame&period=true&view=0_$total"
	assert_page "viewOf(state).scene.root.total === $total"
	assert_quiet
}

test_coarse_time()
{
	local -r drawn='new Set(viewOf(state).scene.groups[0].rows.flat()
		.filter(box => box.to > box.from).map(box => box.func)).size'
	local ran

	PLANTED=$WORKLOADS/planted trace_planted --no-truth --psb-period 0 -- branch
	open_page --explain handle_request
	assert_eq "$(reported hash_key .p50)" 0 'the median by the clock'
	ran=$(jq '[.functions[] | select(.instructions > 0)] | length' report.json)
	assert_text '#notices' 'Time is coarse*'
	assert_between "$(browser_eval "$drawn")" "$ran" '' 'functions on the timeline'
	browser_type '#search' hash_key
	assert_text '#matches' '800 calls; no. 1 by length'
	browser_keys Enter Enter
	assert_text '#matches' '800 calls; no. 3 by length'
	assert_text .fact-length '≈ [1-9]* ticks'
	assert_text .percentiles 'median below a clock step*'
	browser_type '#search' handle_request
	assert_eq "$(text_of '.callees .link' | sort | xargs)" 'parse_request query send_reply'
	browser_click '#tab-flame'
	assert_between "$(browser_eval "$drawn")" "$ran" '' 'functions in the flame graph'

	browser_click '#tab-timeline'
	browser_click '#notices .link'
	browser_click '#zoom-all'
	assert_text '#window' "$(jq .capture.instructions report.json) instructions in view"
	browser_open "$ALL_ROWS"
	assert_table_is report.json
	assert_quiet
}

test_recursion()
{
	PLANTED=$WORKLOADS/fibonacci trace_planted --no-truth --cyc 0 -- 12
	open_page --explain fibonacci
	assert_text .percentiles "with nested calls: median $(reported fibonacci .p50), *"
	browser_open "$ALL_ROWS&period=true&view=0_$(jq .total report.json)"
	assert_table_is report.json
}

test_namesakes()
{
	local -r name=__libc_start_main
	local object

	objcopy --strip-debug --redefine-sym "rebuild_index=$name" "$WORKLOADS/planted" planted
	PLANTED=$PWD/planted trace_planted --no-truth --cyc 0 -- branch
	open_page
	for object in planted libc.so.6; do
		browser_click '#tab-functions'
		browser_type '#search' "$name"
		click_text '#functions td' "$name $object"
		browser_keys Enter
		assert_text '#tabs [aria-selected=true]' Timeline
		assert_text '#panel .object' "$object"
		assert_text .fact-length \
			"*$(reported "$name" "select(.object | endswith(\"/$object\")).total") ticks*"
	done
}

# The URL follows a gesture, such as typing, after a delay.
wait_for_url()
{
	browser_eval 'new Promise(done => setTimeout(done, urlTimer && URL_DELAY_MS))' >/dev/null
}

# All that a colleague would see of the view.
snapshot()
{
	wait_for_url
	browser_eval '[location.hash, $("views").innerText, $("search").value, $("thread").value,
		$("chart").toDataURL()]' | md5sum
}

test_url()
{
	local steps=() step hash

	open_planted
	steps+=("$(snapshot)")
	browser_wheel_at $(selected_point) -400
	steps+=("$(snapshot)")
	browser_click '#tab-flame'
	steps+=("$(snapshot)")
	browser_click '#thread option:last-child'
	steps+=("$(snapshot)")
	assert_eq "$(printf '%s\n' "${steps[@]}" | sort -u | wc -l)" 4 'different views'
	for step in 2 1 0; do
		browser_go back
		assert_eq "$(snapshot)" "${steps[step]}" "step $step"
	done
	browser_go forward
	browser_go refresh
	assert_eq "$(snapshot)" "${steps[1]}" 'the view after a reload'

	browser_type '#search' look
	steps=("$(snapshot)")
	hash=$(browser_eval location.hash)
	browser_open "page.html$hash"
	assert_eq "$(snapshot)" "${steps[0]}" 'the view from its link'

	for hash in 'tab=compare&pair=1&call=99999999&thread=-1&view=x_1&scroll=1e999' \
		'tab=flame&path=9999.1&zoom=5_-5&period=true&view=9_1&wait=1&func=%' \
		'tab=compare&pair=3_4&call=900&measuring=end&folded=0_7&rows=0&help=1'; do
		browser_open "page.html#$hash"
		assert_page 'performance.getEntriesByName("usable").length === 1'
	done
	assert_quiet
}

test_panel()
{
	local call typical

	open_planted
	call=$(ptdev-ctl decode "${input[@]}" --json --function rebuild_index |
		jq -c 'select(.function == "rebuild_index")')
	click_text '.path .link' rebuild_index
	assert_selected rebuild_index
	assert_text .fact-length "$(reported rebuild_index '"\(.total) ticks, self \(.self)"')"
	assert_text .fact-when "$(jq -r --argjson call "$call" '($call.start_ns - .capture.start_ns) |
		"\(.) to \(. + $call.duration_ns)"' report.json)"
	assert_text .fact-source "planted.c:*, called at planted.c:$(line_of 'the rare call')"
	assert_text '.callers .link' $'query\nhandle_request\nmain\n*'
	assert_text '.callees li' "sort_entries20 ×, $(reported sort_entries .total)"

	click_text '.callers .link' handle_request
	assert_text .fact-length "$(reported handle_request .max) ticks*"
	browser_click '.histogram button'
	assert_selected handle_request
	assert_page '+$("rank").value > 1'
	browser_type '#rank' 1
	assert_text .fact-length "$(reported handle_request .max) ticks*"

	ptdev-ctl explain "${input[@]}" handle_request --json >explain.json
	typical=$(jq .others.p50 explain.json)
	browser_click 'aside .typical'
	assert_text .fact-length "$typical ticks*"
	browser_click 'aside .compare'
	assert_eq "$(browser_eval 'viewOf(state).scene.groups.map(group => group.rows[0][0].call.length)')" \
		"[$(jq .slow.total explain.json),$typical]" 'the calls side by side'

	browser_click '#panel .all'
	assert_text .fact-total "$(reported handle_request .total) ticks, *"
	assert_text '.callers li' "main100 ×, $(reported handle_request .total)"
	assert_quiet
}

test_measuring()
{
	local -r row='port.rowY(band, box.depth) + ROW / 2'
	local length

	open_planted
	length=$(reported handle_request .max)
	browser_click '#measure'
	# An end sticks to that of the call under the pointer.
	browser_click_at $(chart_point 'port.xOf(box.from) + 2' "$row")
	browser_click_at $(chart_point 'port.xOf(box.to) - 2' "$row")
	assert_text '#measured' "$length ticks"
	browser_keys Escape m
	browser_drag $(chart_point 100 'TOP - 5') $(chart_point 400 'TOP - 5')
	length=$(browser_eval 'Math.round(300 / new Viewport(state).scale)')
	assert_between "$(text_of '#measured' | cut -d ' ' -f 1)" $((length - 1)) $((length + 1))
	browser_keys Escape Down '[' ']'
	assert_text '#measured' "$(reported query .max) ticks"
}

test_flame_graph_and_period()
{
	open_planted
	browser_keys Down Down f 2
	assert_selected rebuild_index
	assert_text .fact-path "$(reported rebuild_index '"\(.total) ticks, *; self \(.self); 1 call"')"
	browser_click '#inverted'
	assert_eq "$(browser_eval 'viewOf(state).scene.groups[0].rows[0].slice(0, 3)
		.map(path => `${path.func.name} ${path.total}`).join("\n")')" \
		"$(query '.functions[:3][] | "\(.function) \(.self)"' report.json)" 'the widest callees'

	browser_keys 3
	browser_click '#period'
	click_text '#functions td' handle_request
	assert_between "$(text_of '.distribution h3' | cut -d ' ' -f 1)" 2 99 'calls in view'
	click_text '#functions td' sort_entries
	assert_text .fact-self "$(reported sort_entries .self) ticks, *"
	assert_quiet
}

test_inlined()
{
	trace_planted --no-truth --cyc 0 -- loop
	open_page --explain handle_request
	assert_explained handle_request
	assert_text '.path .blamed' "scan_overflow inlinedplanted.c:$(line_of 'the hot line')"
	browser_click '.path .blamed .link'
	assert_selected query

	input+=(--inlined)
	open_page --explain handle_request
	browser_click '.path .blamed .link'
	assert_selected scan_overflow
	assert_text '#panel .object' 'inlined in planted-static'
}

first_rows()
{
	text_of '#functions td:first-child' | sed -n '1,3s/ .*//p' | xargs
}

test_keys()
{
	local order

	open_planted
	browser_keys Down
	assert_selected query
	browser_keys Left
	assert_selected parse_request
	browser_keys Right Right
	assert_selected send_reply
	browser_keys Up
	assert_selected handle_request

	browser_keys Escape 3 Down Down
	assert_selected "$(jq -r '.functions[1].function' report.json)"
	assert_page 'document.activeElement.matches("tr[aria-selected=true]:focus-visible") &&
		getComputedStyle(document.activeElement).outlineStyle === "solid"'
	browser_keys Right Right
	assert_text 'th[aria-sort=descending]' calls
	order=$(ptdev-ctl report "${input[@]}" --sort calls --json | jq -r '.functions[:3][].function' | xargs)
	assert_eq "$(first_rows)" "$order"
	browser_keys 1 3
	assert_eq "$(first_rows)" "$order" 'the order after another tab'
	browser_keys r
	assert_eq "$(text_of '#functions td:first-child' | tac | sed -n '1,3s/ .*//p' | xargs)" "$order"
	browser_click 'th.calls button'
	assert_eq "$(first_rows)" "$order" 'the order after a click'

	browser_keys '?'
	assert_text '#help' '*select the parent*reverse the order*'
	browser_keys Escape e
	assert_text '#help, #explanation' ''
	# Keys that come within one frame all count.
	browser_keys '?'
	browser_eval '["Escape", "e", "?"].forEach(key =>
		document.activeElement.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true })))' \
		>/dev/null
	assert_page '$("help").open && $("explanation").checkVisibility()'
	assert_quiet
}

# In tenths: between the lightest and the darkest pixel of main's name.
name_contrast()
{
	browser_eval '{
		const port = new Viewport(state), [main] = functions.find(func => func.name === "main").boxes;
		const y = port.rowY(port.bands[0], main.depth) + 1;
		const pixels = pen.getImageData(Math.max(port.xOf(main.from), 0) + 3, y, 40, ROW - 4).data;
		const linear = value => ((value / 255 + 0.055) / 1.055) ** 2.4, levels = [];

		for (let i = 0; i < pixels.length; i += 4)
			levels.push(0.05 + 0.2126 * linear(pixels[i]) + 0.7152 * linear(pixels[i + 1]) +
				    0.0722 * linear(pixels[i + 2]));
		return Math.floor(10 * Math.max(...levels) / Math.min(...levels));
	}'
}

test_legibility()
{
	local scheme name

	name=$(printf 'very_long_name_%.0s' {1..20})
	objcopy --strip-debug --redefine-sym "sort_entries=$name" "$WORKLOADS/planted-static" long
	PLANTED=$PWD/long open_planted
	browser_type '#search' '  hash_key '
	assert_text '#matches' '800 calls*'
	for scheme in dark light; do
		browser_scheme "$scheme"
		assert_between "$(name_contrast)" 45 '' "the contrast in the $scheme scheme"
	done

	browser_open "$ALL_ROWS"
	assert_text '#functions tbody tr:first-child' "$name long*"
	assert_page 'innerWidth === 1280 && innerHeight === 720 &&
		[$("functions"), ...document.querySelectorAll("td")]
			.every(node => node.scrollWidth <= node.clientWidth)'

	PLANTED=$WORKLOADS/fibonacci trace_planted --no-truth --cyc 0 -- 20
	open_page
	browser_keys 2
	browser_drag $(chart_point 'port.width + 11' 'TOP + 9') \
		$(chart_point 'port.width + 11' 'port.height - 1')
	assert_page '(port => port.scroll > 0 && port.scroll === port.contentHeight - port.room)
		(new Viewport(state))'
}

test_names_stay_text()
{
	local -r markup='<img src=x onerror=alert(1)>&call=0#'
	local tab

	trace_hostile 100 8 4
	open_page
	assert_eq "$(text_of '.blamed button')" "$HOSTILE"
	browser_type '#search' '[31m'
	assert_selected "$UNPRINTABLE_SHOWN"
	browser_type '#search' "$HOSTILE"
	browser_go refresh
	assert_selected "$HOSTILE"
	browser_click_at $(selected_point)
	browser_act pointer '{ "type": "pointerMove", "origin": "pointer", "x": 1, "y": 0 }'
	assert_eq "$(text_of '#tooltip b')" "$HOSTILE"
	for tab in flame functions; do
		browser_click "#tab-$tab"
		assert_selected "$HOSTILE"
	done
	browser_type '#search' "$markup"
	wait_for_url
	assert_page '!/[<>"]/.test(location.hash)'
	browser_go refresh
	assert_eq "$(browser_eval '$("search").value')" "$markup"
	assert_page 'document.scripts.length === 2 && !document.images.length'
	assert_quiet
}

test_threads_by_their_samples()
{
	need_corpus
	input=("$CORPUS/perf-callgraph-systemwide/perf.data")
	open_page
	text_of '#panel .threads li > .faint' | cut -d ' ' -f 1 >samples
	sort -c -rn samples
	assert_eq "$(wc -l <samples)" "$(jq .capture.threads report.json)" threads
	assert_eq "$(($(paste -s -d + samples)))" "$(jq .capture.samples report.json)" samples
	browser_open "$ALL_ROWS"
	assert_table_is report.json 2
	assert_quiet
}

tap_main "$@"
