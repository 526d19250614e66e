"""Stands in for the shop: each call adds four orders to its SQLite database. One of them has a negative quantity."""

import sqlite3
from pathlib import Path

ORDERS = [("net", 2, 1250), ("torch", 1, 2400), ("net", -1, 1250), ("boots", 1, 8900)]

with sqlite3.connect(Path(__file__).with_name("shop.db")) as database:
    database.execute(
        "CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, product TEXT, quantity INT, cents INT)"
    )
    database.executemany("INSERT INTO orders (product, quantity, cents) VALUES (?, ?, ?)", ORDERS)
