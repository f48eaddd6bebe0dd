"""Our form: each split stands on a learnt score, and is judged by what its stale boundary costs."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from driftsplit._models.metrics import Metric, Scorer, build_metric
from driftsplit._models.outputs import Outcomes, Outputs
from driftsplit._tables.batch import Batch
from driftsplit._tables.schema import Schema
from driftsplit._tables.vectors import owner
from driftsplit.gaussian_split.accounts import DAMAGE, OUT_OF_RANGE
from driftsplit.gaussian_split.attribution import harm_by_column
from driftsplit.gaussian_split.beliefs import ClassBeliefs, Reading, ReferenceReading
from driftsplit.gaussian_split.boundary import Gaussians, bayes_boundary, misclassification_area
from driftsplit.gaussian_split.refit import Refit, gaussian_log_odds
from driftsplit.gaussian_split.result import GaussianSplitResult, Mixture, Split, SplitResult
from driftsplit.gaussian_split.scores import mean_answers
from driftsplit.gaussian_split.vote import Settings, Vote
from driftsplit.gaussian_split.yardstick import Yardstick
from driftsplit.result import FeatureResult, NoVerdictError
from driftsplit.summary import part_of

#: The share of the model's evidence that may lie outside the reference before we stop estimating.
OUTSIDE_LIMIT = 0.1
# The estimate's own error, as a share of it, beyond sampling and the spread of the accounts.
_METHOD_ERROR = 0.25
# The interval spans every account with this much weight.
_PLAUSIBLE = 0.05
# A column is behind an alarm if it has this share of the worst column's part.
_NAMED_SHARE = 0.1
_NO_PART = FeatureResult(False, 0.0, None, 0.0, "part of the loss")
_ACCOUNT_IN_WORDS = {
    "selection": "The rows look like a selection of familiar ones.",
    "damage": "Single columns look damaged.",
    "moved classes": "The classes seem to have moved.",
}


@dataclass
class ScoreSplits:
    """The fitted ensemble.

    Attributes
    ----------
    yardsticks : list of Yardstick
        For each score: of the user's model, or else of the score's own decisions.
    n_rows : int
        The reference rows that they were measured on.
    """

    names: list[Hashable]
    classes: np.ndarray
    scoring: tuple[str, Scorer]
    beliefs: ClassBeliefs
    yardsticks: list[Yardstick]
    n_rows: int

    @classmethod
    def fit(
        cls,
        schema: Schema,
        reference: Batch,
        classes: np.ndarray,
        y: np.ndarray,
        outputs: Outputs | None,
        design_effects: np.ndarray,
        settings: Settings,
    ) -> tuple[ScoreSplits, ReferenceReading]:
        """From rows in random order, with the model's answers as if it had not seen them."""
        beliefs, reading = ClassBeliefs.fit(
            schema,
            reference,
            y,
            len(classes),
            outputs,
            design_effects,
            settings.n_splits,
            settings.seed,
            settings.n_jobs,
        )
        n_rows = reading.probabilities.shape[-1]
        splits = cls(schema.tested_names, classes, settings.scoring, beliefs, [], n_rows)
        groups = None if reference.groups is None else reference.groups[:n_rows]
        judged = splits._judged(reading.probabilities, outputs and outputs.take(slice(n_rows)))
        aim = None
        if outputs is None:
            # A deployed model is likelier to match all scores together than any one of them.
            aim = splits.metric(mean_answers(reading.probabilities), Outcomes.known(y[:n_rows]))
        for answers, selected, alone in zip(judged, reading.selected, reading.alone, strict=True):
            chances = Outcomes.of_classes(selected.T), Outcomes.of_classes(alone.T)
            yardstick = Yardstick.measure(
                splits.metric, answers, y[:n_rows], *chances, None, groups, aim
            )
            if not np.isfinite(yardstick.score):
                raise NoVerdictError(f"{settings.scoring[0]} is not defined on the reference.")
            splits.yardsticks.append(yardstick)
        return splits, reading

    @property
    def metric(self) -> Metric:
        return build_metric(*self.scoring, self.classes)

    def _judged(self, probabilities: np.ndarray, outputs: Outputs | None) -> list[Outputs]:
        """For each score, the answers that are judged: the model's, or its own stale ones."""
        if outputs is not None:
            return [outputs] * len(probabilities)
        decisions = gaussian_log_odds(self.beliefs.labelled, probabilities).argmax(axis=1)
        if self.metric.needs == "prediction":
            return list(map(Outputs, decisions))
        chances = probabilities.astype(float) + 0.01 / len(self.classes)
        chances /= chances.sum(axis=1, keepdims=True)
        return list(map(Outputs, decisions, chances.transpose(0, 2, 1)))

    @property
    def _shown(self) -> tuple[np.ndarray, np.ndarray]:
        """The score and the class of each split. Of two classes, one only mirrors the other."""
        labels = [1] if len(self.classes) == 2 else np.arange(len(self.classes))
        n_scores = len(self.yardsticks)
        return np.repeat(np.arange(n_scores), len(labels)), np.tile(labels, n_scores)

    def _describe(self, gaussians: Gaussians) -> tuple[Gaussians, np.ndarray]:
        shown = Gaussians(*(part[:, *self._shown] for part in vars(gaussians).values()))
        return shown, np.nan_to_num(bayes_boundary(shown))

    def _titles(self) -> list[tuple[str, Hashable]]:
        kinds, classes = self.beliefs.scores.kinds, self.classes.tolist()
        return [(f"score {i} ({kinds[i]})", classes[k]) for i, k in np.transpose(self._shown)]

    @property
    def splits(self) -> list[Split]:
        shown, boundaries = self._describe(self.beliefs.labelled)
        areas = misclassification_area(shown, boundaries).tolist()
        parts = zip(self._titles(), boundaries.tolist(), areas, Mixture.each(shown), strict=True)
        return [Split(*title, boundary, area, mixture) for title, boundary, area, mixture in parts]

    def _standard_errors(self, n_batch: int) -> np.ndarray:
        deviations = np.array([yardstick.deviation for yardstick in self.yardsticks])
        return deviations * np.sqrt(1 / n_batch + 1 / self.n_rows) / self._units() + 1e-9

    def _units(self) -> np.ndarray:
        metric = self.metric
        return np.array([metric.unit(yardstick.score) for yardstick in self.yardsticks])

    def _betas(self, n_batch: int, alpha: float, tau: float) -> np.ndarray:
        """If each split passes with chance alpha × tau, a share tau do with chance under alpha."""
        return -ndtri(alpha * tau) * self._standard_errors(n_batch)

    def beta(self, n_batch: int, alpha: float, tau: float) -> np.ndarray:
        """Each split's β."""
        return self._betas(n_batch, alpha, tau)[self._shown[0]]

    def _read(self, rows: np.ndarray) -> tuple[Reading, dict[str, np.ndarray]]:
        """The reading, and each score's cost under each account, on the scale of `min_effect`."""
        outputs = None if part_of(rows, "prediction") is None else Outputs.of(rows)
        reading = self.beliefs.read(rows["cells"], outputs)
        metric, judged = self.metric, self._judged(reading.probabilities, outputs)
        costs = {}
        for account, chances in reading.chances.items():
            kind = {"knows_model": reading.knows_model(account), "is_repaired": account == DAMAGE}
            losses = [
                yardstick.loss(metric(answers, Outcomes.of_classes(own.T)), **kind)
                for yardstick, answers, own in zip(self.yardsticks, judged, chances, strict=True)
            ]
            costs[account] = np.array(losses) / self._units()
        return reading, costs

    def _parts(self, cells: np.ndarray, reading: Reading, loss: float) -> np.ndarray:
        """Each column's part of the estimated loss."""
        is_balanced = self.scoring[1] != "accuracy"
        harm = harm_by_column(self.beliefs, cells, reading, is_balanced=is_balanced)
        if reading.weighing.outside.sum() >= OUTSIDE_LIMIT:
            harm += 0.1 * reading.weighing.outside
        return harm / max(harm.sum(), 1e-12) * max(loss, harm.sum() / 2)

    def explain(self, rows: np.ndarray) -> dict[Hashable, float]:
        """Each column's part of the loss."""
        reading, costs = self._read(rows)
        parts = self._parts(rows["cells"], reading, _blend(reading, costs).mean())
        return dict(zip(self.names, parts.tolist(), strict=True))

    def test(self, rows: np.ndarray, least: float, alpha: float, tau: float) -> GaussianSplitResult:
        """Hold the vote."""
        reading, by_account = self._read(rows)
        weights, costs = reading.weighing.weights, _blend(reading, by_account)
        believed = sum(
            weights[name] * one.mean(axis=(0, 2)) for name, one in reading.chances.items()
        )
        refit = Refit.run(self.beliefs.labelled, reading.probabilities, believed / np.sum(believed))
        converged = refit.converged & reading.converged
        beta = self._betas(len(rows), alpha, tau)
        voting = converged @ self.beliefs.shares > 0.5
        vote = Vote.hold(costs, np.maximum(beta, least), voting, tau)

        outside, unexplained = float(reading.weighing.outside.sum()), weights.get(OUT_OF_RANGE, 0)
        is_out = outside >= OUTSIDE_LIMIT or unexplained > 0.5
        account = OUT_OF_RANGE if is_out else max(by_account, key=weights.__getitem__)
        low, loss, high = self._interval(by_account, weights, costs, len(rows), is_out)
        drift, by_range = vote.drift or is_out, is_out and not vote.drift
        if is_out:
            reason = "The batch lies too far from the reference for any estimate to be trusted: "
            if outside >= OUTSIDE_LIMIT:
                reason += f"{outside:.0%} of what matters in it is out of range, missing or new."
            else:
                reason += "its rows are unlike any known ones, even after repair."
        else:
            measure = self.scoring[0].replace("_", " ").removeprefix("neg ")
            reason = f"Estimated loss of {measure}: {loss:.3f} ({low:.3f} to {high:.3f})."
            if drift:
                reason += f" {_ACCOUNT_IN_WORDS[account]}"
            elif costs.mean() >= least and vote.drifting.any():
                reason += f" Only {vote.share:.0%} of the splits show it, and {tau:.0%} is drift."
                if part_of(rows, "prediction") is None:
                    reason += " The harm depends on the kind of model: pass yours as estimator."
        parts = self._parts(rows["cells"], reading, loss) if drift else np.zeros(len(self.names))
        totals = dict.fromkeys(map(owner, self.names), 0.0)
        for j in np.flatnonzero(parts).tolist():
            totals[owner(self.names[j])] += float(parts[j])
        least_named = max(_NAMED_SHARE * max(totals.values()), 1e-300)
        reach = max(outside, unexplained)
        return GaussianSplitResult(
            drift=drift,
            statistic=reach if by_range else vote.change,
            threshold=OUTSIDE_LIMIT if by_range else vote.threshold,
            effect=max(vote.change, reach * is_out),
            features={
                name: FeatureResult(part >= least_named, part, None, part, _NO_PART.test)
                if part
                else _NO_PART
                for name, part in totals.items()
            },
            reason=reason,
            splits=self._split_results(refit, converged, costs, beta, vote),
            vote=vote.share,
            estimated_loss=loss,
            loss_interval=(low, high),
            out_of_range=is_out,
            account=account,
            account_weights={name: weight for name, weight in weights.items() if weight},
        )

    def _interval(
        self,
        by_account: dict[str, np.ndarray],
        weights: dict[str, float],
        costs: np.ndarray,
        n_batch: int,
        is_out: bool,
    ) -> list[float]:
        """The loss in the metric's own units, between its least and its most."""
        plausible = [one.mean() for name, one in by_account.items() if weights[name] >= _PLAUSIBLE]
        candidates, loss = [*costs, *plausible], costs.mean()
        # The batch's own labels would be about as noisy again as the beliefs are.
        margin = 2.5 * self._standard_errors(n_batch).mean() + _METHOD_ERROR * abs(loss)
        ends = [min(candidates) - margin, loss, max(candidates) + margin]
        if is_out:
            ends = [-np.inf, loss, np.inf]
        score = np.mean([yardstick.score for yardstick in self.yardsticks])
        lowest, highest = self.metric.bounds
        return np.clip(
            np.array(ends) * self._units().mean(), score - highest, score - lowest
        ).tolist()

    def _split_results(
        self, refit: Refit, converged: np.ndarray, costs: np.ndarray, beta: np.ndarray, vote: Vote
    ) -> tuple[SplitResult, ...]:
        old, old_boundaries = self._describe(self.beliefs.usual)
        new, new_boundaries = self._describe(refit.gaussians)
        old_mixtures, new_mixtures = Mixture.each(old), Mixture.each(new)
        results = []
        for i, ((name, label), score, k) in enumerate(
            zip(self._titles(), *self._shown, strict=True)
        ):
            result = SplitResult(
                feature=name,
                label=label,
                old_boundary=float(old_boundaries[i]),
                new_boundary=float(new_boundaries[i]),
                old=old_mixtures[i],
                new=new_mixtures[i],
                change=float(costs[score]),
                beta=float(beta[score]),
                drift=bool(vote.drifting[score]),
                converged=bool(converged[score, k]),
            )
            results.append(result)
        return tuple(results)


def _blend(reading: Reading, costs: dict[str, np.ndarray]) -> np.ndarray:
    """Each score's cost over all accounts. Rows out of range are taken to cost nothing."""
    return np.sum([reading.weighing.weights[name] * cost for name, cost in costs.items()], axis=0)
