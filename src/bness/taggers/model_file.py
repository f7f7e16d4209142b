"""The model file: a zip of JSON metadata and an ONNX graph for each network."""

import hashlib
import json
import zipfile
import zlib
from dataclasses import dataclass, field
from typing import Any

from pydantic import Field

from bness.support.errors import BnessError
from bness.support.files import PathLike, existing, whole_file
from bness.support.settings import Settings, validated

FORMAT_VERSION = 1
MAX_UNPACKED_BYTES = 256_000_000
_CARD = "model.json"
_GRAPH = ".onnx"


class WorkingPoint(Settings):
    """A jet passes if its score is at least `cut`. Rates are those on the model's own sample."""

    name: str = Field(pattern=r"^\w+$")
    cut: float
    b_efficiency: float | None = None
    charm_efficiency: float | None = None
    light_efficiency: float | None = None


class Card(Settings):
    """Everything about a model but its networks."""

    format_version: int = FORMAT_VERSION
    name: str
    kind: str
    summary: str
    settings: dict[str, Any] = {}
    """The cuts and constants of this kind of tagger."""
    inputs: dict[str, list[str]] = {}
    """The input names of each network."""
    working_points: list[WorkingPoint] = []
    ranges: dict[str, tuple[float, float]] = {}
    """The ``pt`` and ``abs_eta`` of the jets that it was trained on."""
    tag_counts: dict[str, Any] = {}
    """A `performance.tag_counts.TagCounts` of the jets that set the working points."""
    provenance: dict[str, Any] = {}


@dataclass(frozen=True)
class ModelFile:
    """A model as stored."""

    card: Card
    graphs: dict[str, bytes] = field(default_factory=dict)

    @property
    def fingerprint(self) -> str:
        """A digest of all that decides a score. Renaming a model does not change it."""
        digest = hashlib.sha256(
            json.dumps([self.card.kind, self.card.settings], sort_keys=True).encode()
        )
        for name in sorted(self.graphs):
            digest.update(name.encode() + self.graphs[name])
        return digest.hexdigest()[:16]

    def with_card(self, **changes: Any) -> "ModelFile":
        """The same networks under a changed card."""
        return ModelFile(self.card.model_copy(update=changes), self.graphs)

    def save(self, path: PathLike) -> None:
        """Write the file. The same model always gives the same bytes."""
        members = {_CARD: self.card.model_dump_json(indent=1).encode()}
        members |= {name + _GRAPH: graph for name, graph in self.graphs.items()}
        with whole_file(path) as partial, zipfile.ZipFile(partial, "w") as archive:
            for name, content in members.items():
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


def read_model_file(path: PathLike) -> ModelFile:
    """Open a model file, or say what is wrong with it."""
    path = existing(path)
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise BnessError(
                    f"{path}: unpacks to more than the limit of {MAX_UNPACKED_BYTES // 10**6} MB."
                )
            content = json.loads(archive.read(_CARD))
            if content["format_version"] > FORMAT_VERSION:
                raise BnessError(
                    f"{path}: has model format {content['format_version']}, and this bness reads "
                    f"up to {FORMAT_VERSION}. Upgrade bness."
                )
            graphs = {
                name.removesuffix(_GRAPH): archive.read(name)
                for name in archive.namelist()
                if name.endswith(_GRAPH)
            }
    except BnessError:
        raise
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        KeyError,
        OSError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        raise BnessError(f"{path}: is damaged, or is not a bness model ({error}).") from None
    return ModelFile(validated(Card, content, path), graphs)
