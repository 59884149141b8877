"""--uprobe-lib malloc."""

import re
import shutil
from pathlib import Path

from harness import assert_refusal


def test_malloc_is_traced_only_on_request(lab):
    private = Path(re.search(r"/\S*/libc\.so\.6", Path("/proc/self/maps").read_text())[0])
    shutil.copy(private, lab.path)
    assert not lab.trace("", "./marked heap", mode="pid").calls
    trace = lab.trace("--uprobe-lib malloc -o summary:summary", "./marked heap", mode="pid")
    first, zeroed, grown, freed = [call for call in trace.calls if call["depth"] == 0][:4]
    assert (first["func"], first["args"]) == ("malloc", {"size": 100001})
    assert (zeroed["bytes"], freed["args"]["ptr"]) == (7 * 100003, zeroed["ret"])
    assert grown["args"] == {"ptr": first["ret"], "size": 3000017}
    assert re.search(r"^host +3 +2 .* 2\.86 MiB +1$", (lab / "summary").read_text(), re.M)
    assert_refusal(lab.gputrace("--uprobe-lib malloc", status=1), "chosen processes", "-p PID")


def test_allocations_on_one_line_have_one_peak(lab):
    lab.compile("two", """#include <stdlib.h>
        #include <malloc.h>
        int main(void) { void *a = malloc(1024), *b = valloc(2048); free(a); free(b); }
        """, "-g -fno-builtin")
    text = lab.gputrace("-c -e none --uprobe-lib malloc -- ./two").err
    assert re.search(r"^  from main \(two.c:3\) +2 +2 +3 KiB +0 B", text, re.M), text


def test_list_does_not_say_that_malloc_is_found_by_itself(lab):
    assert re.findall(r"^  (\S+) .*--uprobe-lib", lab.gputrace("list").out, re.M) == ["malloc"]
