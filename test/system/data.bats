#!/usr/bin/env bats
# Data as users have it, through the real programs. The parsers' corners are in the unit tests.
# shellcheck disable=SC2154 # the helpers set top and stderr

load helpers

cluster=(--ps 1 --workers 2 --threads 1)

setup() {
    setup_scratch
    printf '%s\n' a,b,kind 1.5,2,cat -0.001,7.25,café 3,0,=1+1 0.5,-1,cat >clean.csv
    cp clean.csv t.csv
    cat >graph.json <<'JSON'
{"nodes": [{"name": "x", "op": "Placeholder", "shape": [-1, 2]},
           {"name": "y", "op": "Placeholder", "dtype": "int64", "shape": [-1]},
           {"name": "w", "op": "Variable", "shape": [2, 3], "init": "glorot_uniform"},
           {"name": "logits", "op": "MatMul", "inputs": ["x", "w"]},
           {"name": "guess", "op": "ArgMax", "inputs": ["logits"]},
           {"name": "each", "op": "SparseSoftmaxCrossEntropy", "inputs": ["logits", "y"]},
           {"name": "loss", "op": "Mean", "inputs": ["each"]}],
 "data": {"train": {"x": {"path": "t.csv", "except": "kind"},
                    "y": {"path": "t.csv", "columns": "kind", "classes": ["cat", "café", "=1+1"]}}},
 "train": {"loss": "loss", "optimizer": {"type": "sgd", "learning_rate": 0.1}, "batch_size": 3, "steps": 4}}
JSON
}

# trains_alike [FLAG...]: to the bits in expected.safetensors.
trains_alike() {
    exits 0 dtf-run graph.json --export found.safetensors "$@"
    same "$(arrays show found.safetensors)" "$(arrays show expected.safetensors)" # their metadata name the columns
}

# Each prints clean.csv in another form.
forms=(
    "tr , ';'" "tr , '\t'" "tr , '|'" "tr ,. ';,'" "sed 's/\$/\r/'" "tr '\n' '\r'" 'head -c -1'
    "sed '1s/^/\xef\xbb\xbf/'" "sed 's/é/e\xcc\x81/'" 'iconv -f UTF-8 -t UTF-16' "sed '1h; 3G'" "sed '1s/^/# /'" gzip
    "sed 's/[^,]*/\"&\"/g'" "sed 's/,/ , /g'" "sed 's/\$/\n\n,,/'" "sed '1i Pets, by size'"
    "tr , ';' | sed '1i sep=;'" "sed '1y/abk/ABK/'" "awk -F, -v OFS=, '{ print \$3, \$1, \$2 }'"
    "awk '{ print (NR > 1 ? NR - 2 : \"\") \",\" \$0 }'" "sed 's/-0.001/-1e-3/; s/^3,/+3.0,/'"
)

@test "each form of a table trains to the clean file's bits" {
    exits 0 dtf-run graph.json --export expected.safetensors
    for form in "${forms[@]}"; do
        echo "$form"
        bash -c "$form" <clean.csv >t.csv
        exits 1 cmp clean.csv t.csv
        trains_alike
    done
}

@test "a spreadsheet's export trains alike on a cluster, which says once what it passed over" {
    exits 0 dtf-run graph.json --export expected.safetensors "${cluster[@]}"
    { echo Pets && tr ,. ';,' <clean.csv && echo ';;'; } | sed 's/$/\r/' | iconv -f UTF-8 -t UTF-16 >t.csv
    trains_alike "${cluster[@]}"
    same "$(grep -c 't.csv: passed over 1 line above the header and 1 empty row' <<<"$stderr")" 1
}

