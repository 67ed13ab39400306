"""Grouping bursts by transmitter, without labels and without knowing how many there are.

The model is the classifier's: a feature is the transmitter's own value, plus a drift per recording, plus noise
per burst. Bursts are merged within each recording, and those groups across recordings, the likeliest pair first,
and the likeliest of the groupings on the way is kept. The noise and the drift are then measured on the groups, and
the merging is repeated.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from rfsense.core.types import Array
from rfsense.emitters.classify.variance_components import (
    centre_by,
    column_quantile,
    difference,
    fit_scatter,
    pool,
    spread,
    sum_by,
)
from rfsense.emitters.features.base import evenly
from rfsense.emitters.features.columns import COLUMNS, Column

#: The least drift, as a share of the spread between transmitters: of a crystal, of the other flaws against a
#: template, and of those measured blindly, which the channel biases.
_CRYSTAL_DRIFT, _FLAW_DRIFT, _BLIND_DRIFT = 0.03, 0.06, 0.12
#: Where no device shows its drift, these multiples of a crystal's least drift are taken to be equally likely.
_UNSEEN_DRIFTS = (1, 2, 4, 8, 16)
#: The share of that drift which is allowed for within a recording too, as a transmitter warms up.
_WANDER = 0.5
#: The features that tell waveforms apart, each with the deviation that it may have within one waveform.
_WAVEFORM = {"fft_size": 0.05, "bandwidth": 0.25}
#: Angles against the constellation can take several values for one transmitter, which would pass for several.
_MANY_VALUED = ("leakage_angle", "image_angle")
#: What it counts against merging two groups, in nepers for each member, that their carriers cannot be compared.
_INCOMPARABLE = 10.0
#: The prior over groupings is a Chinese restaurant process. Across recordings its concentration may be any of
#: these, from one transmitter in all of them to one in each. So a close pair is likelier to be two transmitters
#: where every other recording has its own, and one where the others repeat.
_ACROSS, _WITHIN = np.geomspace(0.1, 300, 36), np.array([4.0])
#: No prior makes up for these log odds.
_HOPELESS = -20.0
_TAIL, _ROUNDS, _MOST_MERGED = 20.0, 3, 400


@dataclass(frozen=True)
class Grouping:
    """``device`` numbers each burst's group. ``log_odds[i, j]`` is for groups i and j being two transmitters."""

    device: Array
    log_odds: Array


@dataclass(frozen=True)
class _Population:
    """Per feature: the variance between transmitters, and which are angles, carriers, or tell only waveforms."""

    between: Array
    is_angle: Array
    is_carrier: Array
    is_waveform: Array


