"""The web server of `medallion ui`: its routes, who may use them, and its error pages."""
