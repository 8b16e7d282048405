"""The JSON files of a run folder, and their format."""

import json
from pathlib import Path
from typing import Self

from pydantic import ValidationError

from benchkit.errors import InputError, explain
from benchkit.schema import Record, first_problem
from benchkit.store import format1

FORMAT_VERSION = 2  # Raising it needs a migration, tested on the folders in tests/stored.


class Stored(Record):
    format_version: int = FORMAT_VERSION

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            stored = json.loads(path.read_bytes())
            if (version := stored["format_version"]) > FORMAT_VERSION:
                raise InputError(
                    f"{path} is in a newer format ({version}; this benchkit reads {FORMAT_VERSION}). "
                    "Upgrade benchkit to open it."
                )
            return cls.model_validate(format1.record(stored, path) if version == 1 else stored)
        except OSError as error:
            raise InputError(f"Cannot open the run folder: {explain(error)}") from error
        except ValidationError as error:
            raise InputError(f"{path} is damaged: {first_problem(error)}.") from error
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged: {error!r}.") from error
