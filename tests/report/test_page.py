import json
import shutil

import pytest
from click.testing import CliRunner

from attncompress.cli import app
from attncompress.cuts.decision import Decision
from attncompress.cuts.render import render
from attncompress.logs import Log
from attncompress.methods.baselines import original
from attncompress.pages.run import run_page
from attncompress.settings import load_settings
from tests.bench.runs import MODEL
from tests.histories import build, log, run, small_steps
from tests.logs.clients import write
from tests.spend.logs import compacted_session

HOSTILE = '</script><script>window.ran = 1</script><!--<img src=x onerror="window.ran = 1"> 😀 \u2028 {{ 7 * 7 }}'
SECRET = "ghp_" + "a1" * 18
TEXT = f"{HOSTILE}\n{log(99)}"
STEPS = [run(HOSTILE, TEXT, said=HOSTILE), run("env", f"TOKEN={SECRET}"), *small_steps(3)]


def keep_the_start(context):
    """From turn 3 on: the first two lines and five characters of the third, with falling scores."""
    if len(context.history.turns) < 3:
        return Decision()
    output = context.history.outputs[0]
    end = TEXT.index("job step 2:") + 5
    return Decision([render(output, [(0, end)], context.recall, scores=range(100, 0, -1))])


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    quiet = ["--disable-background-networking", "--disable-gpu"]
    with (
        playwright.sync_playwright() as driver,
        driver.chromium.launch(executable_path=chromium, args=quiet) as browser,
    ):
        yield browser


@pytest.fixture
def show(browser, tmp_path, monkeypatch):
    monkeypatch.setattr(original, "build", lambda *_: keep_the_start)
    page, errors, requests = browser.new_page(), [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.append(request.url))

    def opened(steps, method="original", **settings):
        recorded = Log(build(steps), model=MODEL, name="<b>run.json")
        html = run_page(recorded, load_settings(method=method, **settings))
        (path := tmp_path / "page.html").write_text(html, encoding="utf-8")
        page.goto(path.as_uri())
        return page

    yield opened
    page.close()
    assert (errors, len(requests)) == ([], 1)


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def test_a_runs_text_stays_text_and_secrets_stay_out(show):
    page = show(STEPS)
    assert "".join(texts(page, ".line")) == TEXT
    assert (texts(page, "#said"), texts(page, "h1")) == ([HOSTILE], ["<b>run.json"])
    assert page.evaluate("window.ran") is None
    assert SECRET not in page.content()


def test_lines_are_marked_kept_or_dropped_and_shaded_by_score(show):
    page = show(STEPS)
    assert [len(texts(page, f".line.{state}")) for state in ("kept", "partial", "dropped")] == [2, 1, 97]
    assert texts(page, ".partial del")[0].startswith("tep 2:")
    colours = page.eval_on_selector_all(".line", "lines => lines.map(line => getComputedStyle(line).backgroundColor)")
    opacities = [json.loads(colour.rpartition(",")[2][:-1]) for colour in colours]
    assert opacities == sorted(opacities, reverse=True)
    assert len(set(opacities)) == 10
    page.check("#as-sent")
    assert "cut ...]" in texts(page, ".line")[-1]


def test_the_slider_moves_through_the_turns(show):
    page = show(STEPS)
    assert page.locator("nav button:visible").count() == 4
    assert texts(page, "#tokens")[0].endswith("less")
    assert texts(page, "#bill")[0].startswith("$0.0")
    assert page.locator("#tokens-chart circle").count() == 1
    page.fill("#turn", "2")
    assert (page.locator("nav button:visible").count(), texts(page, "del")) == (2, [])
    sent, raw = texts(page, "#tokens")[0].split(" of ")
    assert sent == raw
    page.locator("nav button").nth(1).click()
    assert texts(page, ".line") == ["TOKEN=" + "•" * len(SECRET)]
    page.fill("#turn", "0")
    assert texts(page, "#label") == ["No tool output yet"]


def test_a_turn_shows_what_changed_in_it_and_each_stretch_says_why(show):
    failing = f"{log(150)}FAILED test_rows - AssertionError: 3 != 4\n{log(150, 'rest')}"
    page = show([run("make check", failing), *small_steps(2)], "auto", recall="tool", scoring_model="none")
    page.fill("#turn", "1")
    assert texts(page, "#changes") == ["In this request: 1 output cut on arrival."]
    assert {"Kept: the opening.", "Dropped: progress.", "Kept: a failure."} <= set(texts(page, ".why"))
    assert texts(page, ".why:text('a failure') + .line")[0].startswith("FAILED")
    page.fill("#turn", "2")
    assert texts(page, "#whole") == ["Sent whole: too small to be worth a marker."]


def test_the_list_is_one_tab_stop_and_the_arrows_move_in_it(show):
    page = show(STEPS)
    page.fill("#turn", "3")
    assert texts(page, "#changes")[0].startswith("In this request: 1 output cut now; 1 output arrived whole.")
    for key in ("Tab", "ArrowDown", "Tab"):
        page.keyboard.press(key)
    assert (texts(page, "#label"), page.evaluate("document.activeElement.id")) == (["bash env"], "as-sent")


def cut_one_more_at_turns_3_and_5(context):
    count = sum(len(context.history.turns) >= turn for turn in (3, 5))
    return Decision([render(output, [(0, 200)], context.recall) for output in context.history.outputs[:count]])


