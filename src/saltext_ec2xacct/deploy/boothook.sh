#!/bin/sh
# Keeps an image's minion from using its old key, until the deploy script gives it a new one.
# cloud-init runs this at every boot, so it acts only until this instance's scripts have begun.
# SETTINGS
id=$(cat /var/lib/cloud/data/instance-id) && [ -n "$id" ] || exit 0
[ ! -e "/var/lib/cloud/instances/$id/sem/config_scripts_user" ] || exit 0
! grep -qs " $id\$" /var/lib/ec2xacct/key || exit 0
[ -e "$pki_dir/minion.pem" ] || exit 0
# To wait for the stop would hold up the very boot that it is queued behind.
systemctl stop --no-block salt-minion || /etc/init.d/salt-minion stop
rm -f "$pki_dir/minion.pem" "$pki_dir/minion.pub"
