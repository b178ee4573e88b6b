#!/usr/bin/env bats
# make bundle, and the bundle in a root with only the C library and a shell: no /proc, /dev, /etc, /tmp or environment.
# shellcheck disable=SC2154 # the helpers set top, cases and stderr

load helpers
load roots

# With the programs under test as they are, whatever flags built them.
setup_file() {
    local build
    need_program patchelf
    build=$(realpath --relative-to="$top" "${DTF_BIN:-$top/build/bin}/..")
    archive=$top/$(env -u MAKEFLAGS make -C "$top" --old-file=all --old-file="$build/settings" BUILD="$build" make-bundle |
        grep '\.tar\.gz$')
    export archive bundle="$BATS_FILE_TMPDIR/a bundle"
    mkdir "$bundle"
    tar -xf "$archive" --strip-components=1 -C "$bundle"
}

make_bare_root() {
    need_root
    make_root root "libc6:$(dpkg --print-architecture)" dash
    mkdir root/opt
    cp -al "$bundle" root/opt
    cp -r "$cases/conv" root/case
    train=("/opt/a bundle/bin/dtf-run" /case/graph.json --ps 1 --workers 2)
}

@test "the bundle is under 50 MB, and has a notice for each library but none of the host's own" {
    (($(stat -c %s "$archive") < 50000000))
    cd "$bundle"
    same "$(basename -a lib/dtf/{libraries,spare}/* | sort)" "$(cut -f 1 licences/INDEX.txt | sort)"
    for notice in $(cut -f 2 licences/INDEX.txt) common-licenses/LGPL-2.1 ../share/doc/dtf/LICENSE; do
        grep -qi copyright "licences/$notice"
    done
    same "$(find . -regextype egrep -regex '.*/(ld-linux|lib(c|m|mpi)\.so|libcu(da|blas|dnn)|libnccl|libnv).*')" ""
    same "$(basename -a lib/dtf/*.so)" "$(cd "${DTF_BIN:-$top/build/bin}/../lib/dtf" && find cuda.so mpi.so 2>/dev/null)"
}

@test "it trains a conformance case on a local cluster, with only the C library and a shell" {
    make_bare_root
    same "$(find root -maxdepth 1 -type d | sort | xargs)" "root root/case root/opt root/usr"
    flags=(--ps 1 --workers 2 --threads 1 --init init.safetensors --export out.safetensors --log-every 1 --json)
    exits 0 env -i "$(command -v chroot)" root /bin/sh -c 'cd case && "../opt/a bundle/bin/dtf-run" graph.json "$@"' sh "${flags[@]}"
    same "$(field start '.tasks | length')" 3
    same "$(jq -s --slurpfile theirs "$cases/conv/expected.jsonl" '[., $theirs] | map(map(select(.event == "step").loss))
        | transpose | length > 5 and all(.[0] / .[1] - 1 | fabs < 2e-4)' <<<"$output")" true

    mv root/case/out.safetensors bundled.safetensors
    (cd root/case && exits 0 dtf-run graph.json "${flags[@]}")
    cmp bundled.safetensors root/case/out.safetensors
}

@test "its C++ library serves only where the host's is missing or too old" {
    [[ -n $(find "$bundle" -name 'libdnnl.so*') ]] || skip "the bundle has no oneDNN"
    make_bare_root
    spare='/opt/a bundle/lib/dtf/spare/libstdc++.so.6'
    loads root "${train[@]}" >missing.txt
    grep -q libraries/libdnnl missing.txt
    grep -q libraries/libopenblas missing.txt
    same "$(grep -F libstdc++ missing.txt)" "$spare"

    make_root root libstdc++6 libgcc-s1
    loads root "${train[@]}" >present.txt
    grep -q libraries/libdnnl present.txt
    same "$(grep spare present.txt)" ""

    hosts=root$(grep -F libstdc++ present.txt)
    rm "$hosts"
    cc -shared -xc /dev/null -Wl,-soname,libstdc++.so.6,--version-script=<(echo 'GLIBCXX_3.4 {};') -o "$hosts"
    loads root "${train[@]}" >old.txt
    grep -q libraries/libdnnl old.txt
    same "$(grep -F libstdc++ old.txt)" "$spare"
}

@test "its GPU check runs from another folder, and without a GPU says that it skipped" {
    [[ -f $bundle/lib/dtf/cuda.so ]] || skip "the bundle has no GPU back end"
    CUDA_VISIBLE_DEVICES='' run "$bundle/check-gpu"
    contains "${output,,}" skipped
    [[ ${output,,} != *passed* ]]
}

@test "on a whole host it works through a link, whatever LD_LIBRARY_PATH offers, and with the host's MPI" {
    ln -s "$bundle/bin/dtf-run" run
    mkdir other
    echo "not a library" >other/libjansson.so.4
    LD_LIBRARY_PATH=$PWD/other run -127 dtf-run --version
    LD_LIBRARY_PATH=$PWD/other exits 0 ./run "$bundle/share/dtf/examples/cluster/graph.json" --ps 1 --workers 2 --json
    same "$(field step '.metrics.slope * 1000 | round')" 2000
    exits 0 mpirun --allow-run-as-root --oversubscribe -n 2 ./run "$small" --cluster mpi --mode allreduce \
        --set train.collective=mpi
}
