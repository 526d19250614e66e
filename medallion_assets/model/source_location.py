"""Where in a user's code a table or a pipeline was defined, or an error was raised."""

import functools
import inspect
import os
import re
import sysconfig
import traceback
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType

import pyspark

import medallion_quality
import medallion_resources
from medallion_assets.model.bundles.bundle import Bundle

# The folders of this product's own packages.
_OURS = tuple(
    f"{folder}/" for folder in (Path(__file__).parents[1], *medallion_quality.__path__, *medallion_resources.__path__)
)
_LIBRARIES = (*_OURS, f"{sysconfig.get_path('stdlib')}/", f"{Path(pyspark.__file__).parent}/", "<frozen")


@dataclass(frozen=True)
class SourceLocation:
    """A line in a user's file, shown as `pipeline.py:31`."""

    file: Path
    line: int

    def __str__(self) -> str:
        return f"{self.file.name}:{self.line}"

    @property
    def folder(self) -> Path:
        return self.file.parent


@dataclass(frozen=True)
class PipelineIdentity:
    """What a pipeline says about itself, by which a lake tells it from other pipelines.

    `path` is the file or folder that defines the pipeline. `name` is its own name, or None if it has the default name.
    `target` tells apart the sets of tables that the same code defines, as the targets of a bundle do.
    """

    path: Path
    name: str | None = None
    target: str = ""
    # For a pipeline of a bundle: that bundle, and the pipeline's key there.
    bundle: Bundle | None = field(default=None, compare=False)
    key: str | None = None
    # The local names of the tables that the bundle's other pipelines define, if this one may read any of them.
    tables_of_others: frozenset[str] = field(default=frozenset(), compare=False)


@functools.cache
def is_library(file: str) -> bool:
    """Whether a file is a part of this product, of Python or of an installed package, and so not the user's own."""
    return file.startswith(_LIBRARIES) or re.search(r"/(site|dist)-packages/|\.(pxi|pyx)$", file) is not None


def caller() -> SourceLocation:
    """The line of the user's code that has called into this product.

    Code with no file is placed in the working directory.
    """
    frame = _users_frame()
    return SourceLocation(Path(frame.f_code.co_filename).absolute(), frame.f_lineno)


def defining_file() -> Path:
    """The user's file that is defining a pipeline, be it through a helper function that several pipelines share.

    Code with no lasting file, as in a notebook, is placed in the working directory.
    """
    frame = _users_frame()
    while frame.f_code.co_name != "<module>" and frame.f_back and not is_library(frame.f_back.f_code.co_filename):
        frame = frame.f_back
    file = Path(os.path.abspath(frame.f_code.co_filename))
    return file if file.is_file() else Path.cwd()


def _users_frame() -> FrameType:
    """The innermost frame of the call stack that is outside this product."""
    frame = inspect.currentframe()
    while frame and frame.f_back and frame.f_code.co_filename.startswith(_OURS):
        frame = frame.f_back
    assert frame
    return frame


def raised_at(error: BaseException) -> SourceLocation | None:
    """The innermost line of the user's own code in an error's traceback, or None if the error passed through none."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not is_library(frame.filename)]
    frames = [frame for frame in frames if frame.filename != "<string>"]  # Such as a dataclass's own __init__.
    return SourceLocation(Path(frames[-1].filename), frames[-1].lineno or 0) if frames else None