@test "a graph file trains alike as editors save it" {
    exits 0 dtf-run graph.json --export expected.safetensors
    mv graph.json clean.json
    for form in "sed '1s/^/\xef\xbb\xbf/; s/\$/\r/'" 'iconv -f UTF-8 -t UTF-16'; do
        bash -c "$form" <clean.json >graph.json
        trains_alike
    done
    iconv -f UTF-8 -t WINDOWS-1252 <clean.json >graph.json
    refuses 'graph.json: line 9: found the byte 0xe9' dtf-run graph.json
    sed 's/"steps": 4/&, /' clean.json >graph.json
    refuses 'JSON allows no comma after the last item' dtf-run graph.json
    sed '2i // Pets' clean.json >graph.json
    refuses "line 2, column 1: invalid token near '/'; JSON has no comments" dtf-run graph.json
    tr '"' "'" <clean.json >graph.json
    refuses 'in double quotes' dtf-run graph.json
    refuses 'clean.csv: expected a graph in JSON, which names its data files' dtf-run clean.csv
}

@test "arrays, and shards in sorted order, train to the table's bits" {
    exits 0 dtf-run graph.json --export expected.safetensors
    arrays npy x.npy float64 '[[1.5, 2], [-0.001, 7.25], [3, 0], [0.5, -1]]'
    arrays npy y.npy uint8 '[0, 1, 2, 0]'
    trains_alike --set data.train.x=x.npy --set data.train.y=y.npy
    printf '%s\n' kind,b,a =1+1,0,3 cat,-1,0.5 >part-2.csv
    head -n 3 clean.csv >part-1.csv
    trains_alike --set 'data.train.x.path=part-*.csv' --set 'data.train.y.path=part-*.csv'
}

# predicts NODE FILE [FLAG...]: to out.csv, by a model whose logits are a, b and -a / 2.
predicts() {
    arrays safetensors model.safetensors 'w=[[1, 0, -0.5], [0, 1, 0]]'
    exits 0 dtf-run graph.json --init model.safetensors --predict "$1" --input "$2" --output out.csv "${@:3}"
}

@test "predictions have class names, and a row for each row of a file without labels" {
    printf '%s\n' a,b 2,1 1,2 -2,0 2,1 1,2 >new.csv
    expected=$(printf '%s\n' $'\xef\xbb\xbfguess' cat café "'=1+1" cat café)
    predicts guess new.csv
    same "$(<out.csv)" "$expected"
    predicts guess new.csv "${cluster[@]}"
    same "$(<out.csv)" "$expected"
    predicts logits new.csv
    same "$(head -n 2 out.csv)" $'\xef\xbb\xbf'"cat,café,'=1+1"$'\n2,1,-1'
}

@test "a table that lists no columns is read by the training table's names" {
    for rows in 'b,a 1,2' 'id,B,kind,A 9,1,,2' '2,1' 'left,right 2,1'; do
        tr ' ' '\n' <<<"$rows" >new.csv
        predicts logits new.csv
        same "$(tail -n +2 out.csv)" 2,1,-1
    done
    printf '%s\n' id,a 9,2 >new.csv
    refuses 'unlike the training table: no column is named "b"' \
        dtf-run graph.json --init model.safetensors --predict logits --input new.csv --output out.csv

    printf '%s\n' b,a 1,2 >new.csv
    refuses 'found column "b" where the training table has "a"' \
        dtf-run graph.json --init model.safetensors --predict logits --input new.csv --output out.csv \
        --set 'data.train.x={"path": "t.csv", "columns": "0-1"}'
    predicts logits new.csv "${cluster[@]}"
    same "$(tail -n +2 out.csv)" 2,1,-1
    exits 0 dtf-inspect data graph.json --json --set 'data.eval={"x": "new.csv"}'
    same "$(jq -c '.eval.placeholders[0].first' <<<"$output")" '[[2,1]]'

    rm t.csv
    predicts logits new.csv
    same "$(tail -n +2 out.csv)" 1,2,-0.5
    contains "$stderr" "new.csv: cannot read the training table's header"
}

# with_option NAME=VALUE: the flags that set it in both sources.
with_option() {
    option=(--set "data.train.x.$1" --set "data.train.y.$1")
}