def group_bursts(features: Array, columns: Sequence[Column], recording: Array) -> Grouping:
    """Group the rows of a table of hardware features; ``recording`` numbers each row's recording from zero."""
    values, errors = np.split(features, 2, axis=1)
    is_shown = np.isfinite(values).any(axis=0)
    used = [
        at
        for at, column in enumerate(columns)
        if is_shown[at] and (column.spread or column.name in _WAVEFORM) and column.name not in _MANY_VALUED
    ]
    values, errors, columns = values[:, used], errors[:, used], [columns[at] for at in used]
    is_angle, is_carrier = np.array([c.angle for c in columns]), np.array([c.crystal for c in columns])
    is_waveform = np.array([column.name in _WAVEFORM for column in columns])
    least_between = is_carrier * np.array([column.spread / 3 for column in columns]) ** 2
    seen, least_drift = spread(values, is_angle)[1], _least_drift(values, columns, is_angle)
    wander = np.where(is_waveform, 1, _WANDER**2) * least_drift
    noise, drift = 2 * errors**2, least_drift
    for _ in range(_ROUNDS):
        between = np.maximum(seen - column_quantile(noise, 0.5), least_between)
        population = _Population(between, is_angle, is_carrier, is_waveform)
        if recording.any():
            part = _parts(values, noise + wander, recording, population)
            centres, variance = pool(values, noise + 1e-30, part, part.max() + 1, is_angle)
            across = _group(centres, variance + drift, population, _ACROSS)
            grouping = replace(across, device=across.device[part])
        else:
            grouping = _within(values, noise + wander, population)
        # Parts of one recording that have found each other again differ by its noise, not by drift.
        pairs, occasion = np.unique(grouping.device * len(values) + recording, return_inverse=True)
        scatter = fit_scatter(values, errors, occasion, pairs // len(values), is_angle)[0]
        noise, drift = scatter.record_variance(errors), np.maximum(scatter.drift, least_drift)
    if recording.any() and len(pairs) == len(grouping.log_odds):  # no device was found in two recordings
        log_odds = _under_unseen_drift(centres, variance, least_drift, population, across.device)
        return replace(grouping, log_odds=log_odds)
    return grouping


def _least_drift(values: Array, columns: Sequence[Column], is_angle: Array) -> Array:
    """Each feature's least variance between recordings of one transmitter."""
    deviations = []
    for column, local_spread in zip(columns, _local_spread(values, is_angle), strict=True):
        flaw_drift = _BLIND_DRIFT if column in COLUMNS else _FLAW_DRIFT
        share = _CRYSTAL_DRIFT if column.crystal else flaw_drift
        deviations.append(_WAVEFORM.get(column.name, share * max(local_spread, column.spread)))
    return np.square(deviations)


def _parts(values: Array, variance: Array, recording: Array, population: _Population) -> Array:
    """Group each recording by itself, and number the groups of all."""
    part, count = np.empty(len(values), int), 0
    for number in range(recording.max() + 1):
        rows = np.flatnonzero(recording == number)
        part[rows] = count + _within(values[rows], variance[rows], population).device
        count = part[rows].max() + 1
    return part


def _under_unseen_drift(
    centres: Array, variance: Array, drift: Array, population: _Population, device: Array
) -> Array:
    """The log odds that two groups are two transmitters, averaged over how far the crystals may drift."""
    assumed = [np.where(population.is_carrier, factor**2, 1) * drift for factor in _UNSEEN_DRIFTS]
    odds = np.array([_log_odds(centres, variance + each, population, device, _ACROSS) for each in assumed])
    two, one = (special.logsumexp(special.log_expit(sign * odds), axis=0) for sign in (1, -1))
    return np.asarray(two - one)


def _local_spread(values: Array, is_angle: Array) -> Array:
    """Each feature's deviation, from the nearer pairs of bursts, so that one far transmitter does not set it."""
    some = np.array(evenly(values, 150))
    distances = abs(difference(some[:, None], some, is_angle)).reshape(-1, values.shape[1])
    return column_quantile(distances, 0.4) / 0.74


def _within(values: Array, variance: Array, population: _Population) -> Grouping:
    """Group one recording: merge some of its bursts, and give the others to the likeliest group."""
    some = np.array(evenly(range(len(values)), _MOST_MERGED))
    found = _group(values[some], variance[some], population, _WITHIN)
    if len(some) == len(values):
        return found
    groups = _Groups(values[some], variance[some], population, found.device)
    bursts = _Groups(values, variance, population)
    device = np.argmax([bursts.against(groups, index) for index in range(len(found.log_odds))], axis=0)
    device[some] = found.device
    return replace(found, device=device)


def _group(values: Array, variance: Array, population: _Population, concentrations: Array) -> Grouping:
    """The likeliest of the groupings that merging passes through, under a prior of any of the ``concentrations``."""
    items = len(values)
    merges = list(_Groups(values, variance, population).merges())
    gains = np.cumsum([0, *(odds for _, _, odds in merges)])
    made = int(np.argmax(gains + _log_prior(items - np.arange(len(gains)), items, concentrations)))
    owner = np.arange(items)
    for kept, gone, _ in merges[:made]:
        owner[owner == gone] = kept
    device = np.unique(owner, return_inverse=True)[1]
    return Grouping(device, _log_odds(values, variance, population, device, concentrations))


def _log_prior(counts: Array, items: int, concentrations: Array) -> Array:
    """The part of a grouping's log prior that depends on the count of its groups, for each of ``counts``."""
    terms = np.outer(counts, np.log(concentrations)) + special.betaln(concentrations, items)
    return np.asarray(np.logaddexp.reduce(terms, axis=1))


def _log_odds(
    values: Array, variance: Array, population: _Population, device: Array, concentrations: Array
) -> Array:
    """For each pair of groups, the log odds that they are two transmitters."""
    apart, merged = _log_prior(device.max() + np.array([1, 0]), len(values), concentrations)
    return np.asarray(apart - merged - _Groups(values, variance, population, device).scores())


class _Groups:
    """Groups of items, by the mean of each feature, its precision, and the number of items that show it."""

    def __init__(
        self, values: Array, variance: Array, population: _Population, group: Array | None = None
    ) -> None:
        self.population, is_shown = population, np.isfinite(values)
        self.means, self.precision = np.nan_to_num(values), np.where(is_shown, 1 / variance, 0)
        self.shown, self.sizes = is_shown.astype(float), np.ones(len(values))
        if group is not None:
            count = int(group.max()) + 1
            self.means = np.nan_to_num(centre_by(values, group, count, population.is_angle, variance))
            self.precision, self.shown = (
                sum_by(self.precision, group, count),
                sum_by(self.shown, group, count),
            )
            self.sizes = np.bincount(group).astype(float)

    def against(self, others: "_Groups", index: int) -> Array:
        """The log odds that each group and group ``index`` of ``others`` are one transmitter.

        That is for a concentration of one. Each member's residual follows a Student law.
        """
        population, size = self.population, others.sizes[index]
        precision = _harmonic(self.precision, others.precision[index])
        members = np.maximum(_harmonic(self.shown, others.shown[index]), 1e-9)
        squares = difference(self.means, others.means[index], population.is_angle) ** 2 * precision
        misfit = members * (_TAIL + 1) / 2 * np.log1p(squares / members / _TAIL)
        widening = 1 + 2 * population.between * precision
        if_two = np.where(population.is_waveform, 0, 0.5 * np.log(widening) + 0.5 * squares / widening)
        is_comparable = precision[:, population.is_carrier].any(axis=1)
        odds = np.sum(if_two - misfit, axis=1) - special.betaln(self.sizes, size)
        return np.asarray(odds - _INCOMPARABLE * np.minimum(self.sizes, size) * ~is_comparable)

    def scores(self) -> Array:
        """`against` for every pair, and minus infinity for a group with itself."""
        scores = np.array([self.against(self, index) for index in range(len(self.sizes))])
        np.fill_diagonal(scores, -np.inf)
        return scores

    def merges(self) -> Iterator[tuple[int, int, float]]:
        """Merge the likeliest pair again and again. Give the group that is kept, the one that goes, and the odds."""
        scores, owner = self.scores(), np.arange(len(self.sizes))
        best = scores.max(axis=1)
        while best.max() > _HOPELESS:
            kept = int(best.argmax())
            gone = int(scores[kept].argmax())
            yield kept, gone, float(best[kept])
            total = self.precision[kept] + self.precision[gone]
            step = difference(self.means[gone], self.means[kept], self.population.is_angle)
            self.means[kept] += step * self.precision[gone] / np.maximum(total, 1e-300)
            for sums in (self.precision, self.shown, self.sizes):
                sums[kept] += sums[gone]
            owner[owner == gone] = kept
            is_stale = (np.maximum(scores[:, kept], scores[:, gone]) >= best) & (best > -np.inf)
            scores[gone] = scores[:, gone] = -np.inf
            is_other = (owner == np.arange(len(owner))) & (owner != kept)
            scores[kept] = scores[:, kept] = np.where(is_other, self.against(self, kept), -np.inf)
            is_stale[[kept, gone]] = True
            best = np.maximum(best, scores[:, kept])
            best[is_stale] = scores[is_stale].max(axis=1)


def _harmonic(first: Array, second: Array) -> Array:
    """The precision of a difference, from those of its terms."""
    return np.asarray(first * second / np.maximum(first + second, 1e-300))
