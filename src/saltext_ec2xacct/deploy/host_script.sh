#!/bin/sh
# Makes this host a Salt minion, and reports its new public key to the master through AWS.
# shellcheck disable=SC1003,SC1112,SC2016,SC2088,SC2089,SC2090 # The settings are text, not code.
set -eu
umask 022
PATH=$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

# Run Command gives the millisecond of its sending, and the second at which the master gives up.
sent=${1:-} expiry=${2:-}

# SETTINGS

state=/var/lib/ec2xacct
log=/var/log/ec2xacct-deploy.log
# A package would stop to ask about an /etc/salt/minion that was there before it. This sorts
# first, so that a minion which the installer starts has the settings that it will have later.
staged=/etc/salt/minion.d/00-ec2xacct.conf
key=-
work=

fail() {
    echo "$1"
    exit 1
}

has() {
    command -v "$1" >/dev/null
}

# A script of the user's own may have printed the private key.
last_lines() {
    sed /-----/d "$pki_dir/minion.pem" 2>/dev/null | grep -avFf - "$log" | tail -n 20 | cut -c 1-200
}

report() {
    line="ec2xacct $marker $1 $key"
    text=$(
        [ "$1" != failed ] || last_lines | sed "s/^/ec2xacct $marker log /"
        printf '\n%s %s' "$line" "$(printf %s "$line" | sha256sum | cut -c 1-16)"
    )
    if [ "$method" = ssm ]; then
        printf '%s\n' "$text" >&3
        return
    fi
    # Twice, since a kernel message can land in a line. On RHEL, only ttyS0 reaches EC2.
    for device in /dev/console /dev/ttyS0 /dev/console /dev/ttyS0; do
        [ ! -w "$device" ] || printf '\n%s\n' "$text" >>"$device" || :
    done
}

finish() {
    status=$?
    set +e
    [ -z "$work" ] || rm -rf "$work"
    if [ "$status" = 0 ]; then report ready; else report failed; fi
    exit "$status"
}

# The SSM agent registers while cloud-init may still be installing packages, and holds their lock.
await_cloud_init() {
    waited=0
    while [ -e /run/cloud-init/status.json ] && [ ! -e /run/cloud-init/result.json ]; do
        [ "$waited" != 0 ] || echo "Waiting for cloud-init to end."
        [ "$waited" != 300 ] || break
        waited=$((waited + 1))
        sleep 1
    done
}

# SSM can deliver a command an hour late, when the key that it would replace is in use.
refuse_if_late() {
    [ "$(date +%s)" -le "$expiry" ] ||
        fail "By this host's clock, $(date -u), deploy_timeout has passed. Nothing was changed."
    latest=$(cat "$state/sent" 2>/dev/null) || :
    [ "${latest:-0}" -le "$sent" ] || fail "A later deploy has run here. Nothing was changed."
    echo "$sent" >"$state/sent"
}

minion_service() {
    if has systemctl && systemctl cat salt-minion >/dev/null 2>&1; then
        [ "$1" = stop ] || run systemctl enable salt-minion
        run systemctl "$1" salt-minion
    elif [ -x /etc/init.d/salt-minion ]; then
        run /etc/init.d/salt-minion "$1"
    elif [ "$1" = start ]; then
        run salt-minion --daemon
    fi
}

public_key() {
    openssl rsa -in "$pki_dir/minion.pem" -pubout 2>/dev/null | sed /-----/d | tr -d '\n'
}

# Only this deploy's own key is kept. One that came with the image is on every host made from it.
make_key() {
    [ "$(cat "$state/key" 2>/dev/null)" != "$deploy" ] || [ -z "$(public_key)" ] || return 0
    mkdir -p "$pki_dir"
    chmod 700 "$pki_dir"
    rm -f "$pki_dir/minion.pem" "$pki_dir/minion.pub" "$pki_dir/minion_master.pub"
    (umask 277 && openssl genrsa -out "$pki_dir/minion.pem" "$keysize")
    openssl rsa -in "$pki_dir/minion.pem" -pubout -out "$pki_dir/minion.pub"
    echo "$deploy" >"$state/key"
}

# Writes text to a file, and keeps what the file held before the first deploy.
put() {
    [ ! -f "$2" ] || [ -f "$2.orig" ] || cp -p "$2" "$2.orig"
    printf %s "$1" >"$2"
}

download() {
    if has curl; then
        run curl -fsSL --retry 5 --connect-timeout 20 -o "$1" "$url"
    else
        run wget -nv --tries 5 --timeout 20 -O "$1" "$url"
    fi || fail "Cannot download bootstrap_url. This host needs curl or wget, and a route to it."
    found=$(sha256sum <"$1" | cut -c 1-64)
    [ "${sha256:-$found}" = "$found" ] ||
        fail "The file at bootstrap_url has the SHA-256 $found, which is not bootstrap_sha256."
}

install_salt() {
    work=$(mktemp -d "$state/work.XXXXXX")
    if [ -n "$script" ]; then
        # Scripts that were written for SSH look for these beside themselves.
        cp "$pki_dir/minion.pem" "$pki_dir/minion.pub" "$work"
        printf %s "$minion" >"$work/minion"
        printf %s "$grains" >"$work/grains"
        printf %s "$script" >"$work/deploy.sh"
        chmod 700 "$work/deploy.sh"
        run "$work/deploy.sh" "$@" || fail "The deploy script ended with status $?."
    elif ! has salt-minion; then
        download "$work/bootstrap-salt.sh"
        run sh "$work/bootstrap-salt.sh" "$@" || fail "The installer ended with status $?."
    fi
    has salt-minion || fail "The installer left no salt-minion on the PATH."
    [ "$(public_key)" = "$key" ] || fail "The installer replaced the minion's key."
}

exec 3>&1 </dev/null
trap finish EXIT
trap 'exit 1' HUP INT TERM
mkdir -p "$state" /etc/salt/minion.d
# Run Command may deliver this script twice at once.
exec 9>"$state/lock"
! has flock || flock 9
(umask 077 && : >"$log")
exec >>"$log" 2>&1

[ "$method" != ssm ] || await_cloud_init
instance_id=$(cat /var/lib/cloud/data/instance-id 2>/dev/null) || :
if [ -n "$id_prefix" ]; then
    [ -n "$instance_id" ] || fail "cloud-init has not recorded the instance's id."
    marker=$instance_id
    minion="${minion}id: \"$id_prefix$instance_id\"
"
fi
deploy="$marker $instance_id"
revision="$deploy $(sha256sum <"$0")"
has openssl || fail "The image needs openssl, to make the minion's key."

if [ "$(cat "$state/finished" 2>/dev/null)" = "$revision $(public_key)" ]; then
    key=$(public_key)
else
    [ "$method" != ssm ] || refuse_if_late
    minion_service stop || :
    make_key
    key=$(public_key)
    report started
    printf %s "$minion" >"$staged"
    [ -z "$grains" ] || put "$grains" /etc/salt/grains
    [ -z "$master_sign" ] || put "$master_sign" "$pki_dir/master_sign.pub"
    install_salt "$@"
    put "$minion" /etc/salt/minion
    rm -f "$staged"
    echo "$revision $key" >"$state/finished"
fi
minion_service start