@test "a code page, units and totals are refused, and the option that is named gives the clean file's bits" {
    exits 0 dtf-run graph.json --export expected.safetensors
    iconv -f UTF-8 -t WINDOWS-1252 <clean.csv >t.csv
    refuses 't.csv: line 3: found the byte 0xe9' dtf-run graph.json
    contains "$stderr" '"encoding"'
    with_option encoding=windows-1252
    trains_alike "${option[@]}"

    with_option odd_rows=skip
    sed '1a cm,kg,' clean.csv >t.csv
    refuses 't.csv: line 2 looks like a row of units' dtf-run graph.json
    trains_alike "${option[@]}"
    sed '$a 4.999,8.25,cat' clean.csv >t.csv
    refuses 't.csv: line 6 looks like a row of totals or means; set "odd_rows"' dtf-run graph.json
    trains_alike "${option[@]}"
    contains "$stderr" 't.csv: passed over 1 odd row'
}

# refuses_row ROW MESSAGE [FLAG...]: as the table's line 6.
refuses_row() {
    { cat clean.csv && echo "$1"; } >t.csv
    refuses "t.csv: line 6: $2" dtf-run graph.json --export never.safetensors "${@:3}"
    [[ ! -e never.safetensors ]]
}

@test "a bad row is refused with its line, its column, and what was expected" {
    refuses_row 1,x,cat 'column "b": found "x", expected a number'
    refuses_row 1,x,cat 'column "b": found "x", expected a number' "${cluster[@]}"
    refuses_row 1,2 'the row is short: found 2 cells, expected 3; it ends before column "kind"'
    refuses_row 1,2,cot 'column "kind": found "cot", expected one of the classes "cat", "café", "=1+1"'
    refuses_row NA,2,cat 'column "a": found "NA", expected a number; set "missing"'
    refuses_row '"1,234",2,cat' 'column "a": found "1,234", which is a fraction or in thousands; set "decimal"'
    refuses_row 16777217,2,cat 'column "a": found "16777217", an integer that float32 would change to 16777216'
    refuses_row 1,2, 'column "kind": found an empty cell, expected a text; set "missing"' \
        --set data.train.y.classes=null --set data.train.y.hash_buckets=3
}

@test "a bad file is refused with its cause" {
    refuses 'no column is named "kin": line 1 has "a", "b", "kind"' dtf-run graph.json --set data.train.y.columns=kin
    refuses 'no file matches' dtf-run graph.json --set 'data.train.x.path=none-*.csv'
    arrays npy y.npy int64 '[0, 1]'
    refuses 'the sources differ in length: "x" has 4 examples' dtf-run graph.json --set data.train.y=y.npy
    gzip <clean.csv | head -c -12 >t.csv
    refuses 'cut off' dtf-run graph.json
    python3 -m zipfile -c t.xlsx clean.csv
    refuses 'CSV' dtf-run graph.json --set data.train.x.path=t.xlsx --set data.train.y.path=t.xlsx
}

@test "one --input file stands for several sources only where each takes its own part" {
    arrays npy u.npy float32 '[4, 8]'
    printf '%s\n' u,i 5,1 7,2 >both.csv
    cat >pair.json <<'JSON'
{"nodes": [{"name": "u", "op": "Placeholder", "shape": [-1]}, {"name": "i", "op": "Placeholder", "shape": [-1]},
           {"name": "gap", "op": "Sub", "inputs": ["u", "i"]}],
 "data": {"eval": {"u": "users.npy", "i": "items.npy"}}}
JSON
    predict=(dtf-run pair.json --output out.csv --predict)
    refuses 'u.npy cannot stand for the sources of both "u" ("users.npy") and "i" ("items.npy")' \
        "${predict[@]}" gap --input u.npy
    contains "$stderr" --input:
    refuses '"u" (no source) and "i" (no source)' "${predict[@]}" gap --input u.npy --set data=null
    exits 0 "${predict[@]}" u --input u.npy
    exits 0 "${predict[@]}" gap --input u.npy --set data.eval.i=users.npy

    predict+=(gap --input both.csv --set 'data.eval.u={"path": "users.csv", "columns": "u"}')
    exits 0 "${predict[@]}" --set 'data.eval.i={"path": "items.csv", "columns": "i"}'
    same "$(tail -n +2 out.csv | xargs)" '4 5'
    refuses 'would read the same column 0' "${predict[@]}" --set 'data.eval.i={"path": "items.csv", "columns": 0}'
}

