"""Reads functions and types from C headers with libclang."""

import re
import subprocess
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Callable

from clang.cindex import CursorKind, Index, TypeKind  # type: ignore[import]

from declarations import Function, Param, Type, constants_type

Cursor = Any
CType = Any

SIGNED = {TypeKind.SCHAR, TypeKind.SHORT, TypeKind.INT, TypeKind.LONG, TypeKind.LONGLONG}
UNSIGNED = {TypeKind.UCHAR, TypeKind.USHORT, TypeKind.UINT, TypeKind.ULONG, TypeKind.ULONGLONG}
PLAIN = {TypeKind.VOID: ("void", "void"), TypeKind.BOOL: ("bool", "int"),
         TypeKind.FLOAT: ("float", "float"), TypeKind.DOUBLE: ("double", "float"),
         TypeKind.CHAR_S: ("char", "char"), TypeKind.CHAR_U: ("char", "char")}
ARRAYS = {TypeKind.CONSTANTARRAY, TypeKind.INCOMPLETEARRAY}
# Tags, padding and opaque bytes say nothing to a reader.
DULL_MEMBERS = re.compile(r"stype|_*(reserved|pad|unused).*|data|internal", re.IGNORECASE)
MAX_STRUCT_BYTES = 2048  # the most that one read captures


@dataclass
class Source:
    """A C file that includes a library's headers, and how to understand them."""

    text: str
    functions: str  # a regular expression for the names to describe
    handle_label: Callable[[str], str] = lambda name: name
    # Types to use in place of those with these names. A pointer to void is never followed.
    renamed: dict[str, str] = field(default_factory=dict)
    language: str = "c"


@cache
def source_lines(path: str) -> list[str]:
    return Path(path).read_text(errors="replace").split("\n")


def comment_of(param: Cursor) -> str:
    """The comment after a parameter, or else the one in the lines above it."""
    lines = source_lines(param.location.file.name)
    index: int = param.location.line - 1
    if "///<" in lines[index]:
        comment = lines[index].partition("///<")[2]
        while lines[index + 1].lstrip().startswith("///<"):
            index += 1
            comment += lines[index].partition("///<")[2]
        return comment
    first = index = param.extent.start.line - 1
    while lines[first - 1].lstrip().startswith("///"):
        first -= 1
    return " ".join(line.lstrip(" /") for line in lines[first:index])


def integer_name(ctype: CType) -> str:
    return f"{'' if ctype.kind in SIGNED else 'u'}int{8 * ctype.get_size()}_t"


def typedef_chain(ctype: CType) -> tuple[list[str], CType]:
    """The typedef names that lead to a type, outermost first, and that type."""
    names = []
    while ctype.kind in (TypeKind.TYPEDEF, TypeKind.ELABORATED):
        if ctype.kind == TypeKind.ELABORATED:
            ctype = ctype.get_named_type()
        else:
            names.append(ctype.get_declaration().spelling)
            ctype = ctype.get_declaration().underlying_typedef_type
    return names, ctype


