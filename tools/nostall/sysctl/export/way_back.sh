#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
# Takes back a playbook of `nostall sysctl export`, from what lies beside this file (format 1):
# names, of its files; old/ and new/, those files before and after it; and values, from before it.
set -eu
cd "$(dirname "$0")"
folder=/etc/sysctl.d

same() {
	[ -e "$2" ] && [ "$(cat "$1")" = "$(cat "$2")" ]
}

while read -r name; do
	if [ "${1-}" != --force ] && [ -e "new/$name" ] && [ -e "$folder/$name" ] &&
		! same "$folder/$name" "new/$name" && ! same "$folder/$name" "old/$name"; then
		echo "$folder/$name was edited since. To discard that, add -e nostall_force=true" >&2
		exit 1
	fi
done <names

while read -r name; do
	if [ -e "old/$name" ] || [ -L "old/$name" ]; then
		rm -f "$folder/.nostall-partial"
		cp -a "old/$name" "$folder/.nostall-partial"
		mv -f "$folder/.nostall-partial" "$folder/$name"
	else
		rm -f "$folder/$name"
	fi
done <names

script=/etc/nostall/large-buffers.sh
unit=nostall-large-buffers.service
if [ -e $script ]; then
	sh $script
	grep -qs -D skip '^#with-patch:' "$folder"/*.conf ||
		rm -f /etc/systemd/system/sysinit.target.wants/$unit /etc/systemd/system/$unit $script
fi

# Keys bound one another and reset one another, so one pass can fall short.
for _ in 1 2 3 4 5; do
	wrong=
	while read -r key value; do
		if [ -e "$key" ] && [ "$(cat "$key")" != "$value" ]; then
			wrong="$wrong $key"
			(printf '%s\n' "$value" >"$key") 2>/dev/null || true
		fi
	done <values
	if [ -z "$wrong" ]; then
		mv "$PWD" "$PWD.done"
		rm -r "$PWD.done"
		exit
	fi
done
echo "The files are back, but not$wrong. The old values are in $PWD/values" >&2
exit 1
