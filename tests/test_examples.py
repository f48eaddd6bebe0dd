"""The examples, the notebook, and the code blocks of the manual."""

import json
import re
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from sklearn.feature_extraction.text import HashingVectorizer

from driftsplit.datasets import inject_drift
from tests.support import customers

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Runs an example in an empty folder, and returns its exit status and its lines."""
    monkeypatch.chdir(tmp_path)

    def run(name, *arguments):
        monkeypatch.setattr("sys.argv", [name, *arguments])
        status = 0
        try:
            runpy.run_path(str(ROOT / "examples" / name))
        except SystemExit as stop:
            status = stop.code
        return status, capsys.readouterr().out

    return run


def verdicts(output):
    return re.findall(r": (DRIFT|no drift)\.", output)


def test_quickstart(run):
    assert verdicts(run("quickstart.py")[1]) == ["no drift", "DRIFT"] * 2


def test_training_and_the_nightly_check(run):
    (X, y), batch = customers(2000, seed=0), customers(500, seed=1)[0]
    X.assign(target=y).to_csv("labelled.csv", index=False)
    run("train.py", "labelled.csv", "model.skops")
    for column, expected in (("noise", (0, [])), ("income", (3, ["income"]))):
        inject_drift(batch, columns=[column], size=1.5).to_csv("batch.csv", index=False)
        status, output = run("nightly.py", "model.skops", "batch.csv")
        assert (status, json.loads(output)["drifted_features"]) == expected


def test_from_logged_scores_to_an_audit(run):
    output = run("audit.py")[1]
    assert verdicts(output) == ["no drift", "DRIFT"]
    assert "harm is confirmed" in output


def test_from_an_alarm_to_a_better_model(run):
    lines = run("retrain.py")[1].splitlines()
    assert lines[0].startswith("Drift.")
    assert lines[1].startswith("Harmed: channel is app")
    assert lines[2].endswith("confirmed")
    assert lines[-1].endswith("better")


def test_embeddings(run, monkeypatch):
    """With a bag of words in the pretrained model's place, so that nothing is downloaded."""
    words = HashingVectorizer(n_features=384)
    model = SimpleNamespace(encode=lambda texts: words.transform(texts).toarray())
    package = SimpleNamespace(SentenceTransformer=lambda name: model)
    monkeypatch.setitem(sys.modules, "sentence_transformers", package)
    assert verdicts(run("embeddings.py")[1]) == ["no drift", "DRIFT"]


def test_the_nightly_check_of_a_lightgbm_model(run):
    pytest.importorskip("lightgbm")
    (X, y), batch = customers(2000, seed=0), customers(500, seed=1)[0]
    X.assign(target=y).to_csv("labelled.csv", index=False)
    run("train.py", "labelled.csv", "model.skops", "lightgbm")
    batch = inject_drift(batch, columns=["income"], size=1.5).assign(region=None, target=0)
    batch.iloc[:, ::-1].to_csv("batch.csv", index=False)
    status, output = run("nightly.py", "model.skops", "batch.csv")
    assert (status, json.loads(output)["drifted_features"][0]) == (3, "income")
    assert json.loads(output)["predicted"]["1"] > 300


def test_serving(run):
    alarm, retrained, accuracy = run("serving.py")[1].splitlines()
    assert (alarm[:9], retrained[:9]) == ("Row 2749:", "Row 3749:")
    assert float(accuracy.split()[-1]) > 0.95


@pytest.mark.parametrize("reducer", ["pca", "vae"])
def test_images(run, reducer):
    if reducer == "vae":
        pytest.importorskip("torch")
    assert verdicts(run("images.py", reducer)[1]) == ["no drift", "no drift", "DRIFT"]


def test_the_notebook(tmp_path):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    notebook = nbformat.read(ROOT / "examples/report.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=str(tmp_path))
    assert "since 2024-08-12" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "basket" in notebook.cells[-1].outputs[0].data["text/html"]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_the_manuals_code_prints_what_it_says(page, tmp_path, monkeypatch, capsys):
    """A page's blocks run in order. A comment that starts with `# >` is a line of output."""
    monkeypatch.chdir(tmp_path)
    code = "\n".join(BLOCK.findall(page.read_text("utf-8")))
    (script := tmp_path / "page.py").write_text(code, encoding="utf-8")
    runpy.run_path(str(script))
    assert capsys.readouterr().out.splitlines() == re.findall(r"# > (.*)", code)
