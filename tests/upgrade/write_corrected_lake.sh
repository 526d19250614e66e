#!/usr/bin/env bash
# Writes a lake with corrections to ARCHIVE, with the `medallion` of the release whose format is to be kept.
set -euo pipefail
archive=$(realpath "$1")
folder=$(mktemp -d)
cp -r "$(dirname "$0")"/corrected/. "$folder"
cd "$folder"

land() {
    mkdir -p "$(dirname "landing/$1")"
    printf "$2" > "landing/$1"
}
header='id,payer,amount,day\n'

# Good rows on six days, so that a change of one day is few of gold's rows.
land payments/1.csv "${header}$(for day in 1 2 3 4 5 6; do printf '%s' "$day,ann,10,2026-01-0$day\n"; done)"
land payments/2.csv "${header}7,bob,seven,2026-01-01\n8,bob,-8,2026-01-02\n9,bob,-9,2026-01-03\n10,erased-payer,1,2026-01-04\n11,bob\n"
land payments/wrong.csv "${header}12,cy,900,2026-01-05\n"
land members/1.csv 'id,town,day\n1,Moss,1\n2,Oslo,1\n3,Alta,1\n'
land members/2.csv 'id,town,day\n1,Voss,2\n2,Oslo,2\n'
land visits/1.json '{"visitor": "ann", "pages": 3}\n{"visitor": "bob", "pages": 0}\n'
medallion run pipeline.py

signed=(--reason "a test" --by steward)
medallion fix pipeline.py silver.payments --where "id = '7'" --set "amount='7'" "${signed[@]}"
medallion fix pipeline.py bronze.payments --where TRUE --set "raw_text='11,bob,11,2026-01-06'" "${signed[@]}"
medallion dismiss pipeline.py silver.payments --where "id = '8'" "${signed[@]}"
medallion erase pipeline.py bronze.payments --where "payer = 'erased-payer'" "${signed[@]}"
medallion withdraw pipeline.py bronze.payments wrong.csv "${signed[@]}"
medallion run pipeline.py

tar --create --xz --owner=0 --group=0 --numeric-owner --file "$archive" lake landing
