"""The web pages: those that `medallion ui` serves, and the report and the contract page, which work offline."""
