# For `load hosts`: hosts that are namespaces on one bridge, each with its own name, address and /etc/hosts.
# Nothing leads out of that network. Each namespace lives as long as its processes, of which one only sleeps.
# shellcheck shell=bash
# shellcheck disable=SC2154 # helpers sets the variables

is_asleep() {
    [[ $(ps -o comm= -p "${pids[$1]}") == sleep ]]
}

# on HOST COMMAND...: for `start`, or in a subshell of its own. The bridge's host is "switch", at 10.77.0.254.
on() {
    exec nsenter --target "${pids[$1]}" --user --net --mount --uts --preserve-credentials "--wdns=$PWD" "${@:2}"
}

start_network() {
    unshare --user --map-root-user --net ip link add hub type bridge 2>/dev/null ||
        skip "network namespaces are not permitted"
    echo 'hosts: files' | cat <(grep -v ^hosts: /etc/nsswitch.conf) - >nsswitch.conf
    start switch unshare --user --map-root-user --net --mount --uts sleep infinity
    wait_until is_asleep switch
    (on switch sh -ec 'ip link add hub up type bridge; ip address add 10.77.0.254/24 dev hub; ip link set lo up
        mount --bind nsswitch.conf /etc/nsswitch.conf')
    hosts_added=0
}

# For teardown. It also ends what the test's processes started in turn, all of which is in the switch's user namespace.
end_network() {
    if [[ -v hosts_added ]] && is_asleep switch; then
        ps -e -o pid=,userns= | awk -v ours="$(ps -o userns= -p "${pids[switch]}")" '$2 == ours + 0 { print $1 }' |
            xargs -r kill -KILL 2>/dev/null || true
    fi
    end_processes
}

# add_host HOST: at the next address, which it leaves in $address. It knows no other host's name yet.
add_host() {
    address=10.77.0.$((++hosts_added))
    printf '127.0.0.1 localhost\n' >"$1.hosts"
    start "$1" on switch unshare --net --mount --uts sleep infinity
    wait_until is_asleep "$1"
    (on switch ip link add "port$hosts_added" master hub up type veth peer name wire netns "${pids[$1]}")
    (on "$1" sh -ec "ip address add $address/24 dev wire; ip link set wire up; ip link set lo up
        hostname $1; mount --bind $1.hosts /etc/hosts")
}

# unplug HOST: its peers hear nothing more, not even that their connections are closed.
unplug() {
    (on "$1" ip link delete wire)
}

# publish NAME ADDRESS [HOST...]: from now on the name leads there, on those hosts or on all.
publish() {
    local file others files=(./*.hosts)
    (($# == 2)) || { files=("${@:3}") && files=("${files[@]/%/.hosts}"); }
    for file in "${files[@]}"; do
        others=$(awk -v name="$1" '$2 != name' "$file")
        printf '%s\n%s %s\n' "$others" "$2" "$1" >"$file" # in place, since it is mounted
    done
}
