#!/usr/bin/env bats
# contrib/kubernetes, against a real API server and job controller. The tests play the kubelet and the cluster's DNS:
# each pod that the API server has becomes a host, on which container.py starts it.
# shellcheck disable=SC2154 # the helpers set variables

load helpers
load hosts
load launchers

manifests=$top/contrib/kubernetes
server=https://127.0.0.1:6443 # in the switch's namespace

setup_file() {
    make -C "$top" --old-file all install BUILD="$(dirname "${DTF_BIN:-$top/build/bin}")" PREFIX=/usr/local \
        DESTDIR="$BATS_FILE_TMPDIR/image"
}

setup() { setup_scratch; }
teardown() { end_network; }

kube() {
    (on switch kubectl --kubeconfig kubeconfig "$@")
}

as_json() {
    kube patch --local --filename "$1" --type merge --patch '{}' --output json
}

start_kubernetes() {
    need_program bwrap
    need_tool etcd kubernetes-server kubernetes-client
    start_network
    openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1 \
        -keyout tls.key -out tls.crt 2>/dev/null
    echo "$DTF_TOKEN,admin,1,system:masters" >tokens.csv
    jq -n --arg server "$server" --arg token "$DTF_TOKEN" '{apiVersion: "v1", kind: "Config", "current-context": "test",
        clusters: [{name: "test", cluster: {$server, "certificate-authority": "tls.crt"}}],
        users: [{name: "test", user: {$token}}],
        contexts: [{name: "test", context: {cluster: "test", user: "test"}}]}' >kubeconfig
    start etcd on switch etcd --data-dir etcd --unsafe-no-fsync
    start api on switch kube-apiserver --etcd-servers http://127.0.0.1:2379 --bind-address 127.0.0.1 \
        --advertise-address 10.77.0.254 --service-cluster-ip-range 10.78.0.0/24 --token-auth-file tokens.csv \
        --tls-cert-file tls.crt --tls-private-key-file tls.key --service-account-issuer "$server" \
        --service-account-key-file tls.key --service-account-signing-key-file tls.key
    patience=$((3 * patience)) wait_until is_ready
    start controller on switch kube-controller-manager --kubeconfig kubeconfig --controllers job --leader-elect=false \
        --secure-port 0
    kube create serviceaccount default
    kube label namespace default pod-security.kubernetes.io/enforce=restricted
    kube apply --validate=strict --filename "$manifests/shared.yaml"
    kube patch secret dtf-token --patch "{\"stringData\": {\"token\": \"$(openssl rand -hex 32)\"}}"
    kube get secrets --output json >secrets.json
    declare -gA addresses=() pod_names=()
}

is_ready() {
    sleep 0.5
    kube get --raw /readyz &>/dev/null && kube get namespace default &>/dev/null
}

# fetch_pod HOST_NAME: the pending pod of that host name, into HOST_NAME.json.
fetch_pod() {
    sleep 0.2
    kube get pods --output json |
        jq -e --arg name "$1" '.items[] | select(.spec.hostname == $name and .status.phase == "Pending")' >"$1.json"
}

# start_pod HOST_NAME: as the process HOST_NAME, at a new address.
start_pod() {
    wait_until fetch_pod "$1"
    local name pod
    pod=$(jq -r .metadata.name "$1.json")
    pod_names[$1]=$pod
    add_host "host-$pod"
    addresses[$(jq -r '[.spec.hostname, .spec.subdomain // empty] | join(".")' "$1.json")]=$address
    for name in "${!addresses[@]}"; do publish "$name" "${addresses[$name]}"; done
    start "$1" on "host-$pod" python3 "$top/test/slow/container.py" "$1.json" secrets.json "$BATS_FILE_TMPDIR/image"
    kube patch pod "$pod" --subresource status --patch '{"status": {"phase": "Running"}}'
}

# signal_pod SIGNAL HOST_NAME: to the container's first process.
signal_pod() {
    kill "-$1" "$(pgrep --parent "${pids[$2]}")"
}

# pod_ends CODE HOST_NAME: and the API server is told.
pod_ends() {
    patience=$((5 * patience)) finish_with "$1" "$2"
    kube patch pod "${pod_names[$2]}" --subresource status --patch "$(jq --argjson code "$1" '{status: {
        phase: (if $code == 0 then "Succeeded" else "Failed" end),
        containerStatuses: [.spec.containers[] | {name, image, state: {terminated: {exitCode: $code}}}]}}' "$2.json")"
}

