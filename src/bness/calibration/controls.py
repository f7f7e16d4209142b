"""What the control regions look like: cut flows, yields, histograms and purities."""

from collections.abc import Iterator, Mapping

import numpy as np

from bness.calibration.counts import CLASSES, TAGGED, TOP, B, Region, Z
from bness.calibration.result import Comparison, Controls, Curves, Yield
from bness.calibration.samples import Counted, region_of
from bness.calibration.selection import CHANNELS
from bness.calibration.tally import RANKED, SCORE_SUM
from bness.calibration.yield_fit import fit_yields
from bness.support.arrays import Array

_PLAUSIBLE_RATIO = 1.3


def _at_luminosity(sums: Array, scale: float) -> Array:
    """Sums of weights and of squared weights, for weights that are scaled."""
    return np.array([scale * sums[0], scale**2 * sums[1]])


def _comparison(data: Array, samples: Mapping[str, Array], **more: object) -> Comparison:
    return Comparison.model_validate(
        {
            "data": data.tolist(),
            "samples": {name: sums[0].tolist() for name, sums in samples.items()},
            "error": np.sqrt(sum(sums[1] for sums in samples.values())).tolist(),
            **more,
        }
    )


def _cut_flow(counted: Counted, region: str) -> Comparison:
    keys = [key for key in counted.data[region].cut_flows if key[0] == region]
    samples = {
        name: _at_luminosity(np.array([tally.cut_flows[key] for key in keys]).T, scale)
        for name, scale, tally in counted.scaled(region)
    }
    data = np.array([counted.data[region].cut_flows[key][0] for key in keys])
    return _comparison(data, samples, labels=[step for _, step in keys])


def _yields(counted: Counted, selection: str) -> dict[str, Yield]:
    """The paper's Table 2."""
    nominal, up, down = (
        np.sum(
            [
                _at_luminosity(
                    tally.yields.get((selection, shift), tally.yields[selection, 0]), scale
                )
                for _, scale, tally in counted.scaled(selection)
            ],
            axis=0,
        )
        for shift in (0, 1, -1)
    )
    data = counted.data[region_of(selection)].yields[selection, 0][0]
    return {
        channel: Yield(
            data=data[k],
            simulation=nominal[0, k],
            statistics=np.sqrt(nominal[1, k]),
            luminosity=counted.config.uncertainties.luminosity * abs(nominal[0, k]),
            jet_energy_scale=abs(up[0, k] - down[0, k]) / 2,
        )
        for k, channel in enumerate(CHANNELS)
    }


def _histograms(counted: Counted, view: str, variable: str) -> tuple[Array, dict[str, Array]]:
    """The data's counts, and each sample's sums by class."""
    return counted.data[region_of(view)].histograms[view, variable][0].sum(axis=0), {
        name: _at_luminosity(tally.histograms[view, variable], scale)
        for name, scale, tally in counted.scaled(view)
    }


def purity(region: Region) -> float | None:
    """The simulation's share of b jets among the tagged ones."""
    tagged = region.sums[TAGGED]
    return float(tagged[B] / tagged.sum()) if tagged.sum() > 0 else None


def controls_of(counted: Counted, edges: Mapping[str, Array], curves: Curves) -> Controls:
    """Everything about the regions that the report shows."""
    histograms: dict[str, dict[str, Comparison]] = {}
    for view, variable in {**counted.data[Z].histograms, **counted.data[TOP].histograms}:
        data, samples = _histograms(counted, view, variable)
        by_class = np.sum([sums[0] for sums in samples.values()], axis=0)
        histograms.setdefault(view, {})[variable] = _comparison(
            data,
            {name: sums.sum(axis=1) for name, sums in samples.items()},
            edges=edges[variable].tolist(),
            flavours=dict(zip(CLASSES, by_class.tolist(), strict=True)),
        )
    data, samples = _histograms(counted, "first", SCORE_SUM)
    return Controls(
        cut_flows={region: _cut_flow(counted, region) for region in (Z, TOP)},
        yields={selection: _yields(counted, selection) for selection in (Z, TOP, RANKED)},
        histograms=histograms,
        curves=curves,
        yield_fit=fit_yields(
            data,
            {name: sums.sum(axis=1) for name, sums in samples.items()},
            {name: counted.config.simulation[name].uncertainty for name in samples},
        ),
    )


def disagreements(controls: Controls) -> Iterator[str]:
    """A warning for each region whose number of events the simulation plainly misses."""
    for region in (Z, TOP):
        channels = controls.yields[region].values()
        data, expected = sum(y.data for y in channels), sum(y.simulation for y in channels)
        noise = np.sqrt(data + sum(y.statistics**2 for y in channels))
        if max(data, expected) - 3 * noise > _PLAUSIBLE_RATIO * min(data, expected):
            yield (
                f"The {region} region has {data:,.0f} events in the data, and {expected:,.0f} in "
                "the simulation. Check the luminosity (1/fb) and the cross-sections (pb): a "
                "missing or mis-scaled sample changes the mix of flavours, and so the factors."
            )
