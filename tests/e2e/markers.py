"""Views of a trace that has markers among its calls."""


def shown(trace):
    """Calls, ranges and marks, in the order that they began."""
    lines = sorted((line for line in trace.lines if line["type"] in ("call", "range", "mark")),
                   key=lambda line: line["id"])
    by_id = {line["id"]: line for line in lines}
    for line in lines:
        parent = by_id.get(line["parent"])
        if parent and None not in (line["dur_ns"], parent["dur_ns"]):
            assert parent["start_ns"] <= line["start_ns"]
            assert line["start_ns"] + line["dur_ns"] <= parent["start_ns"] + parent["dur_ns"]
    return lines


def named(trace, name):
    return [line for line in shown(trace) if line.get("name") == name]


def outline(trace):
    """A line for each: indented by depth, then a function, a [range] or a *mark."""
    forms = {"call": "{func}", "range": "[{name}]", "mark": "*{name}"}
    return [" " * line["depth"] + forms[line["type"]].format(**line) for line in shown(trace)]
