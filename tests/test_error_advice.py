"""Advice that depends on which kind of mistake a file or a path has."""

import zipfile

import pytest

from harness import silver
from medallion_assets.frontends.lakeflow.project.paths import Paths
from medallion_assets.model.errors import bronze_command
from medallion_assets.service.sheets.reading import SheetFile, read_sheet
from medallion_quality.errors import DefinitionError
from medallion_resources.errors import UnreadableFile
from medallion_resources.sources.file_settings import FileSettings
from medallion_resources.sources.files.listing import list_files
from recovering import total


def test_an_archive_with_a_password_says_so(tmp_path):
    file = tmp_path / "a.zip"
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("a.csv", "a\n1\n")
    content = bytearray(file.read_bytes())
    content[content.index(b"PK\1\2") + 8] |= 1  # zipfile cannot encrypt, so only the member's flag is set.
    file.write_bytes(content)
    (member,) = list_files(FileSettings(str(file), ".")).files
    with pytest.raises(UnreadableFile, match="it has a password"):
        member.open()


def test_a_sheet_in_another_encoding_has_to_be_saved_again():
    with pytest.raises(DefinitionError, match="Save it as CSV UTF-8"):
        read_sheet(SheetFile("a.csv", "_row_id,town\n1,Ås\n".encode("cp1252")))


def test_only_a_path_on_unsupported_storage_has_to_be_mapped(tmp_path):
    paths = Paths(tmp_path, {})
    with pytest.raises(DefinitionError, match="Map it to a folder"):
        paths.resolve("ftp://landing/orders")
    with pytest.raises(DefinitionError, match="must not hold credentials") as raised:
        paths.resolve("gs://user@landing/orders")
    assert "Map it" not in str(raised.value)


def test_a_withdrawal_names_each_bronze_table_that_may_have_loaded_the_file(yard):
    joined = silver(yard.bronze(), transform=lambda rows, shops: rows.join(shops, "id"), others=[yard.bronze("shops")])
    node = yard.context(total(joined)).pipeline.find("total")
    assert bronze_command("withdraw", node.bronze_sources, "FILE") == (
        "medallion withdraw PIPELINE BRONZE_TABLE FILE (BRONZE_TABLE is bronze.raw or bronze.shops)"
    )
