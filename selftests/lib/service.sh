# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# For suites that drive the service. Source it after recorder.sh.

# For wait_until: in a guest, ten new processes a second would keep a CPU busy.
exec {NEVER_READY}<> <(:)
sleep()
{
	read -r -t "$1" -u "$NEVER_READY" _ || :
}

# configure LINE...: writes ./ptdev.conf. The lines begin in its [service] section.
configure()
{
	printf '%s\n' '[service]' "directory = ${STORE:-$PWD}" "metrics-file = $PWD/ptdev.prom" \
		'check-interval = 1s' 'min-free = 1M' "$@" >ptdev.conf
}

reconfigure()
{
	configure "$@"
	ptdev-ctl service reload
}

# log_count TEXT: sets COUNT to the number of lines with TEXT since the service's start.
log_count()
{
	local line

	COUNT=0
	while IFS= read -r line; do
		[[ $line != *"$1"* ]] || COUNT=$((COUNT + 1))
	done <service.log
}

# logged TEXT [TIMES]
logged()
{
	log_count "$1"
	((COUNT >= ${2:-1}))
}

await_log()
{
	wait_until 120 logged "$@"
}

assert_not_logged()
{
	! logged "$1" || fail "the service said '$1'"
}

end_service()
{
	cat service.log
	ptdev-ctl service stop --config ptdev.conf
}

# Sets SERVICE to its PID. It and its recorders are gone when this half ends.
start_service()
{
	if [[ -f service.log ]]; then
		cat service.log
	else
		defer end_service
	fi
	: >service.log
	ptdev-ctl service --config "$PWD/ptdev.conf" 2>>service.log &
	SERVICE=$!
	await_log 'the service is ready'
}

kill_service()
{
	kill -KILL "$SERVICE"
	wait "$SERVICE" || :
}

# has_metric PATTERN: a line of ./ptdev.prom matches that shell pattern.
has_metric()
{
	local line lines

	mapfile -t lines <ptdev.prom || return
	for line in "${lines[@]}"; do
		# shellcheck disable=SC2053 # it is a pattern
		[[ $line != $1 ]] || return 0
	done
	return 1
}

# await_metric NAME RECORDER LABELS VALUE: LABELS is a part of the other labels, or empty.
await_metric()
{
	wait_until 120 has_metric "ptdev_$1{recorder=\"$2\",*$3*} $4"
}

await_state()
{
	await_metric recorder_state "$1" "state=\"$2\"" 1
}

# assert_files COUNT PATH...: give it a pattern, and it counts what exists.
assert_files()
{
	local path found=0

	for path in "${@:2}"; do
		[[ ! -e $path ]] || found=$((found + 1))
	done
	assert_eq "$found" "$1" "the number of files in '${*:2}'"
}

# listening_address LOG: sets ADDRESS once the server has said which port it got.
listening_address()
{
	[[ $(<"$1") =~ Listening\ on\"\ address=(127\.0\.0\.1:[0-9]+) ]] && ADDRESS=${BASH_REMATCH[1]}
}

# start_prometheus FOLDER: on loopback, scraping FOLDER through node_exporter, with our alerts.
start_prometheus()
{
	local programs

	programs=$("$ROOT/scripts/fetch-prometheus")
	touch exporter.log prometheus.log
	"$programs/prometheus-node-exporter" --web.listen-address=127.0.0.1:0 \
		--collector.disable-defaults --collector.textfile \
		--collector.textfile.directory="$1" 2>exporter.log &
	wait_until 120 listening_address exporter.log
	cat >prometheus.yml <<-END
	global: {scrape_interval: 1s, evaluation_interval: 1s}
	rule_files: ['$ROOT/packaging/alerts.yml']
	scrape_configs: [{job_name: node, static_configs: [{targets: ['$ADDRESS']}]}]
	END
	"$programs/prometheus" --web.listen-address=127.0.0.1:0 --config.file=prometheus.yml \
		--storage.tsdb.path=tsdb 2>prometheus.log &
	wait_until 120 listening_address prometheus.log
}

# prometheus_has EXPRESSION: it has a result, which is left in ./result.
prometheus_has()
{
	curl -sS --noproxy '*' --data-urlencode "query=$1" -o result "http://$ADDRESS/api/v1/query" &&
		[[ $(<result) == *'"result":[{'* ]] && return
	# With the pause of wait_until, about two questions a second.
	sleep 0.4
	return 1
}
