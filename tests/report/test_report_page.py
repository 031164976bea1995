"""`index.html` in headless Chromium. Every test also fails on a console error or a request."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace
from paths import TESTS
from playwright.sync_api import expect, sync_playwright
from tflite_files import build_int8_resize

from conformance.report.directory import write_report
from conformance.report.html import render_html
from conformance.results.schema import Count, read_results

KERNELS = TESTS / "report_kernels"
CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "chrome"])), None)

pytestmark = [pytest.mark.slow, pytest.mark.needs_tool(CHROMIUM or "chromium")]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """New findings of several kinds in users' kernels, beside LiteRT's known ones."""
    directory = tmp_path_factory.mktemp("page")
    shutil.copytree(KERNELS, directory, dirs_exist_ok=True)
    words = "run --impl assorted.py --impl stride.py --backend litert --cases 80 --jobs 1"
    command = [sys.executable, "-m", "conformance", *words.split(), "--op", "pad,dilate,transform"]
    done = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    assert done.returncode == 1, done.stderr
    return directory / "reports"


@pytest.fixture(scope="module")
def results(report):
    return read_results(report)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def open_page(browser, report):
    contexts, page_errors = [], []

    def open_page(fragment="", *, directory=report, width=1280, **options):
        contexts.append(browser.new_context(viewport={"width": width, "height": 800}, **options))
        contexts[-1].grant_permissions(["clipboard-read", "clipboard-write"])
        page, address = contexts[-1].new_page(), (directory / "index.html").as_uri()
        page.on("console", lambda message: page_errors.append(message.text))
        page.on("pageerror", lambda error: page_errors.append(error))
        page.on(
            "request",
            lambda sent: sent.url.startswith((address, "data:")) or page_errors.append(sent.url),
        )
        page.goto(f"{address}#{fragment}")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not page_errors


def select_findings(results, **fields):
    return [f for f in results.findings if all(getattr(f, k) == v for k, v in fields.items())]


def get_visible_ids(page):
    return set(page.locator(".finding:visible").evaluate_all("all => all.map(each => each.id)"))


def open_finding(open_page, results, **fields):
    finding = select_findings(results, **fields)[0]
    page = open_page(finding.id)
    return page, page.locator(".finding:target"), finding


def test_the_first_screen_has_the_verdict_a_new_finding_and_the_matrix(open_page, results):
    page = open_page()
    expect(page.locator("h1")).to_contain_text(f"{len(results.new_findings)} new findings")
    for part in (page.locator(".teaser").first, page.locator("#matrix")):
        expect(part).to_be_in_viewport(ratio=1)
    statuses = page.locator(".finding").evaluate_all("all => all.map(e => e.dataset.status)")
    assert statuses == sorted(statuses, reverse=True) and set(statuses) == {"new", "known"}
    expect(page.locator("#run")).to_contain_text(results.versions["litert"])
    expect(page.locator("#run")).to_contain_text(results.command)


def test_a_cell_leads_to_its_findings_or_to_why_it_is_unsupported(open_page, results):
    page = open_page()
    page.click("[data-tip='dilate on litert']")
    expect(page.locator("[name=op]")).to_have_value("dilate")
    assert (
        get_visible_ids(page)
        == {f.id for f in select_findings(results, op="dilate", backend="litert")}
        != set()
    )
    cell = page.locator("[data-tip='transform on litert']")
    cell.hover()
    expect(page.locator("#tip")).to_contain_text("no builtin")
    cell.click()
    expect(page.locator("#coverage-transform .features")).to_be_visible()
    expect(page.locator("#coverage-transform")).to_contain_text("no builtin")


def test_filters_combine_survive_a_reload_and_clear(open_page, results):
    page, chosen = open_page(), {}
    filters = {"status": "new", "backend": "assorted.py", "op": "dilate", "kind": "crash"}
    for name, value in filters.items():
        before, chosen[name] = get_visible_ids(page), value
        page.select_option(f"[name={name}]", value)
        assert (
            set()
            != get_visible_ids(page)
            == {f.id for f in select_findings(results, **chosen)}
            < before
        )
    page.reload()
    assert get_visible_ids(page) == {f.id for f in select_findings(results, **chosen)}
    page.click("[type=reset]")
    assert len(get_visible_ids(page)) == len(results.findings)
    assert not get_visible_ids(open_page("op=absent"))


def test_a_link_opens_its_finding_even_if_a_filter_hides_it(open_page, results):
    finding = select_findings(results, status="known")[-1]
    page = open_page("status=new")
    page.evaluate("id => location.hash = id", finding.id)
    card = page.locator(".finding:target")
    expect(card.locator("summary").first).to_be_in_viewport()
    expect(card).to_have_attribute("open", "")
    expect(card).to_contain_text(finding.explanation)


def test_the_bug_report_is_copied_with_its_script(open_page, results, report):
    page, card, finding = open_finding(open_page, results, backend="litert", kind="shape")
    card.get_by_text("Copy bug report").press("Enter")
    expect(card.get_by_text("Copied")).to_be_visible()
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied.startswith(f"# `pad` on `litert {results.versions['litert']}`: wrong shape")
    assert f"```python\n{(report / 'repro' / f'{finding.id}.py').read_text()}```" in copied
    links = page.locator("a[href^='repro/']").evaluate_all("all => all.map(a => a.pathname)")
    assert {Path(link).name for link in links} == set(os.listdir(report / "repro"))


def test_an_element_tells_its_index_range_and_source_by_mouse_or_keyboard(open_page, results):
    page, card, _ = open_finding(open_page, results, op="pad", backend="assorted.py", kind="values")
    wrong = card.locator(".actual .wrong")
    assert "✕" in wrong.first.evaluate("e => getComputedStyle(e, '::before').content")
    cell = card.locator(".actual .wrong[data-source^=x]").first
    cell.hover()
    tip = page.locator("#tip")
    for text in (cell.get_attribute("data-tip"), "(wrong)", "accepted: ", "should come from x["):
        expect(tip).to_contain_text(text)
    expect(card.locator(".input .related")).to_have_count(1)
    page.mouse.move(0, 0)
    card.locator("summary").first.focus()
    for _ in range(card.locator(".tensor table").count()):
        page.keyboard.press("Tab")
    expect(tip).to_contain_text("actual[0]")
    page.keyboard.press("ArrowRight")
    expect(tip).to_contain_text("actual[1]")
    page.keyboard.press("Escape")
    expect(tip).to_be_hidden()


def test_a_crash_shows_its_signal_log_and_the_other_backends_as_text(open_page, results):
    page, card, finding = open_finding(open_page, results, backend="assorted.py", kind="crash")
    expect(card).to_contain_text("Signal: SIGSEGV")
    expect(card.locator(".log")).to_contain_text("about to crash </script></pre><img src=x")
    expect(card.locator("dt:text-is('litert') + dd")).to_have_text(finding.others["litert"])
    assert page.evaluate("window.hacked") is None


def test_the_stride_fault_is_plain_to_see(open_page, results):
    _, card, finding = open_finding(open_page, results, backend="stride.py")
    expect(card.locator("summary").first).to_contain_text("input's strides")
    widths = card.locator("img").evaluate_all("all => all.map(image => image.naturalWidth)")
    assert len(widths) == 4 and min(widths) >= 48
    assert finding.picture.wrong_share > 0.5


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_at_phone_width_nothing_sticks_out(open_page, scheme):
    page = open_page(width=360, color_scheme=scheme)
    page.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    red = page.evaluate("parseInt(getComputedStyle(document.body).backgroundColor.slice(4))")
    assert (red < 128) == (scheme == "dark")


def test_at_phone_width_the_wrong_element_is_in_view(open_page, cli):
    result = cli(
        "run", "--op", "resize_bilinear", "--backend", "litert", "--cases", 60, "--jobs", 1
    )
    page = open_page("litert-bilinear-fixed-point.litert", directory=result.out, width=360)
    expect(page.locator(":target .actual .wrong").first).to_be_in_viewport(ratio=0.9)


def test_it_can_be_read_without_scripts(open_page, results):
    page = open_page(java_script_enabled=False)
    expect(page.locator(".finding:visible")).to_have_count(len(results.findings))
    expect(page.locator("#filters")).to_be_hidden()


def test_high_ranks_and_empty_tensors_stay_readable(open_page, cli, tmp_path):
    kernel = "def reverse(x, *, axes):\n    return x.copy() if x.size else x.reshape(0)\n"
    (tmp_path / "mine.py").write_text(kernel)
    empty = {"dtype": "int16", "shape": [0, 2], "data": []}
    deep = {"dtype": "int16", "shape": [2] * 8, "data": list(range(256))}
    cases = [{"op": "reverse", "inputs": {"x": x}, "attrs": {"axes": [0]}} for x in (empty, deep)]
    (tmp_path / "cases.json").write_text(json.dumps(cases))
    results = read_results(cli("replay", "cases.json", "--impl", "mine.py").out)
    [values] = select_findings(results, kind="values")
    # As if the case could not be shrunk.
    values.case, values.expected, values.actual = cases[1], None, deep
    write_report(results, tmp_path)
    page = open_page(directory=tmp_path)
    expect(page.locator("[data-kind=shape] .expected")).to_contain_text("Empty: no elements")
    actual = page.locator("[data-kind=values] .actual")
    expect(actual).to_contain_text("of 256 elements, around the first wrong one")
    expect(actual.locator("caption").first).to_have_text("[0, 0, 0, 0, 0, 0, :, :]")
    first = actual.locator(".wrong").first
    expect(first).to_have_attribute("data-source", "x[1, 0, 0, 0, 0, 0, 0, 0]")


def test_a_baseline_sets_the_title_headline_and_badges(open_page, results, tmp_path):
    fixed_finding, appeared, *rest = results.new_findings
    now, before = (replace(results, findings=[each, *rest]) for each in (appeared, fixed_finding))
    write_report(now, tmp_path, baseline=before)
    page = open_page(directory=tmp_path)
    headline = f"Against the baseline: 1 new, 1 fixed, {len(rest)} unchanged."
    assert page.title().startswith(headline)
    assert headline in (tmp_path / "summary.md").read_text()
    expect(page.locator("h1")).to_contain_text(headline)
    expect(page.locator("h1")).not_to_contain_text("new finding")
    expect(page.locator(".teaser .badge").first).to_have_text("appeared")
    expect(page.locator(".finding .badge", has_text="unchanged")).to_have_count(len(rest))
    fixed = page.locator("#baseline [data-change=fixed]")
    fixed.locator("summary").click()
    expect(fixed).to_contain_text(fixed_finding.id)
    expect(fixed.locator(".calls")).to_contain_text(f"{fixed_finding.op}(x: ")
    page.select_option("[name=change]", "appeared")
    assert get_visible_ids(page) == {appeared.id}


def test_back_undoes_one_filter_at_a_time(open_page, results):
    page = open_page()
    page.select_option("[name=op]", "dilate")
    page.select_option("[name=backend]", "assorted.py")
    page.go_back()
    expect(page.locator("[name=backend]")).to_have_value("")
    assert get_visible_ids(page) == {f.id for f in select_findings(results, op="dilate")}
    page.go_back()
    expect(page.locator(".finding:visible")).to_have_count(len(results.findings))


def test_back_from_a_matrix_cell_clears_its_filter(open_page, results):
    page = open_page()
    page.click("nav >> text=Findings")
    page.click("[data-tip='pad on assorted.py']")
    expect(page.locator("[name=op]")).to_have_value("pad")
    page.go_back()
    expect(page.locator(".finding:visible")).to_have_count(len(results.findings))


@pytest.mark.parametrize("fragment", ["", "status=known"])
def test_back_from_another_page_reopens_the_finding(open_page, results, fragment):
    finding = select_findings(results, status="known")[0]
    page = open_page(fragment)
    card = page.locator(f"[id='{finding.id}']")
    if card.get_attribute("open") is not None:
        card.locator("summary").first.click()
    card.locator("summary").first.click()
    assert finding.id in page.url and fragment in page.url
    page.goto("data:text/plain,script")
    page.go_back()
    expect(card).to_have_attribute("open", "")
    expect(card.locator("summary").first).to_be_in_viewport()


def test_a_link_to_an_absent_finding_says_so(open_page):
    page = open_page("<b>pad-gone")
    expect(page.locator("#notice")).to_contain_text('no finding or section "<b>pad-gone"')
    page.click("nav >> text=Findings")
    expect(page.locator("#notice")).to_be_hidden()


def test_a_tooltip_at_the_bottom_stays_on_screen(open_page):
    page = open_page()
    cell = page.locator("[data-tip='transform on litert']")
    box = cell.bounding_box()
    page.set_viewport_size({"width": 1280, "height": int(box["y"] + box["height"]) + 2})
    cell.hover()
    expect(page.locator("#tip")).to_be_in_viewport(ratio=1)


def test_a_coverage_table_keeps_its_header_in_view(open_page):
    page = open_page("coverage-pad")
    page.locator("#coverage-pad .features tr").last.scroll_into_view_if_needed()
    expect(page.locator("#coverage-pad .features thead th").last).to_be_in_viewport()


def test_a_green_run_shows_its_gaps_and_counts_checks_one_way(open_page, results, tmp_path):
    counts = [
        Count("pad", "litert", 6500, 6500, 0, 0, 0),
        Count("pad", "litert-xnnpack", 6500, 64, 6436, 0, 0),
        Count("pad", "jax", 100, 100, 0, 0, 0),
        Count("pad", "impl", 6500, 6500, 0, 0, 0),
    ]
    write_report(replace(results, counts=counts, findings=[], required_checks=[]), tmp_path)
    page = open_page(directory=tmp_path)
    expect(page.locator("#gaps")).to_be_in_viewport(ratio=1)
    expect(page.locator("#gaps")).to_contain_text("pad on litert-xnnpack (64 of 6,500)")
    expect(page.locator("#gaps")).to_contain_text("compilation on jax")
    expect(page.locator("#matrix .thin")).to_contain_text("of 6,500")
    for selector in ("h1", "#coverage-pad > summary"):
        expect(page.locator(selector)).to_contain_text("6,664 checks")


def test_an_interrupted_run_is_not_green(open_page, results, tmp_path):
    write_report(replace(results, findings=[], interrupted=True), tmp_path)
    page = open_page(directory=tmp_path)
    expect(page.locator("header.unsure h1")).to_contain_text("interrupted")


def test_a_thousand_findings_can_be_filtered_and_opened(open_page, results, tmp_path):
    pool = results.findings
    many = [replace(pool[i % len(pool)], id=f"copy-{i}") for i in range(1000)]
    (tmp_path / "index.html").write_text(render_html(replace(results, findings=many)), "utf-8")
    page = open_page("copy-999", directory=tmp_path)
    expect(page.locator("#copy-999 .tensors")).to_be_visible()
    page.select_option("[name=kind]", "crash")
    crashes = sum(finding.kind == "crash" for finding in many)
    expect(page.locator("#shown")).to_have_text(f"{crashes} of 1000 shown")


def test_a_graph_is_drawn_with_types_on_its_edges(open_page, cli, tmp_path):
    graph = {
        "inputs": {"x": {"dtype": "float32", "shape": [2, 2, 1], "data": [1, 2, 3, 4]}},
        "nodes": [
            {
                "op": "transpose",
                "inputs": ["x"],
                "attrs": {"permutation": [2, 0, 1]},
                "output": "t",
            },
            {"op": "matmul", "inputs": ["t", "t"], "output": "y"},
        ],
        "outputs": ["y"],
    }
    (tmp_path / "graph.json").write_text(json.dumps(graph))
    result = cli("replay", "graph.json", "--backend", "litert-xnnpack", "--no-known")
    card = open_page(directory=result.out).locator(".finding")
    expect(card).to_contain_text("graph of transpose and matmul")
    expect(card.locator(".diagram .vertex-op")).to_have_text(["transpose", "matmul"])
    expect(card.locator(".diagram .type").first).to_have_text("float32[2, 2, 1]")
    expect(card.locator(".diagram path")).to_have_count(4)
    expect(card.locator(".actual .wrong")).to_have_count(4)


def test_a_state_finding_lists_its_calls(open_page, results, tmp_path):
    finding = select_findings(results, op="pad", backend="assorted.py", kind="values")[0]
    finding = replace(finding, kind="state", earlier_calls=[finding.case] * 2)
    write_report(replace(results, findings=[finding]), tmp_path)
    calls = open_page(directory=tmp_path).locator(".finding .sequence li")
    expect(calls).to_contain_text(["pad(x: "] * 3)
    expect(calls.last).to_contain_text("fails here")


def test_an_audit_shows_its_share_and_where_the_affected_nodes_are(open_page, cli, tmp_path):
    file = build_int8_resize(nodes=2)
    file.add_node("CUSTOM", [0], file.add_tensor([1]))
    page = open_page(directory=cli("audit", file.save_model(tmp_path), "--jobs", 1).out)
    expect(page.locator("#audit")).to_contain_text("Checked 2 of 3 nodes")
    squares = page.locator(".model-map > *")
    expect(squares).to_have_class(["node-affected", "node-affected", "node-unchecked"])
    squares.nth(1).click()
    expect(page.locator(".affected:target")).to_contain_text("node 1")
