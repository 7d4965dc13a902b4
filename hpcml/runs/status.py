"""What `hpcml status` says of a run."""

from pathlib import Path

from hpcml.runs.folder import MemberFolder, Run
from hpcml.runs.records import LIVE, MemberRecord, Record, State, Trial


class MemberStatus(MemberRecord):
    name: str


class RunStatus(Record):
    run: Path
    recipe: str
    state: State
    job: str | None
    progress: float
    """From 0 to 1."""
    epochs: int
    score_name: str
    best_score: float | None
    restarts: int
    seconds_left: float | None
    """Of training, at the pace so far."""
    job_time_left: str | None
    """Until Slurm's time limit."""
    waiting_for: str | None
    error: str | None
    members: list[MemberStatus]
    trials: list[Trial]
    """A sweep's leaderboard."""


def progress(run: Run) -> float:
    epochs, counts = run.recipe.epochs, run.record.counts
    records = [member.record() for member in run.final_members()]
    trained = sum(1 if record.stopped_early else min(1, record.epoch / epochs) for record in records)
    if run.record.sweep is None:
        return trained / counts.seeds
    standings = run.standings()
    closed = sum(trial.epoch / epochs if standings.is_open(trial) else 1 for trial in standings.trials)
    searched = min(1, standings.budget_used(closed))
    # With a winner's ensemble to follow, the search counts as the first half.
    extra_seeds = counts.ensemble - counts.seeds
    return (searched + max(0, trained - counts.seeds) / extra_seeds) / 2 if extra_seeds > 0 else searched


def run_status(run: Run) -> RunStatus:
    job = run.last_jobs().last()
    state = job.state() if job else "interrupted"
    run = run.snapshot()
    live = state in LIVE
    # A reproduction's job goes on after one of its runs has finished.
    if (not live or (job and job.record.target != run.path)) and run.is_finished():
        state, live = "done", False
    elif state == "done":
        state = "interrupted"

    members = [_member_status(member, run.recipe.epochs, state == "running") for member in run.all_members()]
    parts = [part.record() for part in job.parts] if job else []
    queue = (job.queue() or []) if job and live else []
    fraction = progress(run)
    scores = [member.best_score for member in members if member.state != "failed"]
    winner = run.winner()
    return RunStatus(
        run=run.path,
        recipe=run.record.name,
        state=state,
        job=job.record.id if job else None,
        progress=fraction,
        epochs=run.recipe.epochs,
        score_name=run.record.score_name,
        best_score=winner.score if winner else min((s for s in scores if s is not None), default=None),
        restarts=sum(part.restarts() for job in run.last_jobs().all() for part in job.parts),
        seconds_left=_seconds_left(members, fraction) if state == "running" else None,
        job_time_left=next((entry.time_left for entry in queue if entry.is_running), None),
        waiting_for=queue[0].reason if queue and state == "pending" else None,
        error=job.error() if job and state == "failed" else next((p.error for p in parts if p.error), None),
        members=members,
        trials=run.standings().leaderboard,
    )


def _member_status(member: MemberFolder, epochs: int, job_is_running: bool) -> MemberStatus:
    status = MemberStatus(name=member.name, **dict(member.record()))
    extended = status.state == "done" and not status.stopped_early and status.epoch < epochs
    if extended or (status.state == "running" and not job_is_running):
        status.state = "interrupted"
    return status


def _seconds_left(members: list[MemberStatus], fraction: float) -> float | None:
    at_once = sum(member.state == "running" for member in members)
    spent = sum(member.seconds for member in members)
    return spent * (1 - fraction) / fraction / at_once if fraction and at_once else None