# on_small_disk SCRIPT: runs it where ./disk holds 20 MB.
on_small_disk() {
    mkdir -p disk
    unshare --user --map-root-user --mount mount -t tmpfs none disk 2>/dev/null || skip "cannot mount a file system"
    exits 0 unshare --user --map-root-user --mount bash -ec "mount -t tmpfs -o size=20m none disk; $1"
}

@test "decoding makes room in the cache, and stops before the disk is full" {
    head -c 200000000 /dev/zero | gzip -1 >bomb.bin.gz
    head -c 12000000 /dev/zero | tee a.bin >b.bin
    cat >bytes.json <<'JSON'
{"nodes": [{"name": "x", "op": "Placeholder", "shape": [-1, 100]}, {"name": "sum", "op": "Sum", "inputs": ["x"]}],
 "data": {"train": {"x": "a.bin"}}, "fetch": ["sum"]}
JSON
    # shellcheck disable=SC2016 # the inner shell expands it
    on_small_disk 'run() { dtf-run bytes.json --cache-dir disk/cache --set "data.train.x=$1" >/dev/null; }
        run a.bin; run b.bin; ls disk/cache | wc -l
        run bomb.bin.gz || echo "exit $?"; ls disk/cache | wc -l'
    same "$(xargs <<<"$output")" '1 exit 2 0'
    contains "$stderr" 'no room to decode the data in' 'disk/cache: ' 'must stay so for others'
    [[ $stderr =~ the\ disk\ has\ 2(\.[0-9]+)?\ MB\ free ]]
}

entries() {
    find "$1" -name '*.column' -printf '%i %f\n' | sort
}

@test "the cache goes where the flag says, serves a cluster, and follows the file" {
    exits 0 dtf-run graph.json --cache-dir moved --export expected.safetensors
    [[ ! -e $XDG_CACHE_HOME/dtf ]]
    before=$(entries moved)
    same "$(wc -l <<<"$before")" 2
    exits 0 dtf-run graph.json --cache-dir moved "${cluster[@]}"
    same "$(entries moved)" "$before"
    sed -i s/1.5/1.6/ t.csv
    exits 0 dtf-run graph.json --cache-dir moved --export found.safetensors
    exits 1 cmp expected.safetensors found.safetensors
}

