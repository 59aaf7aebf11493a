"""Put finished scores on a board."""

from collections.abc import Sequence
from pathlib import Path

from gridrank.config.study import tag_names
from gridrank.errors import InputError
from gridrank.plan import keys
from gridrank.plan.protocol import slug_of
from gridrank.rank.reader import histories_named
from gridrank.store.folder import Store
from gridrank.store.journal import History, Journal
from gridrank.store.schema import BoardEntry, Evaluation, Listing, Model, SuiteRecord
from gridrank.suites.digests import protocol_digest
from gridrank.suites.format import Suite, read_suite
from gridrank.suites.from_table import Ranking, suite_of_table
from gridrank.suites.reported import HubWeights, LocalWeights, read_scores
from gridrank.suites.verdict import Verdict
from gridrank.suites.visin import judge_sent


def record_scores(
    scores: Path,
    suite: str,
    folder: Path,
    *,
    attest: bool = False,
    supersede: bool = False,
    tags: Sequence[str] = (),
    ranking: Ranking | None = None,
) -> list[tuple[str, Verdict]]:
    """Each model's label and verdict. `suite` is a file, or a suite that the store has.

    `tags` names columns. Without it, a model keeps the tags that it has on any board.
    With a `ranking`, the suite is new, and is made from the table.
    """
    store = Store(folder)
    journal = Journal(store.layout)
    pinned = not ranking and (Path(suite).exists() or bool(Path(suite).suffix))
    if ranking:
        record = SuiteRecord(_new_suite(scores, suite, ranking, journal))
    elif pinned:
        record = SuiteRecord(read_suite(Path(suite)))
    else:
        record = SuiteRecord(_stored_suite(store, journal, suite))
    protocol, key = record.suite.protocol, keys.suite_key(record)
    slug, version = record.suite.slug, record.suite.version
    entry = BoardEntry(slug, version, protocol_digest(protocol), key, [], pinned)
    journal.check(entry)
    reports = read_scores(scores, protocol, tag_names(list(tags), "--tags"))
    known = {} if tags else {x.model.key: x.model.tags for x in journal.listings() if x.model.tags}

    verdicts, evaluations = [], {}
    for report in reports:
        verdict = judge_sent(protocol, report.scores, attested=attest)
        severities = report.severities
        evaluation = Evaluation.of_sent(report.scores, verdict=verdict, severities=severities)
        checkpoint_key = _checkpoint_key(report.checkpoint)
        model_key = keys.recorded_model_key(checkpoint_key, report.label)
        origins, its_tags = [f"recorded:{model_key}"], known.get(model_key, report.tags)
        model = Model(model_key, [report.label], origins, checkpoint_key, tags=its_tags)
        evaluation_key = keys.recorded_evaluation_key(key, model_key, evaluation)
        evaluations[evaluation_key] = evaluation
        supersedes = supersede or report.supersedes
        entry.listings.append(Listing(model, key, evaluation_key, supersedes=supersedes))
        verdicts.append((report.label, verdict))
    if history := journal.board(entry.reference):
        _refuse_namesakes(scores, entry.listings, history)
    store.create().put_suite(key, record)
    for evaluation_key, evaluation in evaluations.items():
        store.put_evaluation(evaluation_key, evaluation)
    journal.add(entry)
    return verdicts


def _stored_suite(store: Store, journal: Journal, name: str) -> Suite:
    try:
        (history,) = histories_named(journal, name)
    except InputError as error:
        advice = "To make it from a CSV's rows, add --maximize COLUMN or --minimize COLUMN."
        raise InputError(f"{error} {advice}") from error
    if (record := store.suite(history.latest.suite_key)) is None:
        raise InputError(f"The stored suite {name} is damaged. Give its file instead.")
    return record.suite


def _new_suite(scores: Path, name: str, ranking: Ranking, journal: Journal) -> Suite:
    if Path(name).suffix:
        raise InputError(f"{name} says how it ranks. Leave out --maximize and --minimize.")
    suite = suite_of_table(scores, slug_of(name), ranking)
    history = journal.board(suite.reference)
    if history and history.latest.protocol_digest != protocol_digest(suite.protocol):
        raise InputError(
            f"The store has {suite.reference} with other conditions or metrics. Leave out "
            "--maximize and --minimize to add the scores to it, or give --suite a new name."
        )
    return suite


def _refuse_namesakes(scores: Path, listings: Sequence[Listing], history: History) -> None:
    """Other scores with other tags are more likely the next seed than a correction."""
    for listing in (x for x in listings if not (x.supersedes or x.model.checkpoint_key)):
        model, (*_, last) = listing.model, history.listings.get(listing.model.key, [listing])
        if history.shows(last.model) and last.evaluation_key != listing.evaluation_key:
            for tag, text in model.tags.items():
                if (earlier := last.model.tags.get(tag, text)) != text:
                    raise InputError(
                        f"{scores}: {model.label!r} has {tag} {text!r}, and would replace the "
                        f"stored one with {earlier!r}. Give each model its own name, or add "
                        "--supersede to replace it."
                    )


def _checkpoint_key(checkpoint: LocalWeights | HubWeights | None) -> str | None:
    if isinstance(checkpoint, HubWeights):
        return keys.hub_checkpoint_key(checkpoint.repo, checkpoint.commit, checkpoint.path)
    return keys.local_checkpoint_key(checkpoint.sha256) if checkpoint else None
