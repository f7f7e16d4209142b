"""The process that runs ACTS: seeds, a combinatorial Kalman filter and an ambiguity solver.

It makes two passes, as ATLAS does. The first takes its seeds in the strips, where the tracks of a
jet's core have moved apart, and which also have those of late decays. The second takes its seeds in
the pixels, among the hits that are left.
"""

import math
from dataclasses import dataclass
from typing import Any

import acts
import acts.examples as examples
import numpy as np

from bness.reco.helix import GEV_PER_TESLA_MM
from bness.simulation.child_process import parent
from bness.simulation.geant4.fitting.blueprint import geometry_of
from bness.simulation.geant4.fitting.finding import Found, Search
from bness.simulation.geant4.fitting.modules import Part
from bness.support.arrays import Array

_QUIET = acts.logging.FATAL
_UNITS = acts.UnitConstants
_HIT_CHI2 = 12.0
_OUTLIER_CHI2 = 20.0
_BRANCHES = 3
"""A candidate follows up so many hits on one module. With one, a jet's core has twice the tails."""
_MAX_HOLES = 2
_MAX_SHARED_HITS = 3
_LUMINOUS_REGION = 300.0
"""In mm. No seed points to a z beyond this."""


@dataclass(frozen=True)
class _Pass:
    name: str
    in_pixels: bool
    max_d0: float
    seeds_for_each_point: int


_PASSES = (
    _Pass("strips", in_pixels=False, max_d0=10.0, seeds_for_each_point=2),
    _Pass("pixels", in_pixels=True, max_d0=5.0, seeds_for_each_point=1),
)


class _Desk(examples.IAlgorithm):  # type: ignore[misc]
    """Puts an event's measurements on ACTS's white board, and takes the tracks from it."""

    def __init__(self) -> None:
        super().__init__("desk", _QUIET)

    def writer(self, kind: Any, key: str) -> Any:
        handle = examples.WriteDataHandle(self, kind, key)
        handle.initialize(key)
        return handle

    def reader(self, kind: Any, key: str) -> Any:
        handle = examples.ReadDataHandle(self, kind, key)
        handle.initialize(key)
        return handle


