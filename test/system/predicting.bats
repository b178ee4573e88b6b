#!/usr/bin/env bats
# What --predict writes: its formats, and the columns that --carry copies.

load helpers

cluster=(--ps 1 --workers 2 --threads 1 --set eval.batch_size=2)

setup() {
    setup_scratch
    printf '%s\n' id,a,b,c,note,kind '007,1,5,3,"one, two",x' 12345678901234567890123,9,2,4,=1+1,y 3.10,0,1,2,NA,z >t.csv
    cat >graph.json <<'JSON'
{"nodes": [{"name": "x", "op": "Placeholder", "shape": [-1, 3]},
           {"name": "y", "op": "Placeholder", "dtype": "int64", "shape": [-1]},
           {"name": "guess", "op": "ArgMax", "inputs": ["x"]},
           {"name": "top", "op": "TopK", "inputs": ["x"], "k": 3}],
 "data": {"eval": {"x": {"path": "t.csv", "except": ["id", "note", "kind"]},
                   "y": {"path": "t.csv", "columns": "kind", "classes": ["x", "y", "z"]}}}}
JSON
}

@test "carried cells stand beside the predictions as they are, on any cluster" {
    exits 0 dtf-run graph.json --predict guess --carry id --carry note --output alone.csv
    same "$(<alone.csv)" $'id,note,guess\n007,"one, two",y\n12345678901234567890123,\'=1+1,x\n3.10,NA,z'
    exits 0 dtf-run graph.json "${cluster[@]}" --predict guess --carry id --carry note --output spread.csv
    cmp alone.csv spread.csv
}

@test "the indexes of TopK are classes, and its values are not" {
    exits 0 dtf-run graph.json --predict top --predict top:1 --output out.csv
    same "$(head -n 2 out.csv)" $'top_0,top_1,top_2,top:1_0,top:1_1,top:1_2\n5,3,1,y,z,x'
    exits 0 dtf-run graph.json --predict top --predict top:1 --carry 0 --output out.jsonl
    same "$(head -n 1 out.jsonl)" '{"0":"007","top":[5.0,3.0,1.0],"top:1":["y","z","x"]}'
    exits 0 dtf-run graph.json --set 'data.eval.y.classes=["no", "yes"]' --predict top:1 --output out.jsonl
    same "$(head -n 1 out.jsonl)" '{"top:1":[1,2,0]}'
}

@test "types and nulls pass from JSON Lines through Parquet and back" {
    printf '%s\n' '{"x":[1,5,3],"id":null,"key":18446744073709551615,"ok":true,"price":1}' \
        '{"price":0.1,"ok":null,"key":1,"id":"007","x":[9,2,4]}' '{"x":[0,1,2],"id":"","key":2,"ok":false}' >t.jsonl
    local carry=(--set data.eval=t.jsonl --carry id --carry key --carry ok --carry price --predict x)
    exits 0 dtf-run graph.json "${carry[@]}" --output alone.parquet
    exits 0 dtf-run graph.json "${carry[@]}" "${cluster[@]}" --output spread.parquet
    cmp alone.parquet spread.parquet
    exits 0 dtf-run graph.json "${carry[@]}" --input alone.parquet --output out.jsonl
    same "$(<out.jsonl)" '{"id":null,"key":18446744073709551615,"ok":true,"price":1.0,"x":[1.0,5.0,3.0]}
{"id":"007","key":1,"ok":null,"price":0.1,"x":[9.0,2.0,4.0]}
{"id":"","key":2,"ok":false,"price":null,"x":[0.0,1.0,2.0]}'
}

@test "a column is carried from --input, in the layout of the source that is read" {
    printf '%s\n' 'An export' 'id;a;b;c' '1,50;1,5;2;0' >new.csv
    exits 0 dtf-run graph.json --set data.eval.x.skip_lines=1 --set 'data.eval.x.delimiter=";"' \
        --set 'data.eval.x.decimal=","' --input new.csv --predict x --carry id --carry a --output out.csv
    same "$(<out.csv)" $'id,a,x_0,x_1,x_2\n"1,50","1,5",1.5,2,0'
}

@test "a table of an unknown name is a table for --carry too" {
    cp t.csv t.data
    exits 0 dtf-run graph.json --input t.data --predict guess --carry kind --output out.csv
    same "$(<out.csv)" $'kind,guess\nx,y\ny,x\nz,z'
}

@test "what cannot be carried is refused, and leaves no file" {
    local predict=(dtf-run graph.json --predict guess --output out.csv)
    refuses "--carry needs --predict" dtf-run graph.json --carry id
    refuses 'did you mean "note"' "${predict[@]}" --carry noet
    refuses "given twice" "${predict[@]}" --carry id --carry id
    refuses "repeat the flag" "${predict[@]}" --carry 0-2
    refuses 'each write a column "guess"' "${predict[@]}" --carry guess
    refuses "no place for --carry" dtf-run graph.json --predict guess --carry id --output out.npy
    refuses "only arrays" "${predict[@]}" --set 'data.eval={"x": "x.npy"}' --carry id
    echo '{"x":[1,2,3]}' >t.jsonl
    refuses "single values" "${predict[@]}" --set data.eval=t.jsonl --carry x
    exits 0 dtf-run graph.json --predict x --output x.npy
    refuses "format npy has none" "${predict[@]}" --set data.eval.x=t.csv --input x.npy --carry id
    [[ ! -e out.csv ]]
}
