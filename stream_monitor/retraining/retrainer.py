"""From a need to a candidate, through its time in shadow, to promotion and probation."""

import math
from collections.abc import Callable
from typing import Literal

from stream_monitor.monitoring.drift import Drift
from stream_monitor.monitoring.events import EVENTS_VERSION, Event, rounded
from stream_monitor.monitoring.monitors import Monitors
from stream_monitor.pipeline import Pipeline, Scores
from stream_monitor.retraining.contest import NEXT_SAMPLE, Contest
from stream_monitor.retraining.evaluation import results_of
from stream_monitor.retraining.need import LASTING_TICKS, Need
from stream_monitor.retraining.record import Record
from stream_monitor.retraining.reservoir import MOST_SAMPLES, Reservoir
from stream_monitor.retraining.slumps import Slumps
from stream_monitor.retraining.training import Training
from stream_monitor.settings import RetrainSettings
from throughput_core.accuracy import BOOSTED
from throughput_core.errors import UserError
from throughput_core.forest.model import Model

STEPS = ("model_training", "model_in_shadow", "model_won", "model_promoted", "model_rejected", "model_rolled_back")
Stage = Literal["watching", "training", "shadow", "probation"]

REVIEW_EVERY = 250  # Samples. A replay is cut here, so that it decides alike whatever its batches.
_FEWEST_TO_TRAIN = 2000
_FEWEST_IN_SHADOW, _SHORTEST_TICKS, _LONGEST_TICKS = 1000, 60, 180
_DEVIATIONS = 3.0  # More than for one look, as a contest is looked at again and again.
_LONGEST_PAUSE_S = 86_400
_CONTEST_UES = 100_000