class _Finder:
    """All of ACTS's algorithms for one detector."""

    def __init__(self, search: Search) -> None:
        self.search = search
        context = acts.GeometryContext.dangerouslyDefaultConstruct()
        self.geometry, surfaces = geometry_of(search.parts, context)
        self.field = acts.ConstantBField(acts.Vector3(0, 0, search.field * _UNITS.T))
        self.module_ids = [surface.geometryId for surface in surfaces]
        self.desk = _Desk()
        self.put_measurements = self.desk.writer(examples.MeasurementContainer, "measurements")
        self.get_measurements = self.desk.reader(examples.MeasurementContainer, "measurements")
        self.put_all = self.desk.writer(examples.MeasurementSubset, "all")
        self.algorithms = []
        self.get_tracks = []
        hits = "all"
        for one in _PASSES:
            parts = [p for p in search.parts if p.measures and bool(p.pixels) == one.in_pixels]
            if len(parts) >= 3:
                self.algorithms += self._seeding(one, parts, hits) + self._following(one, hits)
                tracks = self.desk.reader(examples.ConstTrackContainer, f"{one.name} tracks")
                self.get_tracks.append(tracks)
                hits = f"{one.name} unused"

    def _seeding(self, one: _Pass, parts: list[Part], hits: str) -> list[Any]:
        search = self.search
        owners = (part for part in search.parts for _ in range(part.modules))
        modules = [key for key, part in zip(self.module_ids, owners, strict=True) if part in parts]
        volumes = sorted({key.volume for key in modules})
        least = min(part.outline[0][0] for part in parts)
        most = max(part.outline[0][1] for part in parts)
        length = max(part.outline[1][1] for part in parts)
        reaches_the_end = 0.55 * GEV_PER_TESLA_MM * search.field * most
        points = examples.SpacePointMaker(
            level=_QUIET,
            inputMeasurements=hits,
            outputSpacePoints=f"{one.name} points",
            trackingGeometry=self.geometry,
            geometrySelection=[acts.GeometryIdentifier(volume=v) for v in volumes],
        )
        seeds = examples.GridTripletSeedingAlgorithm(
            level=_QUIET,
            inputSpacePoints=f"{one.name} points",
            outputSeeds=f"{one.name} seeds",
            bFieldInZ=search.field * _UNITS.T,
            minPt=max(0.9 * search.min_pt, reaches_the_end),
            cotThetaMax=math.sinh(search.max_eta + 0.1),
            impactMax=one.max_d0,
            rMax=most + 1,
            rMinMiddle=least,
            rMaxMiddle=most,
            zMin=-length - 1,
            zMax=length + 1,
            deltaRMin=0.05 * (most - least),
            deltaRMax=0.8 * (most - least),
            collisionRegionMin=-_LUMINOUS_REGION,
            collisionRegionMax=_LUMINOUS_REGION,
            sigmaScattering=3.0,
            radLengthPerSeed=2 * max(part.surface.material for part in parts),
            maxSeedsPerSpM=one.seeds_for_each_point,
        )
        starts = examples.TrackParamsEstimationAlgorithm(
            level=_QUIET,
            inputSeeds=f"{one.name} seeds",
            outputSeeds=f"{one.name} good seeds",
            outputTrackParameters=f"{one.name} starts",
            trackingGeometry=self.geometry,
            magneticField=self.field,
            initialSigmas=[1.0, 3.0, 0.02, 0.02, 0.0, _UNITS.ns],
            initialSigmaQoverPt=0.1,
            initialSigmaPtRel=0.1,
            particleHypothesis=acts.ParticleHypothesis.pion,
        )
        return [points, seeds, starts]

    def _following(self, one: _Pass, hits: str) -> list[Any]:
        search = self.search
        eta_bins: list[float] = []
        cuts = (eta_bins, [_HIT_CHI2], [_OUTLIER_CHI2], [_BRANCHES])
        finding = examples.TrackFindingAlgorithm
        candidates = finding(
            level=_QUIET,
            inputMeasurements=hits,
            inputInitialTrackParameters=f"{one.name} starts",
            inputSeeds=f"{one.name} good seeds",
            outputTracks=f"{one.name} candidates",
            trackingGeometry=self.geometry,
            magneticField=self.field,
            findTracks=finding.makeTrackFinderFunction(self.geometry, self.field, _QUIET),
            measurementSelectorCfg=acts.MeasurementSelector.Config(
                [(acts.GeometryIdentifier(), cuts)]
            ),
            trackSelectorCfg=acts.TrackSelector.Config(
                minMeasurements=search.min_hits, maxHolesAndOutliers=_MAX_HOLES
            ),
            seedDeduplication=True,
            stayOnSeed=True,
            twoWay=True,
        )
        tracks = examples.GreedyAmbiguityResolutionAlgorithm(
            level=_QUIET,
            inputTracks=f"{one.name} candidates",
            outputTracks=f"{one.name} tracks",
            maximumSharedHits=_MAX_SHARED_HITS + 1,
            maximumIterations=1_000_000,
            nMeasurementsMin=search.min_hits,
        )
        unused = examples.MeasurementFilterAlgorithm(
            level=_QUIET,
            inputTracks=f"{one.name} tracks",
            inputMeasurementSubset=hits,
            outputMeasurementSubset=f"{one.name} unused",
        )
        return [candidates, tracks, unused]

    def __call__(self, rows: Array) -> Found:
        board = examples.WhiteBoard(_QUIET)
        context = examples.AlgorithmContext(0, 0, board, 0)
        measurements = examples.MeasurementContainer()
        columns = (rows[name].tolist() for name in ("module", "place", "variance"))
        for module, place, variance in zip(*columns, strict=True):
            measurements.emplaceMeasurement(self.module_ids[module], [0, 1], place, variance)
        self.put_measurements(context, measurements)
        everything = examples.MeasurementSubset(self.get_measurements(board), range(len(rows)))
        self.put_all(context, everything)
        for algorithm in self.algorithms:
            if algorithm.internalExecute(context) != examples.ProcessCode.SUCCESS:
                raise RuntimeError(f"its algorithm {algorithm.name} failed")
        containers = [get(board) for get in self.get_tracks]
        hits = [
            (number, examples.IndexSourceLink.fromSourceLink(state.uncalibratedSourceLink).index())
            for number, track in enumerate(track for tracks in containers for track in tracks)
            for state in track.trackStatesReversed
            if state.typeFlags.isMeasurement
        ]
        track, point = np.array(hits, np.int64).reshape(-1, 2).T
        parameters = np.concatenate([tracks.parameters.reshape(-1, 6) for tracks in containers])
        covariances = np.concatenate([tracks.covariance.reshape(-1, 6, 6) for tracks in containers])
        return Found(parameters[:, :5], covariances[:, :5, :5], track=track, point=point)


def serve() -> None:
    """Build the detector, and find tracks until the parent closes the pipe."""
    requests, answer = parent()
    finder = _Finder(next(requests))
    answer(None)
    for events in requests:
        for rows in events:
            answer(finder(rows))


if __name__ == "__main__":
    serve()
