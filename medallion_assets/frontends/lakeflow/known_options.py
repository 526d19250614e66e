"""Every option that a Lakeflow read of files accepts. Any other option is refused by name.

An option is either implemented, or known to have no effect on rows. Spark ignores an option that its reader or the
files' format does not have, such as `header` for JSON, and so do we.
"""

from dataclasses import dataclass

_DATABRICKS = ("read_files", "auto_loader")
_CSV, _CSV_AND_JSON = ("csv",), ("csv", "json")


@dataclass(frozen=True)
class Known:
    """A group of options that are treated alike."""

    # The options' names without `cloudFiles.`, separated by spaces.
    names: str
    # The formats and the readers that have these options. None stands for all.
    formats: tuple[str, ...] | None = None
    readers: tuple[str, ...] | None = None
    # Why the options have no effect on rows here. None if they are implemented.
    no_effect: str | None = None
    # The only value that is accepted: Spark's default, which is how we read.
    only: str | None = None


_TABLE = [
    # Which files are read, and what their folders add.
    Known("format pathGlobFilter recursiveFileLookup"),
    Known("basePath", readers=("spark",)),
    Known("partitionColumns useStrictGlobber includeExistingFiles allowOverwrites", readers=_DATABRICKS),
    Known("cleanSource", only="off"),
    Known("latestFirst fileNameOnly", only="false"),
    # How they are split into records.
    Known("mode multiLine encoding columnNameOfCorruptRecord badRecordsPath", _CSV_AND_JSON),
    Known("sep quote escape comment emptyValue enforceSchema ignoreLeadingWhiteSpace ignoreTrailingWhiteSpace", _CSV),
    Known("header skipRows nullValue", ("csv", "xlsx")),
    Known("wholeText", ("text",)),
    Known("unescapedQuoteHandling", _CSV, only="stop_at_delimiter"),
    Known("allowComments allowUnquotedFieldNames allowNumericLeadingZeros", ("json",), only="false"),
    Known("allowBackslashEscapingAnyCharacter allowUnquotedControlChars", ("json",), only="false"),
    Known("allowSingleQuotes allowNonNumericNumbers", ("json",), only="true"),
    # How their values are typed. `typed_files.py` takes these, and knows which readers and formats have them.
    Known("schema schemaHints schemaEvolutionMode rescuedDataColumn inferSchema inferColumnTypes"),
    Known("dateFormat timestampFormat timestampNTZFormat"),
    # Without effect.
    Known("schemaLocation checkpointLocation", no_effect="the lake keeps the schema and the loaded files"),
    Known("maxFilesPerTrigger maxBytesPerTrigger", no_effect="a run loads all new files, as a triggered update does"),
    Known("maxFileAge", no_effect="a loaded file is never forgotten"),
    Known(
        "useIncrementalListing backfillInterval useNotifications useManagedFileEvents listOnStart fetchParallelism "
        "queueUrl queueName region subscription",
        no_effect="each run lists the whole folder",
    ),
    Known("validateOptions", no_effect="options are always validated"),
    Known("mergeSchema samplingRatio", no_effect="the columns of all files are always found"),
    Known("ignoreCorruptFiles ignoreMissingFiles", no_effect="a file that cannot be read is held back, and named"),
    Known("maxColumns maxCharsPerColumn inputBufferSize", no_effect="they only size Spark's buffers"),
    Known("compression escapeQuotes quoteAll", no_effect="they are for writing"),
]

# By an option's name in lower case.
KNOWN_OPTIONS = {name.lower(): known for known in _TABLE for name in known.names.split()}
# The other names that some options have.
ALIASES = {"delimiter": "sep", "charset": "encoding", "filenamepattern": "pathglobfilter"}
