"""What people do about wrong rows: replay, fix, dismiss, withdraw and erase."""