@pytest.fixture
def two_edits(show, monkeypatch):
    monkeypatch.setattr(original, "build", lambda *_: cut_one_more_at_turns_3_and_5)
    return show([run(f"make {n}", log(200, f"job{n}")) for n in range(7)])


def position_and_output(page):
    return page.input_value("#turn"), page.text_content("#label")


def test_edits_are_listed_and_keys_step_through_them(two_edits):
    page = two_edits
    assert texts(page, "#edits b") == ["After turn 3", "After turn 5"]
    assert all("cost $" in row and "1 output cut now. Reason: the rule" in row for row in texts(page, "#edits button"))
    visited = []
    for key in ("p", "p", "p", "n", "Alt+p"):
        page.keyboard.press(key)
        visited.append(position_and_output(page))
    first, second = ("3", "bash make 0"), ("5", "bash make 1")
    assert visited == [second, first, first, second, second]
    page.locator("#bill-chart circle").first.click()
    assert position_and_output(page) == first
    page.locator("#edits button").first.press("ArrowDown")
    assert position_and_output(page) == second


def test_a_picked_output_stays_while_the_slider_moves(two_edits):
    page = two_edits
    page.locator("nav button").nth(2).click()
    for turn, shown in (("5", "bash make 2"), ("1", "bash make 0"), ("4", "bash make 2")):
        page.fill("#turn", turn)
        assert position_and_output(page) == (turn, shown)


def test_each_output_keeps_its_own_place(two_edits):
    def is_line_at_top(number):
        line, box = (page.locator(one).bounding_box() for one in (f".line[data-number='{number}']", "#lines"))
        return abs(line["y"] - box["y"]) < 2

    page = two_edits
    page.locator("nav button").nth(1).click()
    page.evaluate("byId('lines').scrollTop = document.querySelector('.line[data-number=\"80\"]').offsetTop")
    page.locator("nav button").nth(2).click()
    assert is_line_at_top(1)
    page.locator("nav button").nth(1).click()
    assert is_line_at_top(80)
    page.fill("#turn", "4")  # The output is not cut yet, so no reasons stand between its lines.
    assert is_line_at_top(80)


def test_a_whole_output_says_only_what_is_known(two_edits):
    page = two_edits
    page.locator("nav button").nth(1).click()
    page.fill("#turn", "2")
    assert texts(page, "#whole") == ["Sent whole: no edit has been made since it arrived."]
    page.fill("#turn", "4")
    assert texts(page, "#whole") == ["Sent whole: the edit after turn 3 changed only older turns."]


def test_each_kept_line_has_one_reason(show):
    text = f"{log(99)}TOKEN={SECRET}\n{log(99, 'more')}Started in the background with pid 12\n{log(99, 'rest')}"
    page = show([run("make", f"{text}Exit code 3\n"), *small_steps(1)], "auto", recall="tool", scoring_model="none")
    reasons = set(texts(page, ".why"))
    assert {"Kept: it holds a secret.", "Kept: a process handle.", "Kept: a status."} <= reasons
    assert not any(" or " in reason for reason in reasons)


def test_dropped_turns_show_as_gone(show):
    page = show([run(f"make {n}", log(200, f"job{n}")) for n in range(8)], "slidingwindow")
    assert [size.startswith("0% of") for size in texts(page, "nav .size")] == [True] * 3 + [False] * 4


def test_a_compaction_is_not_shown_as_an_edit(browser, tmp_path):
    file = write(tmp_path / "a.jsonl", compacted_session())
    CliRunner().invoke(app, ["compress", str(file), "--page", str(tmp_path / "a.html")], catch_exceptions=False)
    with browser.new_page() as page:
        page.goto((tmp_path / "a.html").as_uri())
        page.fill("#turn", "4")
        assert texts(page, "#changes") == ["In this request: 4 outputs compacted away. The client compacts here."]
        assert texts(page, ".why:visible") == ["Dropped: the client compacted its history."]
        assert texts(page, "#edit-count") == ["No old output was edited"]


def test_a_history_without_turns_still_gives_a_page(show):
    assert texts(show([]), "#position") == ["After turn 0 of 0"]


def test_no_text_on_the_page_has_a_secret_and_the_rest_stays(monkeypatch):
    word = "correct" + "horse"
    text = f"DB_PASSWORD={word}\n{log(99)}"

    def keep_the_value_without_its_name(context):
        return Decision([render(output, [(12, 60)], context.recall) for output in context.history.outputs[:1]])

    monkeypatch.setattr(original, "build", lambda *_: keep_the_value_without_its_name)
    steps = [run(f"mysql -u root -p{word} shop", text, said=f"I use --password {word} here"), *small_steps(2)]
    messages = build(steps)
    calls = [call["function"] for message in messages for call in message.get("tool_calls", [])]
    calls[1]["arguments"] = json.dumps({"login": {"password": word}, "argv": ["tool", "--password", word]})
    page = run_page(Log(messages, model=MODEL, name="run.json"), load_settings(method="original"))
    assert word not in page
    assert all(rest in page for rest in ("-p[secret] shop", "[secret] here", "job step 98"))
    assert json.dumps(text.replace(word, "•" * len(word))) in page
