#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-or-later
#
# The HTML export in headless Chromium. A browser is slow to start, so all share one.
# shellcheck source=selftests/lib/tap.sh
. "${0%/*}/../lib/tap.sh"
# shellcheck source=selftests/lib/views.sh
. "$ROOT/selftests/lib/views.sh"

# shellcheck source=selftests/lib/browser.sh
. "$ROOT/selftests/lib/browser.sh"

open_export()
{
	ptdev-ctl report "${input[@]}" --json >report.json 2>/dev/null
	ptdev-ctl export "${input[@]}" --format html -o page.html 2>/dev/null
	browser_open page.html
}

# The only request is for the page itself.
assert_quiet()
{
	assert_eq "$(browser_console)" '' 'the console'
	assert_eq "$(browser_requests | grep -v '^data:')" "file://$PWD/page.html" requests
}

text_of()
{
	browser_eval "document.querySelector('$1').textContent"
}

# The middle of the selected call on the screen, as "X Y".
selected_point()
{
	browser_eval '(({ selected: box, scroll }, { x, y }) => [
		x + chart.xOf(box.start + box.length / 2),
		y + TOP + box.group.top - scroll + HEADING + (box.depth + 0.5) * ROW,
	].map(Math.round).join(" "))(chart.scene, chart.canvas.getBoundingClientRect())'
}

try_search_click_and_zoom()
{
	local x y before

	browser_type '#search' hash_
	assert_eq "$(text_of '#matches')" '1 of 800, longest first'
	browser_type '#search' "$HOSTILE"
	assert_eq "$(text_of '#details b')" "$HOSTILE"

	read -r x y <<<"$(selected_point)"
	browser_click_at "$x" $((y - 20))
	assert_eq "$(text_of '#details b')" query
	before=$(browser_eval 'Math.round(chart.span)')
	browser_wheel_at "$x" "$y" -400
	assert_between "$(browser_eval 'Math.round(chart.span)')" 1 $((before / 2)) 'the span'
	browser_click '#zoom-all'
	assert_eq "$(browser_eval 'chart.span')" "$(jq .total report.json)"
}

try_trace()
{
	trace_hostile 100 8 4
	open_export
	assert_eq "$(text_of '.cause .blamed button')" "$HOSTILE"
	assert_eq "$(text_of '#details b')" handle_request
	assert_eq "$(browser_eval 'document.scripts.length')" 2
	assert_eq "$(browser_eval 'scenes.timeline.boxes.length')" \
		"$(jq '[.functions[].calls] | add' report.json)" calls
	try_search_click_and_zoom

	browser_click '#tab-flame'
	assert_eq "$(browser_eval 'chart.scene.length')" "$(jq .total report.json)"
	browser_type '#search' '[31m'
	assert_eq "$(text_of '#details b')" "$UNPRINTABLE_SHOWN"
	browser_click '#tab-functions'
	browser_click '#functions td'
	assert_eq "$(text_of '#matches')" '1 of 80, longest first'
	assert_quiet
}

try_samples()
{
	input=("$CORPUS/perf-callgraph-systemwide/perf.data")
	open_export
	assert_eq "$(browser_eval 'chart.scene.length')" "$(jq .capture.samples report.json)"
	browser_click '#tab-timeline'
	assert_eq "$(browser_eval 'chart.scene.groups.length')" "$(jq .capture.threads report.json)"
	assert_quiet
}

test_page()
{
	defer browser_stop
	browser_start
	try_trace
	[[ ! -d $CORPUS ]] || try_samples
}

tap_main "$@"
