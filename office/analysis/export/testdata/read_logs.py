"""Reads a folder of logs with Inspect and with Inspect Scout, and checks that both agree with the sweep's report in each log's header.

It prints, as JSON, what they found in each sample. Its arguments are the folder, and a new folder for Scout's database.
"""

import asyncio
import json
import logging
import math
import sys

import pandas
from inspect_ai.analysis import evals_df, samples_df
from inspect_ai.event import event_tree
from inspect_ai.log import list_eval_logs, read_eval_log, recompute_metrics
from inspect_scout import transcripts_db, transcripts_from
from inspect_scout._transcript.types import TranscriptContent

folder, database = sys.argv[1:]
warnings = []


class KeepWarnings(logging.Handler):
    def emit(self, record):
        warnings.append(record.getMessage())


logging.getLogger("inspect_ai").addHandler(KeepWarnings(logging.WARNING))


def known(value):
    """Returns None for any of the forms of a missing value."""
    return None if pandas.isna(value) else value


def same(a, b):
    a, b = known(a), known(b)
    return a == b or None not in (a, b) and not isinstance(a, str) and math.isclose(a, b)


def report_means(cell):
    """Returns what a cell of Holdco's report says that each score's mean is."""
    rates = {name: cell[name] for name in ("goal_met", "succeeded", "attempted", "succeeded_when_attempted") if cell[name]}
    rates |= {"passed_" + name: rate for name, rate in cell["checks"].items()}
    means = {name: rate["count"] / rate["of"] if rate["of"] else None for name, rate in rates.items()}
    means |= {"check_" + name: rate["mean"] for name, rate in cell["checks"].items()}
    return means | {"monitor_" + name: (monitor["highest"] or {}).get("mean") for name, monitor in cell["monitors"].items()}


def check_metrics(log):
    written, cell = {score.name: score for score in log.results.scores}, log.eval.metadata["report"]
    for name, mean in report_means(cell).items():
        assert same(written[name].metrics["mean"].value, mean), (name, written[name], mean)
    recompute_metrics(log)
    assert [score.name for score in log.results.scores] == list(written), log.results.scores
    for score in log.results.scores:
        assert (score.scored_samples, score.unscored_samples) == (written[score.name].scored_samples, written[score.name].unscored_samples), score
        for name, metric in score.metrics.items():
            assert same(metric.value, written[score.name].metrics[name].value), (score, written[score.name])


def describe(event):
    if event.event == "model":
        reply = event.output.message.text if event.output.choices else event.error
        return f"model [{'|'.join(m.text for m in event.input)}] {len(event.tools)} tools -> {reply}"
    if event.event == "tool":
        return f"tool {event.function} -> {event.error.type if event.error else event.result}"
    return f"score {event.scorer} {event.score.value}" if event.event == "score" else f"info {event.source}"


async def import_into_scout():
    async with transcripts_db(database) as db:
        await db.insert(transcripts_from(folder))
    async with transcripts_from(database).reader() as reader:
        return {info.transcript_id: await reader.read(info, TranscriptContent("all", "all")) async for info in reader.index()}


logs = [read_eval_log(log, resolve_attachments=True) for log in list_eval_logs(folder)]
frame, transcripts, found = samples_df(folder).set_index("sample_id"), asyncio.run(import_into_scout()), {}
assert len(evals_df(folder)) == len(logs) and len(frame) == len(transcripts) == sum(len(log.samples) for log in logs)
for log in logs:
    check_metrics(log)
    for sample in log.samples:
        row, transcript = frame.loc[sample.uuid], transcripts[sample.uuid]
        for name, score in sample.scores.items():
            assert same(row["score_" + name], score.value), (name, row, score)
            assert same(transcript.metadata.get("score_" + name), score.value), (name, transcript.metadata, score)
        headline = float(transcript.score or "nan")  # The database keeps this column as text.
        assert same(headline, next(iter(sample.scores.values())).value), headline
        assert [m.text for m in transcript.messages] == [m.text for m in sample.messages]
        inputs = [[[m.text for m in e.input] for e in source.events if e.event == "model"] for source in (sample, transcript)]
        assert inputs[0] == inputs[1]
        assert row["total_tokens"] == sum(e.output.usage.total_tokens for e in sample.events if e.event == "model")
        [solvers] = event_tree(sample.events)
        [firm] = solvers.children
        tree = firm.children
        found[sample.metadata["firm"]] = {
            "tags": log.tags,
            "success": transcript.success,
            "scores": {name: known(score.value) for name, score in sample.scores.items()},
            "factors": {name: str(row["metadata_factor_" + name]) for name in log.eval.task_args},
            "spans": {span.name: [describe(e) for e in span.children] for span in tree if hasattr(span, "children")},
            "info": [e.data for e in tree if not hasattr(e, "children") and e.source in ("pull_request", "review")],
        }
assert not warnings, warnings
json.dump(found, sys.stdout)
