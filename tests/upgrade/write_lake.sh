#!/usr/bin/env bash
# Writes a lake and its landing folders to ARCHIVE, with the `medallion` of the release whose format is to be kept.
set -euo pipefail
archive=$(realpath "$1")
folder=$(mktemp -d)
cp "$(dirname "$0")"/project/{pipeline.py,visits.sql} "$folder"
cd "$folder"

land() {
    mkdir -p "$(dirname "landing/$1")"
    printf "$2" > "landing/$1"
}
header='Order No;Shop;Amount;Day\n'

export LEAST_AMOUNT=10
land shops/all.json '{"shop": "a"}\n{"shop": "b"}\n{"shop": "c"}\n'
land orders/1.csv "${header}1;a;5,50;2026-01-01\n2;b;20;02.01.2026\n3;c;30;2026-01-01\n4;a;many;2026-01-01\nragged\n"
land orders/wrong.csv "${header}9;a;900;2026-01-01\n"
land visits/1.csv 'visitor,pages\nann,3\nbob,0\n'
medallion run pipeline.py
medallion withdraw pipeline.py bronze.orders wrong.csv

land orders/2.csv "${header}1;a;7;2026-01-05\n"
land visits/2.csv 'visitor,pages\nann,4\n'
medallion run pipeline.py
mkdir landing/orders/archive
mv landing/orders/1.csv landing/orders/archive/
medallion run pipeline.py

export LEAST_AMOUNT=6
medallion replay pipeline.py silver.replayed
medallion run pipeline.py

tar --create --xz --owner=0 --group=0 --numeric-owner --file "$archive" lake landing
