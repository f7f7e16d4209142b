"""Each jet collection of each stock card is tagged well by default, or refused with a remedy."""

import re

import awkward as ak
import pytest
from real_delphes.stock_cards import (
    cards_with_jets,
    collider_of,
    has_tracks,
    jet_collections,
    missing_parts,
    sample,
)
from scipy.stats import binom

import bness
from bness import BnessError

CARDS = {card.stem.removeprefix("delphes_card_"): card for card in cards_with_jets()}
WITH_STAND_IN_JETS = ("CLICdet_Stage1", "MuonColliderDet")
"""conda-forge's Delphes lacks files that some cards source. These two lack only their jets."""
RUNNABLE = [
    name for name, card in CARDS.items() if name in WITH_STAND_IN_JETS or not missing_parts(card)
]
PRESETS = {
    "lhc": {"lhc"},
    "fcc-hh": {"fcc-hh"},
    "electron-proton": {"lhc"},
    "lep": {"fcc-ee"},
    "higgs-factory": {"fcc-ee", "ild", "clic"},
    "muons": {"muon-collider"},
}
PARTONS = {"lep": 2, "higgs-factory": 4, "muons": 2}
"""How many quarks the events of lepton beams start with."""

MIN_EFFICIENCY = 0.6
MIN_EFFICIENCY_OF_FORCED_JETS = 0.4
"""Another count of exclusive jets than that of the quarks splits or joins the b jets."""
MAX_MISTAG_RATE = 0.03
CHANCE = 1e-3
"""A count fails if a tagger at these limits would give it less often than this."""
MIN_JETS = 10
DEGENERATE = r"(ALEPH|DELPHI|L3|OPAL) ExclusiveJets|CMS_blind "
"""LEP's cards cluster exclusive jets with anti-kt, or cut most away, and CMS_blind has a dead
calorimeter. So these may have few jets, or fail a check."""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("stock")


def advised_preset(refusal):
    return re.search(r'smear=[" ]([\w-]+)', str(refusal))[1]


def assert_tagged_well(path, card, collection, smear, min_jets=MIN_JETS):
    collider = collider_of(card)
    result = bness.tag(path, jets=collection, smear=smear)
    jets = ak.flatten(result.jets)
    jets = jets[(jets.pt > 20) & (abs(jets.eta) < 2.5)]
    if collider in PARTONS:
        model = "origin-ee"
    elif re.search("Fat|AK8|08|15", collection):
        model = "particles-boosted"
    else:
        model = "origin-lhc"
    assert result.model == model, collection

    if model == "particles-boosted":
        signal = jets.pass_70[jets.label == 55]
        background = jets.pass_70[(jets.label == 10) | (jets.label == 11)]
    else:
        signal = jets.pass_70[jets.flavour == 5]
        background = jets.pass_70[jets.flavour == 0]
    count = re.search(r"N(\d)$", collection)
    is_forced = count and int(count[1]) != PARTONS[collider]
    efficiency = MIN_EFFICIENCY_OF_FORCED_JETS if is_forced else MIN_EFFICIENCY
    tags, mistags = ak.sum(signal), ak.sum(background)
    summary = f"{collection}: {tags} of {len(signal)}, and {mistags} of {len(background)} others"
    print(card.stem, summary)
    assert len(signal) >= min_jets, summary
    assert binom.cdf(tags, len(signal), efficiency) > CHANCE, summary
    assert binom.sf(mistags - 1, len(background), MAX_MISTAG_RATE) > CHANCE, summary


def test_only_cards_with_missing_parts_are_left_out():
    assert len(RUNNABLE) > 40
    for name in CARDS.keys() - set(RUNNABLE):
        assert re.match("CLICdet|ILCgen|CMS_PhaseII", name), missing_parts(CARDS[name])


@pytest.mark.parametrize("name", [name for name in RUNNABLE if has_tracks(CARDS[name])])
def test_each_collection_is_tagged_well_with_the_advised_preset(folder, name):
    card = CARDS[name]
    path = sample(folder, card)
    smear = None
    if name not in ("ATLAS_PileUp", "trkCountingBTaggingCMS"):
        has_d0_fault = "module TrackCovariance" in card.read_text()
        cause = "negative x and y" if has_d0_fault else "never smeared"
        with pytest.raises(BnessError, match=cause) as refusal:
            bness.tag(path)
        smear = advised_preset(refusal.value)
        assert smear in PRESETS[collider_of(card)]
    for collection in jet_collections(card):
        if not re.match(DEGENERATE, f"{name} {collection}"):
            assert_tagged_well(path, card, collection, smear)
            continue
        try:
            assert_tagged_well(path, card, collection, smear, min_jets=0)
        except BnessError as refusal:
            assert "skip_checks" in str(refusal)


@pytest.mark.parametrize("name", [name for name in RUNNABLE if not has_tracks(CARDS[name])])
def test_a_card_without_tracks_is_refused_with_a_line_that_suits_it(folder, name):
    card = CARDS[name]
    path = sample(folder, card)
    for collection in jet_collections(card):
        with pytest.raises(BnessError, match="card writes none") as refusal:
            bness.tag(path, jets=collection)
        module = re.search(r"`add Branch (\w+)/", str(refusal.value))[1]
        assert re.search(rf"^module \w+ {module} ", card.read_text(), re.MULTILINE)


@pytest.mark.parametrize("name", ["CMS_PileUp", "CMS_CSCCluster", "CMS_PhaseII_noPU_v0", "LHeC"])
def test_the_advised_line_gives_tracks_that_are_tagged_well(folder, name):
    card = CARDS[name]
    with pytest.raises(BnessError, match="card writes none") as refusal:
        bness.tag(sample(folder, card))
    path = sample(folder, card, branch=re.search("`(add Branch .*?)`", str(refusal.value))[1])
    assert_tagged_well(path, card, "Jet", advised_preset(refusal.value))
