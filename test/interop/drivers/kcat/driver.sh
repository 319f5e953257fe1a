#!/bin/sh
# Drives kcat. The commands are described in ../README.md.
set -eu
action=$1 bootstrap=$2 topic=$3
shift 3

# With -Z an empty value is sent as a tombstone, and a tombstone is printed as NULL.
consume() {
	records=$(kcat -b "$bootstrap" -q -Z -f '%o:%k=%s\n' -X fetch.wait.max.ms=10 "$@")
	[ -z "$records" ] || printf '%s\n' "$records" | sed 's/=NULL$//'
}

case $action in
produce)
	sed '/=/!s/$/=/' | kcat -P -b "$bootstrap" -t "$topic" -p 0 -Z -K= -z "$1" -X linger.ms=200
	;;
read)
	fetch_bytes=$1
	shift 2 # kcat finds the end itself.
	for start; do
		echo "from $start"
		consume -C -t "$topic" -p 0 -o "$start" -e -X max.partition.fetch.bytes="$fetch_bytes"
	done
	;;
group)
	consume -G "$1" -c "$3" -X auto.offset.reset=earliest "$topic"
	;;
esac
