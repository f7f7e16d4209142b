"""A model's networks as ONNX files that describe themselves, and the page that defines them."""

import json
import re
from importlib import resources

from bness import __version__
from bness.support.errors import BnessError
from bness.taggers.base import Tagger
from bness.taggers.network import open_session

FORMAT_VERSION = 1


def _sections(kind: str) -> tuple[str, dict[str, str]]:
    """Of `taggers/inputs.md`: the part that all models share, and this kind's part by network."""
    page = (resources.files("bness.taggers") / "inputs.md").read_text(encoding="utf-8")
    common, *others = re.split(r"^(?=## .*: the `)", page, flags=re.MULTILINE)
    found = {}
    for section in others:
        *kinds, network = re.findall("`(.+?)`", section.splitlines()[0])
        if kind in kinds:
            found[network] = section
    return common, found


def definitions(tagger: Tagger, network: str) -> dict[str, dict[str, str]]:
    """The unit and meaning of each of a network's inputs. A capital in the page is a number."""
    section = _sections(tagger.card.kind)[1].get(network, "")
    rows = re.findall(r"^\| (`.*?) \|(.*?)\| (.*) \|$", section, flags=re.MULTILINE)
    patterns = {
        re.sub("[A-Z]", r"\\d+", name): {"unit": unit.strip(), "definition": meaning}
        for names, unit, meaning in rows
        for name in re.findall("`(.+?)`", names)
    }
    found = {}
    for node in open_session(tagger.file.graphs[network]).get_inputs():
        plain = re.sub(r"_cone\d+$", "", node.name)
        known = (row for pattern, row in patterns.items() if re.fullmatch(pattern, plain))
        if (row := next(known, None)) is None:
            raise BnessError(f"{tagger.name}: bness has no definition of its input {node.name}.")
        found[node.name] = row
    return found


def _field(number: int, payload: bytes) -> bytes:
    """A length-delimited protobuf field."""
    size, prefix = len(payload), [number << 3 | 2]
    while size > 127:
        prefix.append(size & 127 | 128)
        size >>= 7
    return bytes([*prefix, size]) + payload


def graph_of(tagger: Tagger, network: str) -> bytes:
    """The network, with ``metadata_props``. Protobuf lets fields be appended, without `onnx`."""
    card = tagger.card
    metadata = {
        "format_version": str(FORMAT_VERSION),
        "bness_version": __version__,
        "model": card.name,
        "kind": card.kind,
        "network": network,
        "fingerprint": tagger.file.fingerprint,
        "inputs": json.dumps(definitions(tagger, network)),
        "settings": json.dumps(card.settings),
        "working_points": json.dumps({point.name: point.cut for point in card.working_points}),
        "ranges": json.dumps(card.ranges),
    }
    entries = (_field(1, key.encode()) + _field(2, text.encode()) for key, text in metadata.items())
    return tagger.file.graphs[network] + b"".join(_field(14, entry) for entry in entries)


def page_of(tagger: Tagger) -> str:
    """Markdown that defines this model's inputs, and gives its cuts and working points."""
    common, sections = _sections(tagger.card.kind)
    facts = tagger.card.model_dump(include={"name", "kind", "settings", "working_points", "ranges"})
    facts |= {"fingerprint": tagger.file.fingerprint, "bness_version": __version__}
    # Each line of JSON starts with a quote or a bracket, so no name can close the block.
    own = f"## This model\n\n```json\n{json.dumps(facts, indent=1)}\n```\n"
    return "\n".join(part.rstrip() + "\n" for part in (common, *sections.values(), own))