# passes_probes HOST_NAME
passes_probes() {
    local url urls
    urls=$(jq -er --arg host "${addresses[$1.dtf]}" '.spec.containers[0] | .ports as $ports |
        (.startupProbe, .readinessProbe, .livenessProbe).httpGet | . as $get |
        "http://\($host):\($ports[] | select(.name == $get.port).containerPort)\(.path)"' "$1.json")
    same "$(wc -l <<<"$urls")" 3
    for url in $urls; do (on switch curl --silent --fail --noproxy '*' --max-time 10 "$url"); done
}

@test "the jobs' pods train the MLP, through a ps pod's death and worker 0's eviction, and the jobs complete" {
    start_kubernetes
    # kubectl validates a List by itself, so the server is shown its items one by one.
    as_json "$manifests/jobs.yaml" >items.json
    kube apply --validate=strict --dry-run=server --filename items.json
    run ! kube apply --validate=strict --dry-run=server --filename <(sed s/subdomain/subdomian/ items.json)
    contains "$output" 'strict decoding error: unknown field "spec.template.spec.subdomian"'
    kube apply --validate=strict --warnings-as-errors --filename "$manifests/jobs.yaml"

    pods=(dtf-worker-0 dtf-worker-1 dtf-ps-0)
    for pod in "${pods[@]}"; do start_pod "$pod"; done
    # The names that start_pod publishes are those that this service would.
    same "$(kube get service dtf --output json | jq -c '.spec | [.clusterIP, .publishNotReadyAddresses]')" '["None",true]'
    selector=$(kube get service dtf --output json | jq -r '.spec.selector | to_entries | map("\(.key)=\(.value)") | join(",")')
    same "$(kube get pods --selector "$selector" --output name | wc -l)" 3

    wait_for_event dtf-worker-0 '.event == "checkpoint"'
    signal_pod KILL dtf-ps-0
    pod_ends 137 dtf-ps-0
    for pod in dtf-worker-{0,1}; do passes_probes "$pod"; done
    start_pod dtf-ps-0
    wait_for_event dtf-worker-0 '.event == "recovered" and .lost == "/job:ps/task:0"'
    goes_on dtf-worker-0 # past the steps that were taken back

    signal_pod TERM dtf-worker-0
    for pod in "${pods[@]}"; do pod_ends 143 "$pod"; done
    saved_last_step dtf-worker-0
    saved=$(last_step dtf-worker-0 checkpoint)
    for pod in "${pods[@]}"; do start_pod "$pod"; done
    for pod in "${pods[@]}"; do pod_ends 0 "$pod"; done
    same "$(last_step dtf-worker-0 start)" "$saved"
    has_learnt dtf-worker-0
    [ -f volumes/dtf-shared/checkpoints/ckpt-6000/manifest.json ]
    kube wait --for condition=Complete job/dtf-worker job/dtf-ps --timeout "${patience}s"
}

@test "a mistake in the command fails the jobs at once" {
    start_kubernetes
    sed 's/fashion-mnist/absent/' "$manifests/jobs.yaml" | kube apply --filename -
    for pod in dtf-worker-{0,1} dtf-ps-0; do start_pod "$pod"; done
    # The controller deletes a failed job's other pods, so only one of each can be reported.
    patience=$((5 * patience)) finish_with 2 dtf-worker-1
    for pod in dtf-worker-0 dtf-ps-0; do pod_ends 2 "$pod"; done
    kube wait --for condition=Failed job/dtf-worker job/dtf-ps --timeout "${patience}s"
}

@test "pods made from the TFJob's templates, as the operator would, are accepted and train the MLP" {
    start_kubernetes
    as_json "$manifests/tfjob.yaml" | jq '
        .metadata.name as $job |
        [.spec.tfReplicaSpecs | to_entries[] | (.key | ascii_downcase) as $type | .value | range(.replicas) as $index |
            {$type, $index, name: "\($job)-\($type)-\($index)", spec: .template.spec}] |
        (reduce .[] as $replica ({}; .[$replica.type] += ["\($replica.name):2222"])) as $cluster |
        {apiVersion: "v1", kind: "List", items: map(({$cluster, task: {type, index}} | tojson) as $value |
            {apiVersion: "v1", kind: "Pod", metadata: {name}, spec: (.spec + {hostname: .name, restartPolicy: "Never"} |
                (.containers[] | select(.name == "tensorflow")).env += [{name: "TF_CONFIG", $value}])})}' |
        kube apply --validate=strict --warnings-as-errors --filename -
    for pod in dtf-{evaluator-0,ps-0,worker-0,worker-1,chief-0}; do start_pod "$pod"; done
    for pod in dtf-{chief-0,evaluator-0,ps-0,worker-0,worker-1}; do pod_ends 0 "$pod"; done
    has_learnt dtf-chief-0
    has_event dtf-evaluator-0 '.event == "eval" and .step == 6000'
}

@test "the Dockerfile's last stage names the package of every library that the programs link" {
    local library package stage count=0
    stage=$(tac "$top/contrib/docker/Dockerfile" | sed '/^FROM/q')
    while read -r library; do
        package=$(dpkg-query --search "*-linux-gnu/$library" | head -n 1 | cut -d : -f 1)
        # libcurl comes in two flavours, and the image is built with the first.
        [[ $package == libc6 ]] || contains "$stage" " ${package/libcurl3-gnutls/libcurl4} "
        count=$((count + 1))
    done < <(objdump --private-headers "$BATS_FILE_TMPDIR"/image/usr/local/bin/* | awk '$1 == "NEEDED" { print $2 }' | sort -u)
    ((count > 5))
}
