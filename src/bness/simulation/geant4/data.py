"""The data sets that Geant4's FTFP_BERT physics list reads."""

import asyncio
import os
import shutil
import tempfile
from pathlib import Path

from bness.support.errors import BnessError, require
from bness.support.files import cache_folder

DATA_SETS = {
    "G4LEDATA": ("geant4-data-emlow", "8.8.0"),
    "G4PARTICLEXSDATA": ("geant4-data-particlexs", "4.2.0"),
    "G4LEVELGAMMADATA": ("geant4-data-photonevaporation", "6.1.2"),
    "G4ENSDFSTATEDATA": ("geant4-data-ensdfstate", "3.0"),
}
"""For each variable that Geant4 11.4 reads, the conda-forge package and its version."""


def _folder(variable: str) -> Path:
    return cache_folder() / "geant4" / "-".join(DATA_SETS[variable])


def _missing() -> list[str]:
    return [name for name in DATA_SETS if not any(_folder(name).glob("*"))]


async def _fetch(variable: str, scratch: Path) -> Path:
    rattler = require("rattler", "geant4")
    gateway = rattler.Gateway(cache_dir=scratch / "index")
    wanted = " ==".join(DATA_SETS[variable])
    records = await rattler.solve(["conda-forge"], [wanted], gateway, platforms=["noarch"])
    prefix = scratch / variable
    await rattler.install(records, prefix, cache_dir=scratch / "packages", show_progress=False)
    (content,) = prefix.glob("share/*/data/*")
    return content


def install_geant4() -> Path:
    """Fetch from conda-forge whichever data sets are missing, and return their folder.

    The download is 330 MB, and takes 830 MB on disk. Each set appears whole or not at all.
    """
    root = cache_folder() / "geant4"
    for variable in _missing():
        try:
            root.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".partial-", dir=root) as scratch:
                content = asyncio.run(_fetch(variable, Path(scratch)))
                if variable in _missing():
                    shutil.rmtree(_folder(variable), ignore_errors=True)
                    content.rename(_folder(variable))
        except BnessError:
            raise
        except Exception as error:  # rattler's errors share no narrower base.
            raise BnessError(
                f"Cannot install {DATA_SETS[variable][0]} from conda-forge into {root}: {error}"
            ) from None
    return root


def environment() -> dict[str, str]:
    """The variables of a Geant4 process.

    They override the user's own, which may belong to another version of Geant4.
    """
    if missing := _missing():
        raise BnessError(
            f"Geant4 needs data sets that are not in {cache_folder() / 'geant4'}: "
            f"{', '.join(DATA_SETS[name][0] for name in missing)}.\nRun: bness install-geant4"
        )
    folders = {variable: str(_folder(variable)) for variable in DATA_SETS}
    return {**os.environ, **folders, "GEANT4_DATA_DIR": str(cache_folder() / "geant4")}
