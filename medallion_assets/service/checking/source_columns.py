"""The columns of one source, whether they were found in data or are listed in the columns file."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from pyspark.sql import types as T

from medallion_assets.service.checking.columns_file import ListedColumn
from medallion_quality.spelling import type_name
from medallion_resources.sources import column_names


@dataclass(frozen=True)
class SourceColumns:
    """The type of each column of a source.

    For a bronze table, `headers` maps each header of its files to a column's name, and the provenance columns are left
    out. Its types are those that a Lakeflow read gives the stored text, and otherwise STRING.
    """

    types: Mapping[str, T.DataType]
    headers: Mapping[str, str] = field(default_factory=dict)
    from_folders: Collection[str] = ()

    @classmethod
    def of_schema(cls, schema: T.StructType) -> "SourceColumns":
        return cls({each.name: each.dataType for each in schema})

    @classmethod
    def of_text(cls, columns: Collection[str], headers: Mapping[str, str]) -> "SourceColumns":
        return cls(dict.fromkeys(columns, T.StringType()), headers)

    @classmethod
    def of_listed(cls, listed: Sequence[ListedColumn], is_bronze: bool) -> "SourceColumns":
        """The columns that the file lists. A bronze table's are named from its headers, as a load would name them."""
        if not is_bronze:
            return cls({each.name: each.kind for each in listed})
        names, headers = column_names.assign_written([each.name for each in listed])
        by_name = dict(zip(names, listed, strict=True))
        from_folders = [name for name, each in by_name.items() if each.from_folder]
        return cls({name: each.kind for name, each in by_name.items()}, headers, from_folders)

    @property
    def schema(self) -> T.StructType:
        return T.StructType([T.StructField(name, kind) for name, kind in self.types.items()])

    def listed(self) -> list[ListedColumn]:
        """The entries for the file. A column is listed under its header, unless that would load as another name."""
        spelled = {name: name for name in self.types}
        for header, name in reversed(list(self.headers.items())):
            if name in spelled and column_names.can_be_shown(header):
                spelled[name] = header
        if self.headers:
            read_back, _ = column_names.assign_written(list(spelled.values()))
            spelled |= {name: name for name, found in zip(spelled, read_back, strict=True) if found != name}
        return [ListedColumn(spelled[name], kind, name in self.from_folders) for name, kind in self.types.items()]

    def differences_from(self, listed: "SourceColumns") -> list[str]:
        """How these columns, which were found in data, differ from the `listed` ones. Their order does not count."""
        differences = []
        if unlisted := [name for name in self.types if name not in listed.types]:
            differences.append(f"the data also has {', '.join(unlisted)}")
        if absent := [name for name in listed.types if name not in self.types]:
            differences.append(f"the data lacks {', '.join(absent)}")
        for name in (name for name in self.types if name in listed.types):
            in_data, in_file = type_name(self.types[name]), type_name(listed.types[name])
            if in_data != in_file:
                differences.append(f"{name} is {in_data} in the data and {in_file} in the file")
        return differences
