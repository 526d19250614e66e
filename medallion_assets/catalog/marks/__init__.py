"""Which columns of the lake's tables are sensitive. Ask `sensitive.py`."""
