"""The template fits the trace that it is given, and shows nothing of any other."""

import re

import refresh


def shown(notebook, kind="text/html"):
    return [output.get("data", {}).get(kind, "") for output in refresh.outputs(notebook)]


def sections(notebook):
    return set(re.findall(r"(?m)^## (.*)", "\n".join(shown(notebook, "text/markdown"))))


def frames(notebook):
    """Each pandas table as a list of rows, and each row as a dictionary by the columns' names."""
    tables = []
    for piece in shown(notebook):
        if 'class="dataframe' in piece:
            names = re.findall("<th>(.+)</th>", piece)
            rows = [re.findall("<td[^>]*>(.*)</td>", row) for row in piece.split("<tr>")[1:]]
            tables.append([dict(zip(names, row, strict=True)) for row in rows])
    return tables


def test_it_is_stored_without_results():
    assert not refresh.outputs(refresh.read(refresh.TEMPLATE)), "run python notebooks/refresh.py"


def test_a_new_verdict_takes_down_the_results_of_the_trace_before(template_runs):
    *earlier, verdict = refresh.code_cells(template_runs["the sample, then partly again"])
    left = [output.data for cell in earlier for output in cell.outputs]
    assert len(left) > 20 and all(set(data) == {"text/html", "text/plain"} and not data["text/html"] for data in left)
    assert "Nothing worth fixing" in str(verdict.outputs)


def test_every_cell_says_which_trace_its_results_are_from(template_runs):
    cells = [cell for cell in refresh.code_cells(template_runs["one kernel"]) if cell.outputs]
    assert len(cells) >= 5 and all("From a &lt;b&gt; &amp; c.sqlite" in str(cell.outputs) for cell in cells)


def test_no_use_prints_a_warning(template_runs):
    outputs = [output for notebook in template_runs.values() for output in refresh.outputs(notebook)]
    assert [output.text for output in outputs if output.output_type == "stream"] == []


def test_a_trace_with_nothing_to_fix_and_no_copies_gets_no_empty_section(template_runs):
    notebook = template_runs["one kernel"]
    assert sections(notebook) <= {"Where the GPU idles"} and all(frames(notebook))
    assert frames(notebook)[-1] == [
        {"time": "897 us", "count": "1", "median": "897 us", "kind": "kernel", "name": "lonely"}
    ]


def test_the_tables_are_for_one_step_and_leave_out_what_is_no_part_of_the_steps(template_runs):
    """A step has an upload of 400 us and 16 kernels of 100 us, four of them `gemm`, and takes 2.03 ms."""
    causes, idle, path, work = frames(template_runs["steps"])
    assert all(re.fullmatch(r"[\d.]+ [nu]s", row["lost a step"]) for row in causes)
    assert all(re.fullmatch(r"[12]\.?\d* ms", row["predicted a step"]) for row in causes)
    assert all(re.fullmatch(r"[\d.]+ [nu]s", row["idle a step"]) for row in idle)
    assert {"time a step": "400 us", "count a step": "4", "median": "100 us", "kind": "kernel", "name": "gemm"} in work
    assert re.fullmatch(r"40\d us", next(row["time a step"] for row in path if row["name"] == "gemm"))
    assert "evaluate" not in {row["name"] for row in [*path, *work]}


def test_no_table_is_in_nanoseconds_without_a_unit(template_runs):
    rows = [row for notebook in template_runs.values() for table in frames(notebook) for row in table]
    assert rows and not [row for row in rows if any(name.endswith("ns") for name in row) or "NaN" in row.values()]


def test_it_compares_when_asked_and_replaces_its_page_when_run_again(template_runs, template_folder):
    notebook = template_runs["compared"]
    assert {"Where the time goes", "The copies", "Step by step", "Did the fix work?"} <= sections(notebook)
    assert "lost before" in str(shown(notebook)) and "with pin (" in str(shown(notebook))
    assert "pageable-memory" in (template_folder / "report.html").read_text(encoding="utf-8")