@test "a terminal is shown the progress of a decoding that another process has begun" {
    exits 0 dtf-run graph.json --cache-dir cache
    entry=$(basename "$(find cache -name '*.column' | head -n 1)")
    rm cache/*
    start decoder python3 -uc 'import fcntl, signal, sys
with open(sys.argv[1], "wb", buffering=0) as turn:
    fcntl.lockf(turn, fcntl.LOCK_EX)
    turn.write(int(sys.argv[2]).to_bytes(8, "little"))
    print("locked")
    signal.pause()' "cache/${entry:0:16}0000000000000000.turn" $(($(wc -c <t.csv) / 2))
    wait_until grep -q locked decoder.out
    start client script -qefc 'dtf-run graph.json --cache-dir cache' /dev/null
    wait_until grep -qE 'decoding +(49|50)% of .* t.csv' client.out
    kill "${pids[decoder]}"
    finish_with 0 client
}

@test "the table example names species, though a measurement is missing" {
    graph=$top/examples/table/graph.json
    printf '%s\n' species,bill_length_mm,bill_depth_mm,flipper_length_mm,body_mass_g \
        Adelie,38,18,190,3700 Chinstrap,49,18,195,NA Gentoo,47,15,217,5000 | tee train.csv >test.csv
    exits 0 dtf-run "$graph" --data-dir . --export model.safetensors --json
    same "$(field eval '.metrics.accuracy == 1')" true
    cut -d , -f 2- test.csv >new.csv
    exits 0 dtf-run "$graph" --init model.safetensors --predict species --input new.csv --output out.csv
    same "$(<out.csv)" "$(cut -d , -f 1 test.csv)"
}

@test "the click log example gains from a warm start, and scores a log without labels" {
    click=(dtf-run "$top/examples/click-log/graph.json" --json --set train.batch_size=50)
    "$top/examples/click-log/log.py" day1 --day 1 --train 2000 --test 1
    "$top/examples/click-log/log.py" day2 --day 2 --train 100 --test 500
    exits 0 "${click[@]}" --data-dir day1 --checkpoint-dir model1
    exits 0 "${click[@]}" --data-dir day2
    cold=$(field eval .metrics.loss)
    exits 0 "${click[@]}" --data-dir day2 --init model1 --checkpoint-dir model2
    same "$(field eval ".metrics.loss < $cold")" true
    cut -f 2- day2/test.tsv >new.tsv
    exits 0 "${click[@]}" --init model2 --predict probability --input new.tsv --output bare.csv
    exits 0 "${click[@]}" --init model2 --predict probability --data-dir day2 --output labelled.csv
    same "$(wc -l <bare.csv)" 501
    cmp bare.csv labelled.csv
}

@test "a cache entry that was never synced serves this boot alone, until a later run makes it last" {
    exits 0 dtf-run "$small" --cache-dir cache
    local fresh=(cache/*-*.column) count
    [[ -e ${fresh[0]} ]] || skip "entries are synced at once on this file system"
    count=${#fresh[@]}
    touch -d '2 minutes ago' "${fresh[@]}"
    exits 0 dtf-run "$small" --cache-dir cache
    same "$(find cache -name '*-*.column' | wc -l) $(find cache -name '*.column' | wc -l)" "0 $count"

    # As a crash would leave them: under another boot's name.
    for entry in cache/*.column; do mv "$entry" "${entry%.column}-0000000000000000.column"; done
    exits 0 dtf-run "$small" --cache-dir cache
    same "$(find cache -name '*.column' | wc -l)" "$((2 * count))"
}

@test "an array with its placeholder's axes in another order is refused, and any other is reshaped" {
    arrays npy x.npy float32 '[[[1, 2, 3], [4, 5, 6]]]'
    cat >graph.json <<'END'
{"nodes": [{"name": "x", "op": "Placeholder", "shape": [-1, 3, 2]}], "data": {"eval": {"x": "x.npy"}}}
END
    # What the right shape has left in the cache does not hide it.
    sed 's/3, 2/2, 3/' graph.json >right.json
    exits 0 dtf-run right.json --predict x --output y.npy
    exits 2 dtf-run graph.json --predict x --output y.npy
    contains "$stderr" 'x.npy has examples of shape [2, 3], and placeholder "x" takes those axes in another order, [3, 2]'
    sed -i 's/-1, 3, 2/-1, 1, 2, 3/' graph.json
    exits 0 dtf-run graph.json --predict x --output y.npy
    same "$(arrays show y.npy | jq -c 'map_values(map_values(map_values(map_values(floor))))')" '[[[[1,2,3],[4,5,6]]]]'
}

@test "the example in dtf-csv(5) reads its three shops" {
    sed -n '/^{$/,/^}$/p' "$top/man/dtf-csv.5" >graph.json
    sed -n '/^Umsatz 2026/,/^Zusammen/p' "$top/man/dtf-csv.5" >t.csv
    exits 0 dtf-inspect data graph.json --json
    same "$(jq -c '.train | [.examples, .placeholders[0].first]' <<<"$output")" '[3,[[1234.5,17],[12000,240],[980,9]]]'
}
