#!/usr/bin/env bats
# make install and uninstall, and completion in real shells. test/slow has the tarball, the package and the bundle.
# shellcheck disable=SC2154 # the helpers set top and stderr
# bats file_tags=slow

load helpers

# With the programs under test as they are, whatever flags built them.
make_built() {
    local build
    build=$(realpath --relative-to="$top" "${DTF_BIN:-$top/build/bin}/..")
    env -u MAKEFLAGS make -C "$top" --old-file=all BUILD="$build" "$@"
}

@test "an install works from any folder and through a link, and so do its examples" {
    make_built install DESTDIR="$PWD/a stage" PREFIX="/it's here"
    mv "a stage/it's here" "moved away"
    ln -s "moved away/bin/dtf-run" run
    examples="moved away/share/dtf/examples"
    exits 0 env PATH=/nowhere ./run "$examples/cluster/graph.json" --ps 1 --workers 2 --json
    same "$(field step '.metrics.slope * 1000 | round')" 2000
    same "$(cd "moved away/share/man" && basename -a man?/* | sort)" "$(basename -a "$top"/man/* | sort)"
    diff -r --exclude=__pycache__ "$examples" "$top/examples"
    rm "$examples/cnn/graph.json"
    "$examples/cnn/build.py"
    cmp "$examples/cnn/graph.json" "$top/examples/cnn/graph.json"
}

@test "the programs look for plug-ins in their own install" {
    make_built install PREFIX="$PWD/prefix"
    ln -s prefix/bin/dtf-run run
    mpi=(mpirun --allow-run-as-root --oversubscribe -n 2 ./run "$small" --cluster mpi --mode allreduce
        --set train.collective=mpi)
    exits 0 "${mpi[@]}"
    rm prefix/lib/dtf/mpi.so
    exits 2 "${mpi[@]}"
    contains "$stderr" "$(pwd -P)/prefix/bin/../lib/dtf/mpi.so: No such file"
}

@test "uninstall removes what was installed, and nothing else" {
    mkdir -p "my prefix"/{bin,lib,share/man/man1}
    touch "my prefix"/bin/dtf-mine
    find "my prefix" | sort >before
    make_built install PREFIX="$PWD/my prefix"
    make_built install PREFIX="$PWD/my prefix"
    env -u PYTHONDONTWRITEBYTECODE "my prefix/share/dtf/examples/cnn/build.py"
    touch "my prefix/share/dtf/examples/mlp/notes"
    make_built uninstall PREFIX="$PWD/my prefix"
    same "$(find "my prefix" | sort | comm -3 before - | tr -d '\t')" \
        "$(printf 'my prefix/share/%s\n' dtf dtf/examples dtf/examples/mlp dtf/examples/mlp/notes)"
    run -2 make_built uninstall PREFIX="$PWD/my prefix"
    contains "$output" "dtf is not installed in $PWD/my prefix"
}

@test "completion offers just the flags and verbs of --help" {
    offered() { "$1" --complete "${@:2}" | tail -n +2 | cut -f 1 | sort; }
    listed() { "$@" --help=all | sed -n '/^Example:/q; s/^  \(--[a-z_-]*\).*/\1/p; /^Also:\|^      --/p' | grep -oE -- '--[a-z_-]+' | sort; }
    for main in "$top"/cmd/dtf-*/main.c; do
        program=$(basename "${main%/*}")
        same "$(offered "$program" --)" "$(listed "$program")"
    done
    exits 2 dtf-inspect
    verbs=$(tr -d , <<<"${stderr##*: }" | xargs -n 1 | sort)
    same "$(offered dtf-inspect '')" "$verbs"
    for verb in $verbs; do
        same "$(offered dtf-inspect "$verb" --)" "$(listed dtf-inspect "$verb")"
    done
}

# completes SHELL_COMMAND FIRST_LINE: types each line and a tab at a terminal, and compares the words that result.
completes() {
    local typed expected
    mkdir -p models "my data"
    touch model.safetensors "my data/notes.txt" "my data/not this.csv"
    cp "$top/examples/mlp/graph.json" "my data/net work.json"
    cp "$top/examples/mlp/graph.json" ~/mlp.json
    echo '{"nodes": [{"name": "a;b"}, {"name": "a/c"}]}' >odd.json
    # shellcheck disable=SC2016 # for the other shell
    printf '%s\n' "$2" 'note() { echo "${*%/}" >>found; }' >keys
    while IFS='|' read -r typed expected; do
        printf '%s\t\001note \n' "$typed" >>keys
        echo "$expected" >>expected
    done <<'LINES'
dtf-run --work|dtf-run --workers
dtf-run --mode al|dtf-run --mode allreduce
dtf-run --cluster=sl|dtf-run --cluster=slurm
dtf-run --master h:1 --json --set a=b odd|dtf-run --master h:1 --json --set a=b odd.json
dtf-run --data-dir mod|dtf-run --data-dir models
dtf-run --data_dir=mod|dtf-run --data_dir=models
dtf-run --init model.|dtf-run --init model.safetensors
dtf-run --init=model.|dtf-run --init=model.safetensors
dtf-run --steps mod|dtf-run --steps mod
dtf-run my\ data/n|dtf-run my data/net work.json
dtf-run 'my data/net work.json' --fetch logi|dtf-run my data/net work.json --fetch logits
dtf-run ~/mlp.json --predict=pix|dtf-run HOME/mlp.json --predict=pixels
dtf-run odd.json --fetch a|dtf-run odd.json --fetch a/c
dtf-inspect pla|dtf-inspect placement
dtf-inspect placement --d|dtf-inspect placement --dot
dtf-inspect checkpoint mod|dtf-inspect checkpoint models
dtf-ps --task_|dtf-ps --task_index
dtf-worker --joi|dtf-worker --join
dtf-master --token-file model.|dtf-master --token-file model.safetensors
LINES
    echo exit >>keys
    TERM=xterm INPUTRC=/dev/null timeout "$patience" script -qec "$1" /dev/null <keys >terminal.out
    diff expected <(sed "s|$HOME|HOME|" found)
}

@test "bash completes flags, values, verbs, nodes and files" {
    make_built install PREFIX="$PWD/prefix"
    completes 'bash --norc' '. prefix/share/bash-completion/completions/dtf-run'
}

@test "bash-completion finds the installed script by itself" {
    make_built install PREFIX="$PWD/prefix"
    XDG_DATA_DIRS=$PWD/prefix/share completes 'bash --norc' '. /usr/share/bash-completion/bash_completion'
}

@test "zsh completes flags, values, verbs, nodes and files" {
    make_built install PREFIX="$PWD/prefix"
    # shellcheck disable=SC2016 # for zsh
    completes 'zsh -f' 'bindkey -e; fpath+=($PWD/prefix/share/zsh/site-functions); autoload compinit; compinit -uD'
}
