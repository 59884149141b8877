"""What several releases of one library agree on, for when nothing tells them apart at run time."""

from dataclasses import replace

from declarations import Function, Type

Reading = tuple[list[Function], dict[str, Type]]


def agreed_function(old: Function, new: Function) -> Function:
    same = 0
    for a, b in zip(old.params, new.params):
        if (a.type, a.is_pointer, a.name) != (b.type, b.is_pointer, b.name):
            break
        same += 1
    is_cut = old.has_more_params or same < max(len(old.params), len(new.params))
    params = new.params[:same]
    names = {param.name for param in params} | {""}
    params = [param if param.length.split(",")[0] in names
              else replace(param, direction="", length="") for param in params]
    return Function(new.name, new.returns, params, is_cut)


def agreed_constants(releases: list[Type]) -> Type:
    """A value keeps its name only if no release gives it another."""
    lines_by_value: dict[str, list[set[str]]] = {}
    for release in releases:
        own: dict[str, set[str]] = {}
        for line in release.statement.split("\n")[1:-1]:
            own.setdefault(line.split(" = ")[1], set()).add(line)
        for value, lines in own.items():
            lines_by_value.setdefault(value, []).append(lines)
    kept = [line for each in lines_by_value.values() for line in sorted(set.intersection(*each))]
    return Type("enum", "\n".join([releases[-1].statement.split("\n")[0], *kept, "}"]))


def agreed_members(releases: list[Type]) -> Type:
    everyone = [release.statement.split("\n") for release in releases]
    kept = [line for line in everyone[-1][:-1] if all(line in lines for lines in everyone)]
    size = min(int(lines[-1].split()[-1]) for lines in everyone)
    return replace(releases[-1], statement="\n".join([*kept, f"}} size {size}"]))


def agreed(readings: list[Reading]) -> Reading:
    """The readings come oldest first."""
    if len(readings) == 1:
        return readings[0]
    functions: dict[str, Function] = {}
    releases_by_type: dict[str, list[Type]] = {}
    for own_functions, own_types in readings:
        for each in own_functions:
            functions[each.name] = agreed_function(functions.get(each.name, each), each)
        for name, own in own_types.items():
            releases_by_type.setdefault(name, []).append(own)
    mergers = {"enum": agreed_constants, "struct": agreed_members, "opaque": agreed_members}
    types = {name: mergers[each[-1].kind](each) if each[-1].kind in mergers else each[-1]
             for name, each in releases_by_type.items()}
    return [functions[name] for name in sorted(functions)], types
