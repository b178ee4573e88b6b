#!/usr/bin/env bats
# dtf keeps within what its control groups allow. They are mock trees, in a mount namespace of the test's own.
# shellcheck disable=SC2154 # the helpers set variables

load helpers

setup() {
    setup_scratch
    mkdir tree
    unshare -rm mount --bind tree /sys/fs/cgroup || skip "this needs a mount namespace"
    # shellcheck disable=SC2016 # the inner shell expands them
    confined=(unshare -rm sh -c 'mount --bind tree /sys/fs/cgroup && mount --bind groups /proc/$$/cgroup && exec "$@"' -)
}

# put FILE TEXT
put() {
    mkdir -p "tree/$(dirname "$1")"
    echo "$2" >"tree/$1"
}

cores() {
    "${confined[@]}" dtf-inspect devices --json | jq '.devices[0].cores'
}

@test "the least CPU quota along the path counts, in either version of cgroups" {
    printf '4:cpu,cpuacct:/pod/job\n0::/slice/unit\n' >groups
    local all place
    all=$(cores)
    ((all >= 2)) || skip "this needs two cores"
    for place in '' pod pod/job other; do
        put "cpu/$place/cpu.cfs_period_us" 50000
        put "cpu/$place/cpu.cfs_quota_us" -1
    done
    for place in '' slice slice/unit other; do put "$place/cpu.max" 'max 50000'; done
    put cpu/other/cpu.cfs_quota_us 50000
    put other/cpu.max '50000 50000'
    same "$(cores)" "$all"
    for place in '' pod pod/job; do
        put "cpu/$place/cpu.cfs_quota_us" 20000
        same "$(cores)" 1
        put "cpu/$place/cpu.cfs_quota_us" 75000
    done
    for place in '' slice slice/unit; do
        put "$place/cpu.max" '50000 50000'
        same "$(cores)" 1
        put "$place/cpu.max" '75000 50000'
    done
    same "$(cores)" 2
}

@test "so does the least limit on memory, even one that is above a container's view" {
    printf '4:hugetlb,memory:/pod/job\n0::/slice/unit\n' >groups
    echo '{"nodes": [{"name": "v", "op": "Variable", "shape": [8000000]}, {"name": "s", "op": "Sum", "inputs": ["v"]}]}' >graph.json
    local run=("${confined[@]}" dtf-run graph.json --fetch s) limit
    put memory/pod/job/memory.limit_in_bytes 9223372036854771712
    put slice/unit/memory.max max
    exits 0 "${run[@]}"
    for limit in memory/pod/memory.limit_in_bytes=20000000 slice/memory.max=20000000 \
        'memory/pod/job/memory.stat=hierarchical_memory_limit 20000000'; do
        put "${limit%=*}" "${limit#*=}"
        refuses 'has 20 MB free' "${run[@]}"
        rm "tree/${limit%=*}"
    done
}
