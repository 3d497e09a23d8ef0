import shutil
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from support import find_square, squares, write_bag

import mufora
from mufora.check.junit import write_junit
from mufora.check.verdict import Verdict
from mufora.evaluate.run import read_run
from mufora.report.build import write_comparison
from mufora.sources.sequence import Source

NASTY = '=cmd()<script>document.title="run"</script>$\\frac$, "x"'


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nasty")
    (made,) = squares(6, ["fog"]).sequences
    levels = [replace(made.conditions, visibility_smoothed_m=m) for m in range(20, 80, 10)]
    made = replace(made, name=NASTY, frame_conditions=levels)
    bag = write_bag(Source("squares", "made", [made]), folder / "bag")
    return mufora.benchmark(bag, {NASTY: find_square}, out=folder / "run").folder


def test_names_stay_text_in_tables_and_xml(run, tmp_path):
    tables = list(run.glob("**/*.csv"))
    assert len(tables) > 5
    assert not any('"=cmd' in file.read_text() for file in tables)
    assert set(read_run(run).frames.sequence) == {NASTY}
    write_junit(tmp_path / "j.xml", NASTY, [Verdict(NASTY + "\0", NASTY, "fail", NASTY)], [NASTY])
    assert ElementTree.parse(tmp_path / "j.xml").find(".//failure").get("message") == NASTY


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
@pytest.mark.parametrize("width", [1280, 375])
def test_page_in_a_browser(run, browser_page, width):
    page, requests = browser_page(run, width)
    finding = page.locator(".finding").inner_text()
    assert finding.startswith(f'{NASTY} found 6 of 6 "person" targets')
    assert page.locator("script").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate("[...document.images].filter(i => i.naturalWidth > 300).length") >= 3
    assert len(requests) == 1


def test_figures_are_also_files(run):
    assert {file.name for file in (run / "figures").iterdir()} >= {
        "envelope_1.png",
        "envelope_1.pdf",
        "visibility_1.pdf",
    }


def test_a_comparison_marks_only_what_exceeds_the_noise(tmp_path):
    (made,) = squares(60, ["dry"]).sequences
    bag = write_bag(Source("photos", "made", [replace(made, stamped=False)]), tmp_path / "bag")

    def blind_at(missed):
        return {"m": lambda image: ([], [], []) if image[0, 0, 0] in missed else find_square(image)}

    cases = {"base": (), "alike": (7,), "worse": range(0, 60, 2)}
    runs = [
        read_run(mufora.benchmark(bag, blind_at(missed), out=tmp_path / name).folder)
        for name, missed in cases.items()
    ]
    changes = write_comparison(runs, tmp_path / "compared").query("measure == 'fnr'")
    assert changes.change.tolist() == pytest.approx([1 / 60, 0.5])
    assert changes.beyond_noise.tolist() == ["no", "yes"]
    assert 'class="marked"' in (tmp_path / "compared/report.html").read_text()
