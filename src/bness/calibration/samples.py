"""The tallies of data and simulation, put together at the data's luminosity."""

from dataclasses import dataclass

import numpy as np

from bness.calibration.config import Config
from bness.calibration.counts import TOP, Region, Z, data_counts
from bness.calibration.tally import Tally
from bness.support.errors import BnessError

_FB_PER_PB = 1000.0


def region_of(view: str) -> str:
    """The region that a selection of jets or events belongs to."""
    return Z if view == Z else TOP


@dataclass(frozen=True)
class Counted:
    """Everything that was counted: the data by region, and the simulation by sample."""

    config: Config
    data: dict[str, Tally]
    simulation: dict[str, Tally]

    def scaled(self, view: str) -> list[tuple[str, float, Tally]]:
        """A region's samples, each with the number of events that a unit of weight stands for.

        The sum of weights is that of the events that were read, so skipped files drop out.
        """
        region, samples = region_of(view), []
        luminosity = self.config.data_of(region).luminosity * _FB_PER_PB
        for name, sample in self.config.simulation.items():
            if region in sample.regions:
                tally = self.simulation[name]
                total = sample.sum_of_weights or tally.total[0]
                if total <= 1e-9 * np.sqrt(tally.total[1]):
                    raise BnessError(
                        f"The weights of simulation.{name} sum to {total:g}, so its share of the "
                        f"{region} region is unknown."
                    )
                assert sample.cross_section is not None
                samples.append((name, sample.cross_section * luminosity / total, tally))
        return samples

    def region(self, view: str, cell: tuple[int, int]) -> Region:
        """The counts of a selection of jets, in one bin and at one cut."""
        sums, covariance, slope = {}, np.zeros((6, 6)), np.zeros(6)
        for name, scale, tally in self.scaled(view):
            table = tally.tables[view, 0][cell]
            sums[name] = scale * table.sums
            skimmed = self.config.simulation[name].sum_of_weights
            covariance += scale**2 * (table.products if skimmed else table.covariance(*tally.total))
            if (view, 1) in tally.tables:
                up, down = (tally.tables[view, shift].sums[cell] for shift in (1, -1))
                slope += scale * (up - down) / 2
        return Region(
            region_of(view),
            *data_counts(self.data[region_of(view)].tables[view, 0][cell]),
            sums,
            covariance,
            # A sample that is alone in its region cancels out of that region's rate.
            {name: self.config.simulation[name].uncertainty for name in sums if len(sums) > 1},
            self.config.uncertainties.f_b if view == Z else 0.0,
            {"jet_energy_scale": slope} if slope.any() else {},
        )

    def check_filled(self) -> None:
        """Refuse a region without events, and name the cut that took the last of them."""
        for region in (Z, TOP):
            groups = {"data": [self.data[region]]}
            groups["simulation"] = [tally for _, _, tally in self.scaled(region)]
            for kind, tallies in groups.items():
                if any(tally.yields[region, 0][1].any() for tally in tallies):
                    continue
                step = next(
                    key[1]
                    for key in tallies[0].cut_flows
                    if key[0] == region and not any(tally.cut_flows[key][1] for tally in tallies)
                )
                raise BnessError(
                    f"The {region} region is empty in the {kind}: no event is left after the cut "
                    f"'{step}'. Check the files, or change the cut under [{region}]."
                )