class Retrainer:
    def __init__(
        self, settings: RetrainSettings, record: Record, pipeline: Pipeline, monitors: Monitors, earlier: Model | None
    ) -> None:
        """`earlier` is the model that the pipeline's is on probation against."""
        self._settings, self._record, self._pipeline, self._monitors = settings, record, pipeline, monitors
        self._reservoir, self._need, self._slumps = Reservoir(), Need(), Slumps()
        self._reviewed_at: float | None = None
        self._is_held = False
        self._training: Training | None = None
        self.contest: Contest | None = None  # The model in use, and its challenger.
        self.stage: Stage = "watching"
        self._samples = self._trained_on = self._taken_at_training = self._failures = 0
        self._time = self._elapsed = 0.0
        self._why, self._paused_until = "", -math.inf
        if earlier:
            self._challenge(earlier, "probation")

    @property
    def samples_to_review(self) -> int:
        return REVIEW_EVERY - self._samples % REVIEW_EVERY

    def follow(self, scores: Scores) -> None:
        kept, is_due = self._reservoir.add(scores), len(scores.samples) >= self.samples_to_review
        self._samples += len(scores.samples)
        self._need.note(scores)
        self._slumps.note(scores)
        if (
            self.contest
            and not self._is_held
            and len((kept := kept.without(self._monitors.cells.health.faults(is_current=True))).times)
        ):
            with self._monitors.lock:
                self.contest.add(kept.samples, kept.times)
        self._time, self._elapsed = scores.recorded_lead(len(scores.samples) - 1), float(scores.timing.elapsed[-1])
        if is_due and (drift := self._monitors.drift):
            self._review(drift, float(scores.timing.lead[-1]))

    def collect_candidate(self, keep_waiting: Callable[[], bool] | None = None) -> None:
        """A replay passes `keep_waiting`, and so waits for the trainer."""
        while keep_waiting and self._training and not self._training.is_done(0.1) and keep_waiting():
            pass
        if not (self._training and self._training.is_done()):
            return
        training, self._training = self._training, None
        try:
            candidate = self._record.add(training.model_file(), self._time, self._why, self._trained_on)
            self._pipeline.check(candidate)
        except UserError as error:
            self._reject(None, "failed", str(error))
            return
        self._challenge(candidate, "shadow")
        self._tell("model_in_shadow", candidate, f"candidate {candidate.identity} now scores beside the model in use")

    def override(self, given: Model) -> None:
        """The user's own model is back."""
        self.close()
        if self.contest and self.stage == "shadow":
            self._record.settle(self.contest.models[1], "interrupted")
        self._record.override(given)
        self.stage, self.contest, self._failures, self._trained_on, self._paused_until = (
            "watching",
            None,
            0,
            0,
            -math.inf,
        )
        self._need = Need()

    def accept(self) -> None:
        self._slumps.accept()

    def close(self) -> None:
        if self._training:
            self._training.cancel()
            self._training = None

    @property
    def _current(self) -> Model:
        assert self._pipeline.model
        return self._pipeline.model

    def _review(self, drift: Drift, played: float) -> None:
        passed_s = 0.0 if self._reviewed_at is None else self._elapsed - self._reviewed_at
        cadence, self._reviewed_at = self._pipeline.cadence, self._elapsed
        self._reservoir.trim(self._elapsed, cadence.step_s)
        self._slumps.review(drift, played, passed_s, cadence)
        if self._slumps.is_on or self._monitors.cells.health.standing(None).state:
            # What a fault did to the errors is no reason for anything, and it began before it was noticed.
            self._need, self._is_held = Need(), True
            if self.contest and self.contest.samples:
                self._challenge(self.contest.models[1], self.stage)
            return
        self._is_held = False
        self._need.review(drift.is_on, passed_s / cadence.drift_tick_s)
        if self.contest:
            self._review_contest(self.contest)
        elif self.stage == "watching" and (why := self._need.why or self._has_outgrown()) and self._has_waited():
            self._train(why)

    def _has_outgrown(self) -> str | None:
        """A model that was promoted on few samples is worth another try on twice as many."""
        entry = self._record.entry(self._current)
        is_small = (
            entry and entry.outcome == "promoted" and 2 * max(entry.samples, self._trained_on) <= self._reservoir.size
        )
        return "more_samples" if is_small else None

    def _has_waited(self) -> bool:
        fresh = self._reservoir.taken - self._taken_at_training
        return self._elapsed >= self._paused_until and fresh >= max(
            min(self._trained_on, MOST_SAMPLES // 2), _FEWEST_TO_TRAIN
        )

    def _train(self, why: str) -> None:
        kept = self._reservoir.contents().without([*self._monitors.cells.health.faults(), *self._slumps.faults])
        self._taken_at_training = self._reservoir.taken
        if len(kept.times) < _FEWEST_TO_TRAIN:
            return
        self._why, self._trained_on = why, len(kept.times)
        self._tell(
            "model_training", None, f"training a candidate on {self._trained_on:,} recent samples, for {why}", why
        )
        try:
            self._training, self.stage = Training(kept.samples, self._current, self._settings), "training"
        except UserError as error:
            self._reject(None, "failed", str(error))

    def _challenge(self, challenger: Model, stage: Stage) -> None:
        self.contest, self.stage = Contest([self._current, challenger], _CONTEST_UES), stage

    def _review_contest(self, contest: Contest) -> None:
        if contest.ticks < _SHORTEST_TICKS or contest.samples < _FEWEST_IN_SHADOW:
            return
        challenger, has_won = contest.models[1], contest.wins(1, _DEVIATIONS)
        is_over = contest.ticks >= _LONGEST_TICKS and contest.samples >= min(self._trained_on, 10 * _FEWEST_IN_SHADOW)
        try:
            if self.stage == "probation" and (has_won or is_over):
                self._end_probation(challenger, has_won)
            elif has_won:
                self._crown(challenger, contest)
            elif is_over:
                harmed = ", ".join(contest.harmed(1))
                told = f"is clearly worse for {harmed}" if harmed else "is not better beyond chance"
                self._reject(
                    challenger, "harms_a_target" if harmed else "not_better", f"candidate {challenger.identity} {told}"
                )
        except UserError as error:
            self._reject(None, "failed", str(error))

    def _crown(self, candidate: Model, contest: Contest) -> None:
        earlier, results = self._current, results_of(contest, 1)
        if self._settings.mode == "shadow":
            self._record.settle(candidate, "won", results)
            path = self._record.path_of(candidate.identity)
            self._tell("model_won", candidate, f"candidate {candidate.identity} is better, and is saved as {path}")
            self._pause()
            return
        self._record.promote(candidate, earlier)
        self._record.settle(candidate, "promoted", results)
        self._tell(
            "model_promoted", candidate, f"candidate {candidate.identity} is better, and replaces {earlier.identity}"
        )
        self._switch(candidate)
        self._failures = 0
        self._challenge(earlier, "probation")

    def _end_probation(self, earlier: Model, has_won: bool) -> None:
        promoted = self._current
        self._record.keep(earlier if has_won else promoted)
        if has_won:
            self._record.settle(promoted, "rolled_back")
            self._tell(
                "model_rolled_back",
                earlier,
                f"model {earlier.identity} is back, as it proved better than {promoted.identity}",
            )
            self._switch(earlier)
            self._pause()
        self.contest, self.stage = None, "watching"

    def _switch(self, model: Model) -> None:
        self._pipeline.use(model)
        self._need = Need()

    def _reject(self, candidate: Model | None, reason: str, message: str) -> None:
        if candidate and self.contest:
            self._record.settle(candidate, "rejected", results_of(self.contest, 1))
        self._tell("model_rejected", candidate, f"{message}; model {self._current.identity} stays", reason)
        self._pause()

    def _pause(self) -> None:
        """Twice as long after each attempt that changed nothing."""
        pause_s = LASTING_TICKS * self._pipeline.cadence.drift_tick_s * 2.0 ** min(self._failures, 20)
        self._paused_until, self._failures = self._elapsed + min(pause_s, _LONGEST_PAUSE_S), self._failures + 1
        self.contest, self.stage = None, "watching"

    def _tell(self, step: str, model: Model | None, message: str, reason: str | None = None) -> None:
        ratio = self.contest.ratio(NEXT_SAMPLE, 1, BOOSTED).value if self.contest and self.contest.ticks else None
        event = Event(
            time=self._time,
            event=step,
            reasons=(reason,) if reason else (),
            error_ratio=rounded(ratio),
            model=model.identity if model else None,
            message=message,
            version=EVENTS_VERSION,
        )
        self._monitors.events.announce([event])
