"""Small pipeline files, for the tests that go through the command line."""

HEAD = "import medallion_assets as ma\nraw = ma.bronze('raw', ma.Files('landing/raw'))\n"


def pipeline(yard, *decorators, body="return raw", schema=None):
    lines = [f"@ma.silver(inputs=[raw], schema={schema!r})", *decorators, "def clean(raw):", f"    {body}"]
    return yard.write("pipeline.py", HEAD + "\n".join(lines) + "\ndefs = ma.definitions([clean])\n")