class Headers:
    def __init__(self, source: Source, include_folders: list[str]) -> None:
        resources = subprocess.check_output(["clang", "-print-resource-dir"], text=True).strip()
        flags = ["-x", source.language, "-w", "-isystem", f"{resources}/include"]
        unit = Index.create().parse("all.h", flags + [f"-I{each}" for each in include_folders],
                                    unsaved_files=[("all.h", source.text)])
        for diagnostic in unit.diagnostics:
            if diagnostic.severity >= diagnostic.Error:
                raise SystemExit(f"describe: {diagnostic}; name the headers' folder with -I")
        self.source = source
        self.folders = include_folders
        self.paths = [str(each.include.name) for each in unit.get_includes()]
        self.types: dict[str, Type] = {}
        self.names_by_tag: dict[str, str] = {}
        self.cursors: dict[str, Cursor] = {}
        self.index(unit.cursor)

    def index(self, parent: Cursor) -> None:
        for cursor in parent.get_children():
            if cursor.kind in (CursorKind.UNEXPOSED_DECL, CursorKind.LINKAGE_SPEC):
                self.index(cursor)
            elif cursor.spelling:
                self.cursors.setdefault(cursor.spelling, cursor)

    def read(self, file_name: str) -> str:
        return "\n".join(source_lines(next(p for p in self.paths if Path(p).name == file_name)))

    def functions(self) -> list[Function]:
        return [self.function(cursor) for name, cursor in sorted(self.cursors.items())
                if cursor.kind == CursorKind.FUNCTION_DECL and not cursor.is_definition()
                and re.fullmatch(self.source.functions, name)]

    def function(self, cursor: Cursor) -> Function:
        params = [self.param(each, i) for i, each in enumerate(cursor.get_arguments())]
        is_variadic = (cursor.type.kind == TypeKind.FUNCTIONPROTO
                       and cursor.type.is_function_variadic())
        return Function(cursor.spelling, self.type(cursor.result_type)[0], params, is_variadic)

    def param(self, cursor: Cursor, index: int) -> Param:
        name, kind = self.type(cursor.type)
        param = Param(cursor.spelling or f"arg{index}", name, kind=kind,
                      c_type=cursor.type.spelling, note=comment_of(cursor))
        ctype = typedef_chain(cursor.type)[1]
        if ctype.kind in ARRAYS:
            param.type, param.kind, target = "address", "address", ctype.element_type
        elif name == "address" and ctype.kind == TypeKind.POINTER:
            target = ctype.get_pointee()
        elif not name:
            raise SystemExit(f"describe: cannot pass {param.c_type} by value")
        else:
            return param
        name, kind = self.type(target)
        if name and kind not in ("void", "opaque"):
            param.type, param.kind = ("address" if name == "string" else name), kind
            param.is_pointer, param.is_const = True, target.get_canonical().is_const_qualified()
        return param

    def type(self, written: CType) -> tuple[str, str]:
        """The type's name in a description and its kind. Both are empty if it has none."""
        names, ctype = typedef_chain(written)
        for name in names + [ctype.get_declaration().spelling]:
            if name in self.source.renamed:
                name = self.source.renamed[name]
                plain_kind = {"address": "address", "void": "void"}.get(name, "int")
                return name, self.types[name].kind if name in self.types else plain_kind
        ctype = ctype.get_canonical()
        if ctype.kind in PLAIN:
            return PLAIN[ctype.kind]
        if ctype.kind in SIGNED | UNSIGNED:
            return self.integer(names, ctype)
        if ctype.kind == TypeKind.POINTER:
            return self.pointer(names, ctype)
        if ctype.kind == TypeKind.COMPLEX:
            part = PLAIN[ctype.element_type.kind][0]
            name = f"{part}_complex"
            self.types[name] = Type("float", f"struct {name} {{ {part} re; {part} im; }}")
            return name, "float"
        if ctype.kind in (TypeKind.ENUM, TypeKind.RECORD) and ctype.get_size() > 0:
            return self.tagged(names, ctype)
        return "", ""

    def integer(self, names: list[str], ctype: CType) -> tuple[str, str]:
        bits = self.cursors.get(re.sub(r"_flags_t$", "_flag_t", names[0])) if names else None
        if bits and names[0].endswith("_flags_t"):
            self.add_constants("flags", names[0], integer_name(ctype), bits.type)
            return names[0], "enum"
        return ("size_t" if "size_t" in names else integer_name(ctype)), "int"

    def pointer(self, names: list[str], ctype: CType) -> tuple[str, str]:
        target = ctype.get_pointee()
        if PLAIN.get(target.kind) == ("char", "char") and target.is_const_qualified():
            return "string", "address"
        if not names or target.kind != TypeKind.RECORD or target.get_size() > 0:
            return "address", "address"
        name = self.names_by_tag.setdefault(ctype.spelling, names[-1])
        self.add_handle(name)
        return name, "handle"

    def add_handle(self, name: str) -> None:
        self.types[name] = Type("handle", f"handle {name} {self.source.handle_label(name)}")

    def tagged(self, names: list[str], ctype: CType) -> tuple[str, str]:
        declaration = ctype.get_declaration()
        name = names[-1] if names else declaration.spelling
        if not name:
            return "", ""
        name = self.names_by_tag.setdefault(declaration.get_usr(), name)
        if name not in self.types:
            if ctype.kind == TypeKind.ENUM:
                base = integer_name(declaration.enum_type.get_canonical())
                self.add_constants("enum", name, base, ctype)
            else:
                self.add_struct(name, ctype)
        return name, self.types[name].kind

    def constants(self, ctype: CType) -> list[tuple[str, int]]:
        declaration = ctype.get_canonical().get_declaration()
        return [(each.spelling, each.enum_value) for each in declaration.get_children()
                if each.kind == CursorKind.ENUM_CONSTANT_DECL
                and not each.spelling.endswith("FORCE_UINT32")]

    def add_constants(self, keyword: str, name: str, base: str, ctype: CType) -> None:
        if name not in self.types:
            self.types[name] = constants_type(keyword, name, base, self.constants(ctype))

    def member(self, cursor: Cursor) -> tuple[str, str]:
        """The member's type and declarator. The type is empty for one that is left out."""
        ctype, declarator = cursor.type, cursor.spelling
        if cursor.is_bitfield() or not declarator or DULL_MEMBERS.fullmatch(declarator):
            return "", ""
        if ctype.kind == TypeKind.CONSTANTARRAY:
            ctype, declarator = ctype.element_type, f"{declarator}[{ctype.element_count}]"
        name, kind = self.type(ctype)
        return ("" if kind == "opaque" else name), declarator

    def add_struct(self, name: str, ctype: CType) -> None:
        is_union = ctype.get_declaration().kind == CursorKind.UNION_DECL
        lines, parts = "", []
        for cursor in [] if is_union or ctype.get_size() > MAX_STRUCT_BYTES else ctype.get_fields():
            member_type, declarator = self.member(cursor)
            if member_type:
                lines += f"    {member_type} {declarator} @{cursor.get_field_offsetof() // 8};\n"
                parts.append(member_type)
        statement = f"struct {name} {{\n{lines}}} size {ctype.get_size()}"
        self.types[name] = Type("struct" if parts else "opaque", statement, parts)
