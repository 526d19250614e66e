"""Stands in for the shop, which inserts, updates and deletes orders in its SQLite database.

The first call makes four orders, of which one has a negative quantity. Each later call changes the first order's
quantity, cancels the latest order, and sells a bucket.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

OPENING_DAY = """
    CREATE TABLE orders (id INTEGER PRIMARY KEY AUTOINCREMENT, product TEXT, quantity INT, cents INT);
    INSERT INTO orders (product, quantity, cents)
    VALUES ('net', 2, 1250), ('torch', 1, 2400), ('net', -1, 1250), ('boots', 1, 8900);
"""
LATER_DAY = """
    UPDATE orders SET quantity = quantity + 1 WHERE id = 1;
    DELETE FROM orders WHERE id = (SELECT max(id) FROM orders);
    INSERT INTO orders (product, quantity, cents) VALUES ('bucket', 1, 600);
"""

with closing(sqlite3.connect(Path(__file__).with_name("shop.db"))) as database:
    has_opened = database.execute("SELECT name FROM sqlite_master WHERE name = 'orders'").fetchall()
    database.executescript(f"BEGIN; {LATER_DAY if has_opened else OPENING_DAY} COMMIT;")
