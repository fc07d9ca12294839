#!/bin/sh
# Installs or upgrades a Baton witness on a Linux host with systemd. Run it as root, with the
# program gossip, fleet.yaml and the witness's other files beside it. The folder identity is
# needed only the first time, and after the certificate has changed.
set -eu
cd "$(dirname "$0")"

needed="gossip fleet.yaml witness.yaml baton-witness.service"
if [ -e identity ] || [ ! -e /etc/baton/identity/tls.key ]; then
	needed="$needed identity/tls.key identity/tls.crt"
fi
for file in $needed; do
	[ -f "$file" ] || { echo "Copy $file to $PWD first. Nothing was changed." >&2; exit 1; }
done

id baton >/dev/null 2>&1 || useradd --system --no-create-home baton
install -D -t /usr/local/bin gossip

# The owner of the host may have edited these in place.
for file in /etc/baton/fleet.yaml /etc/baton/witness.yaml /etc/systemd/system/baton-witness.service; do
	if [ -e "$file" ] && ! cmp -s "$file" "${file##*/}"; then
		cp -p "$file" "$file.old"
		echo "Kept the earlier $file as $file.old, as it may have edits of yours."
	fi
	install -D -m 644 "${file##*/}" "$file"
done

if [ -e identity ]; then
	install -D -m 600 -o baton -t /etc/baton/identity identity/tls.key identity/tls.crt
	rm -f identity/tls.key* identity/tls.crt*
	rmdir identity || true
fi

systemctl daemon-reload
systemctl enable baton-witness
systemctl restart baton-witness
echo "The witness has been started. Its log: journalctl -u baton-witness"
