"""The demo's surface: a transmitter too weak for the paper's scheme, found by the search."""

from rfsense.report.page import Facts, Section
from rfsense.report.ris import TITLE, design_pictures, schemes_picture
from rfsense.ris.designing.channels import design
from rfsense.ris.sensing.listening import listen
from rfsense.ris.simulation.scenarios import Scenario, SimulatedLink
from rfsense.ris.surfaces import Surface

_SNR_DB, _SNAPSHOTS, _PFA = -16.0, 1024, 1e-3


def section(seed: int) -> Section:
    """Listen through an 8 × 8 surface of 2-bit elements, with the default and with the paper's scheme."""
    scenario = Scenario(surface=Surface(bits=2, rows=8), transmitter="line-of-sight")
    link = SimulatedLink(scenario, _SNR_DB, seed)
    ours, papers = (
        listen(
            link,
            noise=link.noise_covariance,
            channel=link.channel,
            surface=scenario.surface,
            snapshots=_SNAPSHOTS,
            method=method,
            pfa=_PFA,
        )
        for method in ("beam-search", "group-wise")
    )
    best = design(link.channel, link.incident, surface=scenario.surface, noise=link.noise_covariance)
    story = (
        f"A transmitter in an unknown direction is heard at {_SNR_DB:g} dB by 8 antennas, by way of an 8 × 8 "
        f"surface of 2-bit elements. Each scheme has {_SNAPSHOTS:,} snapshots to set the surface and decide. "
        "The pattern and setting shown are the best for the true channel."
    )
    facts = {
        "Beam search": "detected" if ours.detected else "missed",
        "Its p-value": ours.strongest.p_value,
        "Paper's scheme": "detected" if papers.detected else "missed",
        "The paper's p-value": papers.strongest.p_value,
        "False-alarm rate": _PFA,
        "Best setting over a random one (dB)": best.improvement_db,
    }
    curves = schemes_picture(scenario, _SNAPSHOTS, _PFA, _SNR_DB, "beam-search")
    return Section(TITLE, [story, Facts(facts), *design_pictures(best), curves])
