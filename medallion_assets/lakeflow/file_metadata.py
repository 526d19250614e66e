"""What a query may ask of `_metadata`, the hidden column of `read_files` that describes a row's file."""

from medallion_assets.lakeflow.references import Template
from medallion_assets.lakeflow.syntax import parse_query
from medallion_assets.lakeflow.tokens import splice

METADATA_FIELDS = ("file_path", "file_name", "file_modification_time")


def resolve_file_metadata(template: Template) -> str:
    """The query with `_metadata.file_path` for its older spelling, `input_file_name()`. Unknown fields are refused."""
    query = parse_query(template.text, template.origin)
    tokens, edits = query.tokens.part(0), []
    while tokens:
        token = tokens.next()
        if token.word == "INPUT_FILE_NAME" and tokens.take("("):
            edits.append((token.start, tokens.next().end, "_metadata.file_path"))
        elif token.word == "_METADATA":
            if any(select.args.get("distinct") and select.is_star for select in query.selects):
                tokens.unsupported("_metadata beside SELECT DISTINCT *", "List the columns.")
            if tokens.take(".") and (field := tokens.name().lower()) not in METADATA_FIELDS:
                tokens.unsupported(f"_metadata.{field}", f"There are {', '.join(METADATA_FIELDS)}.")
    return splice(template.text, edits)
